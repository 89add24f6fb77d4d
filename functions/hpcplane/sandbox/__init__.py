"""The local stack and the stand-in clouds. Not part of the Lambda bundle."""
