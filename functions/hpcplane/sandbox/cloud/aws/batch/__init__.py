"""AWS Batch, and the view of it that ECS gives."""
