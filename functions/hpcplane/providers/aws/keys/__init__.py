"""A customer's KMS key for disks and file systems."""

from hpcplane.providers.aws.keys.choices import AUTO_SCALING, PCS, choose_key

__all__ = ["AUTO_SCALING", "PCS", "choose_key"]
