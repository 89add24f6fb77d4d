"""Generated names. A unique name also makes a repeated create harmless."""

from collections.abc import Collection

from hpcplane.engine.blueprint import entry_of
from hpcplane.engine.faults import DeniedError, NotYetError
from hpcplane.engine.kind import Target
from hpcplane.model.errors import Reason
from hpcplane.providers.aws.tags import Tags, made_for


def generated_name(target: Target, limit: int) -> str:
    """`<cluster>-<queue>-<uid>-<incarnation>-<hash>`. The hash tells cut names apart."""
    unique = f"-{target.owner.uid}-{target.incarnation}-{target.token[:6]}"
    words = [target.owner.cluster, *entry_of(target.address).split(".")[1:]]
    room = (limit - len(unique) + 1) // len(words) - 1
    return "-".join(word[:room] for word in words) + unique


def unused_key(key: str, taken: Collection[str]) -> str:
    candidates = (key, *(f"{key}-{number}" for number in range(2, len(taken) + 2)))
    return next(candidate for candidate in candidates if candidate not in taken)


def require_ours(target: Target, name: str, tags: Tags | None) -> None:
    """After "already exists": raises unless we made the object. `tags` is None if it is unseen."""
    if tags is None:
        raise NotYetError(f"The name {name} is in use by something that cannot be seen yet.")
    if not made_for(target, tags):
        raise DeniedError(
            f"The name {name} is taken by something that this cluster did not make. "
            "Delete that, or choose another name.",
            reason=Reason.NAME_TAKEN,
        )
