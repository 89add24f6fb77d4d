"""An event-driven, serverless control plane for HPC clusters."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpcplane.client import Client

__all__ = ["Client", "__version__"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # Lazy, so that `hpcplane --help` and the functions do not pay for the client's imports.
    if name == "Client":
        from hpcplane.client import Client

        return Client
    raise AttributeError(f"module 'hpcplane' has no attribute {name!r}")
