"""The DynamoDB table and the items in it."""
