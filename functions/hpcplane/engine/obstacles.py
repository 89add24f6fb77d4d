"""Reasons, found by reading an object, not to change or delete it."""

from collections.abc import Collection, Sequence
from typing import Any

from hpcplane.engine.blueprint import Resource
from hpcplane.engine.diff import decide
from hpcplane.engine.faults import DeniedError
from hpcplane.engine.inventory import Inventory
from hpcplane.engine.kind import Kind, Observed, Ownership, Phase
from hpcplane.model.base import Json
from hpcplane.model.errors import Reason
from hpcplane.model.resources import Incarnation
from hpcplane.model.spec import IgnoreRule

_NOT_OURS = {
    Ownership.UNMARKED: "it does not have this cluster's tags",
    Ownership.FOREIGN: "its tags say that it is someone else's",
}


def disowned_by_tags(
    inventory: Inventory, incarnation: Incarnation, seen: Observed, retagged: Collection[str] = ()
) -> str | None:
    """Why the tags forbid deleting the object, or None. An object without tags follows the cluster
    resource that contains it, unless the plan retags that resource (`retagged`)."""
    if seen.owner:
        return _NOT_OURS.get(seen.owner)
    for record, whole in inventory.wholes_of(incarnation):
        observed = inventory.observe(record.address, whole)
        if observed and observed.owner in _NOT_OURS and record.address not in retagged:
            return f"it lies in {whole.id}, whose tags do not let us change it"
    return None


def obstacle(
    kind: Kind[Any],
    resource: Resource,
    desired: Json,
    incarnation: Incarnation,
    observed: Observed | None,
    ignore: Sequence[IgnoreRule] = (),
) -> DeniedError | None:
    """Why an owned object cannot be brought to `desired`. Begin and the steps both use this."""
    id_, has_data = incarnation.id, kind.holds_data and incarnation.was_ready
    if not incarnation.owned or decide(kind, resource, desired, incarnation).action == "replace":
        return None
    if observed is None:
        if not has_data or incarnation.delete_tried:
            return None
        return DeniedError(
            f"{id_} is gone, and an empty file system would hide the loss. Restore a backup and "
            "name it in existing_id, or unmount the entry and mount it afresh. If it cannot be "
            "unmounted, apply a spec that mounts an entry with a new name in its place.",
            reason=Reason.STORAGE_LOST,
        )
    decision = decide(kind, resource, desired, incarnation, observed, ignore)
    # We restore the tags of an object that we created. An untagged import has lost its consent.
    unmarked_import = observed.owner is Ownership.UNMARKED and incarnation.imported
    if decision.action == "update" and (observed.owner is Ownership.FOREIGN or unmarked_import):
        return DeniedError(
            f"{id_} would have to change, but {_NOT_OURS[observed.owner or Ownership.FOREIGN]}. "
            "Put its tags back, or take its entry out of the spec, which leaves it as it is.",
            reason=Reason.NOT_ALLOWED,
        )
    for found in decision.differences:
        if (field := kind.one_way.get(found.name)) and found.actual > found.expected:
            return DeniedError(
                f"{id_} has {found.name} {found.actual}, and cannot go back to {found.expected}. "
                f"Put {field}: {found.actual} in the spec.",
                reason=Reason.IMMUTABLE_FIELD,
            )
    if not (decision.action == "replace" and has_data):
        return None
    cause = f"differs in {', '.join(sorted(decision.changed))}"
    if observed.phase is Phase.FAILED:
        cause = f"failed: {observed.message.rstrip('.')}"
    return DeniedError(
        f"{id_} {cause}. Replacing it would lose its data. Fix it in the cloud's console, or "
        f"put what it has in the spec{_as_it_is(decision.differences)}.",
        reason=Reason.RESOURCE_FAILED,
    )


def _as_it_is(differences: Sequence[Any]) -> str:
    shown = ", ".join(f"{each.field}: {each.actual}" for each in differences)
    return f" ({shown})" if shown else ""
