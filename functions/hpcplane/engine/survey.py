"""Reading many resources at once, and finding objects of ours that no record names."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from hpcplane.engine.faults import DeniedError
from hpcplane.engine.inventory import Inventory
from hpcplane.engine.kind import JobHolder, Observed, Phase, Target
from hpcplane.engine.unseen import reading_jobs, require_sight
from hpcplane.engine.work import Run, Work
from hpcplane.model.base import Json
from hpcplane.model.resources import Incarnation
from hpcplane.model.status import ResourceState


@dataclass(frozen=True)
class Orphan:
    """An object of ours without a record: a duplicate, a late create, or one found by tag."""

    address: str
    kind: str
    id: str


def targets_by_kind(
    fleet: Sequence[Inventory], addresses: Collection[str] | None = None
) -> dict[str, list[Target]]:
    targets = defaultdict(list)
    for inventory in fleet:
        for address, record in inventory.records.items():
            if record.current and record.current.id and (addresses is None or address in addresses):
                targets[record.current.kind].append(inventory.target(address, record.current))
    return targets


def observe_all(inventory: Inventory, addresses: Collection[str]) -> dict[str, Observed | None]:
    observations: dict[str, Observed | None] = {}
    for kind, targets in targets_by_kind([inventory], addresses).items():
        found = inventory.kinds[kind].observe_many(inventory.cloud, targets)
        observations |= {t.address: o for t, o in zip(targets, found, strict=True)}
    return observations


def count_jobs(
    inventory: Inventory,
    address: str,
    incarnation: Incarnation,
    properties: Json | None = None,
    *,
    for_sure: bool = False,
) -> int:
    """The number of its jobs or, given an update's properties, of those that it would affect.

    Raises UnseenError if they cannot be read or, with `for_sure`, if there may be hidden ones.
    """
    kind = inventory.kinds[incarnation.kind]
    if not (isinstance(kind, JobHolder) and incarnation.id and incarnation.owned):
        return 0
    observed = inventory.observe(address, incarnation)
    if observed is None or observed.phase is Phase.DELETING:
        return 0
    target = inventory.target(address, incarnation, properties)
    if for_sure:
        require_sight(kind, inventory.cloud, target, observed)
    with reading_jobs():
        return kind.active_jobs(inventory.cloud, target, observed)


def find_duplicates(inventory: Inventory, kind_name: str) -> Iterator[Orphan]:
    """The extra objects that unanswered creates may have produced."""
    for address, record in list(inventory.records.items()):
        for incarnation in (*record.live(), *record.former):
            if incarnation.unanswered_creates and incarnation.kind == kind_name:
                ids = inventory.find(address, incarnation)
                orphans = (Orphan(address, kind_name, id_) for id_ in ids)
                yield from (orphan for orphan in orphans if _is_unrecorded(inventory, orphan))


def find_tagged(fleet: Sequence[Inventory], kind_name: str) -> Iterator[tuple[Inventory, Orphan]]:
    """Objects of one kind that carry the tags of these clusters, which share a cloud."""
    by_uid = {inventory.owner.uid: inventory for inventory in fleet}
    owners = [inventory.owner for inventory in fleet]
    recorded = {i.id for inventory in fleet for _, i in inventory.live() if i.id and i.owned}
    for tagged in fleet[0].kinds[kind_name].list_unrecorded(fleet[0].cloud, owners, recorded):
        orphan = Orphan(tagged.address, kind_name, tagged.id)
        if orphan.id not in recorded and _is_unrecorded(by_uid[tagged.uid], orphan):
            yield by_uid[tagged.uid], orphan


def removable_orphans(
    inventory: Inventory, *, by_tag: bool
) -> tuple[list[Orphan], list[DeniedError]]:
    """The orphans to remove, and the searches that were denied. A denial stops no other search.
    Orphaned storage is left out: it is reported but never removed."""
    orphans: set[Orphan] = set()
    denials = []
    for name in (name for name, kind in inventory.kinds.items() if not kind.holds_data):
        try:
            orphans.update(find_duplicates(inventory, name))
            if by_tag:
                orphans.update(orphan for _, orphan in find_tagged([inventory], name))
        except DeniedError as denial:
            denials.append(denial)
    return sorted(orphans, key=lambda orphan: (orphan.address, orphan.id)), denials


def retire_orphan(run: Run, orphan: Orphan) -> bool:
    """Record an orphan as retiring. False if its address is claimed just now."""
    work = Work(run, orphan.address)
    if work.open_claim():
        return False
    record = work.record
    sibling = next((i for i in (*record.live(), *record.former) if i.kind == orphan.kind), None)
    record.last_number += 1
    record.retiring.append(
        Incarnation(
            number=record.last_number,
            kind=orphan.kind,
            id=orphan.id,
            state=ResourceState.RETIRING,
            applied=sibling.applied if sibling else {},
            created_by=run.operation,
            retired_by=run.operation,
            spoiled=True,
            settle_time=run.clock() + run.grace_seconds,
        )
    )
    work.save()
    return True


def _is_unrecorded(inventory: Inventory, orphan: Orphan) -> bool:
    record = inventory.records.get(orphan.address)
    if record and any(i.id is None and i.unanswered_creates for i in record.live()):
        return False  # The next step on that address will adopt it.
    retained = (i for other in inventory.records.values() for i in other.former if i.retain)
    return all(orphan.id != i.id for i in (*retained, *(held for _, held in inventory.live())))
