"""The control plane's verbs in Python."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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


def __getattr__(name: str) -> Any:
    # Lazy, so that reading a file does not import the client and the table's models.
    if name in __all__:
        for module in ("files", "errors", "submissions", "client", "shares"):
            if value := getattr(import_module(f"{__name__}.{module}"), name, None):
                return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
