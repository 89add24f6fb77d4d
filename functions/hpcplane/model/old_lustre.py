"""The Lustre file systems of release 0.1.0 on AWS, which admit whole subnets."""

from collections.abc import Iterator

from hpcplane.model.base import Json
from hpcplane.model.spec import Spec

# One field for the cluster, always in use, so that a rename or a return of an entry keeps it.
ACCESS = "Lustre"


def by_range(spec: Spec, choices: Json) -> list[str]:
    """The entries that the field decides. Later file systems never admit ranges."""
    chosen = choices.get("storage", {}) if spec.provider == "aws" else {}
    return sorted(n for n, c in chosen.items() if c.get("size_gib") and not c.get("by_group"))


def uses(spec: Spec, choices: Json) -> Iterator[tuple[str, str | None]]:
    if spec.provider == "aws":
        entries = ", ".join(f"storage.{name}" for name in by_range(spec, choices))
        harm = f"({entries}) can be mounted by any machine in the nodes' subnets"
        yield ACCESS, harm if entries else None
