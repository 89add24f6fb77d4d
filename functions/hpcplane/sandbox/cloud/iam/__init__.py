"""IAM: roles, instance profiles and policies."""

from hpcplane.sandbox.cloud.iam.entities import lookup
from hpcplane.sandbox.cloud.iam.roles import service_linked_role

__all__ = ["lookup", "service_linked_role"]
