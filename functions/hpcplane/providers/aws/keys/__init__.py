"""A customer's KMS key for disks and file systems."""
