"""The back ends, and the rules of each that need no cloud."""

from functools import cache
from importlib import import_module
from itertools import islice

from hpcplane.model import limits
from hpcplane.model.backends.backend import Backend
from hpcplane.model.errors import Error, RefusedError, invalid
from hpcplane.model.spec import Spec

# The modules that define a `BACKEND`. A spec loads only those of its own provider.
_MODULES = (
    "alibaba.ehpc",
    "alibaba.lingjun.rules",
    "aws.batch.rules",
    "aws.pcs.rules",
    "google.rules",
)


@cache
def backends(provider: str = "") -> dict[str, Backend]:
    """All of them, or those of one provider."""
    names = (name for name in _MODULES if name.startswith(provider))
    found = (import_module(f"{__name__}.{name}").BACKEND for name in names)
    return {backend.name: backend for backend in found}


def backend_of(spec: Spec) -> Backend:
    for backend in backends(spec.provider).values():
        if backend.provider == spec.provider and spec.scheduler_type in backend.schedulers:
            return backend
    offered = ", ".join(f"{b.provider} with {s}" for b in backends().values() for s in b.schedulers)
    message = f"There is no {spec.scheduler_type} back end on {spec.provider}. Use {offered}."
    raise RefusedError(invalid("spec.scheduler.type", message))


def check_backend(spec: Spec) -> list[Error]:
    try:
        backend = backend_of(spec)
    except RefusedError as refusal:
        return [refusal.error]
    return [*backend.unsupported(spec), *islice(backend.check(spec), limits.SOUGHT_ERRORS)]
