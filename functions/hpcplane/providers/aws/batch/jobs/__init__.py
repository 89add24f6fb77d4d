"""Running jobs on AWS Batch."""
