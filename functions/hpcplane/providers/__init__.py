"""The back ends' providers, each imported only when a cluster uses it."""

from pkgutil import resolve_name
from typing import Any

from hpcplane.engine.provider import Provider
from hpcplane.model.backends import backends
from hpcplane.model.errors import Reason, RefusedError


def load_provider(backend_name: str) -> Provider[Any]:
    backend = backends()[backend_name]
    try:
        provider: Provider[Any] = resolve_name(backend.implementation)
    except ModuleNotFoundError as error:
        raise RefusedError.because(
            Reason.NOT_ALLOWED,
            f"This deployment lacks {error.name}, which {backend.title} needs. Set that "
            "provider's parameters with `hpcplane deploy`, which then bundles it. "
            f"For the sandbox, install the {backend.provider} extra.",
            "spec.provider",
        ) from error
    return provider
