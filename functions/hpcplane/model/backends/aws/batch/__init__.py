"""Rules for specs on AWS Batch."""
