"""The stack itself, run on ministack."""
