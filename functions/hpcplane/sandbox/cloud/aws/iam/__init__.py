"""IAM: roles, instance profiles and policies."""

from hpcplane.sandbox.cloud.aws.iam.entities import lookup
from hpcplane.sandbox.cloud.aws.iam.roles import service_linked_role

__all__ = ["lookup", "service_linked_role"]
