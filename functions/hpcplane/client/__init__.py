"""The control plane's verbs in Python."""

from hpcplane.client.client import Client, Plan
from hpcplane.client.errors import OperationError, StackError
from hpcplane.client.files import read_files
from hpcplane.client.shares import shares_in
from hpcplane.client.submissions import Submission
from hpcplane.model.errors import RefusedError

__all__ = [
    "Client",
    "OperationError",
    "Plan",
    "RefusedError",
    "StackError",
    "Submission",
    "read_files",
    "shares_in",
]
