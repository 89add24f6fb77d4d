"""Names for objects whose name is their only guard against a second create."""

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


def require_ours(target: Target, name: str, tags: Tags | None) -> None:
    """Judge the holder of a name after "already exists". `tags` is None if none can be seen."""
    if tags is None:
        raise NotYetError(f"The name {name} is in use by something that cannot be seen yet.")
    if not made_for(target, tags):
        raise DeniedError(
            f"The name {name} is taken by something that this cluster did not make. "
            "Delete that, or choose another name.",
            reason=Reason.NAME_TAKEN,
        )
