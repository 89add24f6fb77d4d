"""The timers that follow an operation: they finish its removals and watch what it retained."""

from collections.abc import Iterable

from hpcplane.control.access.authorization import OURSELVES
from hpcplane.control.clusters import blueprint_of, inventory_of
from hpcplane.control.intake import take_request
from hpcplane.control.ownership import retention
from hpcplane.control.ownership.imports import discard_staged
from hpcplane.control.ownership.removals import is_paused, needs_clean_up, retry_time
from hpcplane.control.services import Services
from hpcplane.control.timers.scheduling import reschedule, watch_retained
from hpcplane.engine.drains import is_free_to_change
from hpcplane.engine.faults import NotYetError
from hpcplane.engine.inventory import Inventory
from hpcplane.engine.limits import limit_can_fall
from hpcplane.engine.survey import count_jobs, removable_orphans
from hpcplane.model.base import Json, epoch_seconds
from hpcplane.model.parsing import load_request
from hpcplane.model.resources import ResourceRecord
from hpcplane.model.status import ResourceState
from hpcplane.store.items import ClusterItem, Timer, Tombstone
from hpcplane.store.ledger import TableLedger
from hpcplane.store.objects import Objects

# How long we search for late objects after an unanswered create or a cluster's deletion.
LATE_ARRIVAL_SECONDS = 86_400
_SLOWEST_LOOK_SECONDS = 3600


def send(services: Services, timer: Timer, fields: Json) -> None:
    """Safe to repeat: the key includes the timer's revision, so a retry sends the same request."""
    key = f"{OURSELVES}/{timer.name}/{timer.uid}/{timer.revision}"
    about = {"idempotency_key": key, "cluster": timer.cluster, "expected_uid": timer.uid}
    take_request(services, load_request({**about, **fields}), OURSELVES)


def clean_up(services: Services, timer: Timer) -> None:
    store, now, pause = services.store, services.clock(), services.grace_seconds
    # Read the lane first: if it is empty, the next read sees all that its operations stored.
    if store.is_busy(timer.cluster):
        return reschedule(store, timer, now + pause)
    cluster = store.cluster_or_tombstone(timer.cluster, timer.uid)
    if cluster is None:
        return discard_staged(services, timer)
    inventory = inventory_of(services, cluster)
    if store.timer(cluster, "retained").revision is None:  # A cancel may have raced the step.
        transaction = store.transaction()
        watch_retained(services, transaction, cluster, inventory.records.values())
        transaction.commit()
    # A clean-up would continue a cancelled delete, or act on a spec that it cannot fully read.
    if cluster.cancelled if cluster.deleting else cluster.later_fields:
        return reschedule(store, timer, None if cluster.deleting else now + _SLOWEST_LOOK_SECONDS)
    records = [
        r for r in inventory.records.values() if needs_clean_up(r) and not is_paused(cluster, r)
    ]
    failed = [record for record in records if retry_time(record) > now]
    # What a failed removal uses cannot be deleted before it.
    stuck = inventory.with_what_they_use(r.handle(old) for r in failed for old in r.retiring)
    records = [r for r in records if not any(r.handle(old) in stuck for old in r.retiring)]
    if failed and not any(r.retiring or r.waits_for_jobs for r in records):
        return reschedule(store, timer, min(map(retry_time, failed)))
    try:
        proceeds = _can_proceed(services, cluster, inventory, records)
    except NotYetError:
        # Some schedulers answer only a caller that polls. A clean-up polls, and defers if needed.
        proceeds, pause = True, 3 * pause
    by_tag = isinstance(cluster, Tombstone)
    orphans, denials = ([], []) if proceeds else removable_orphans(inventory, by_tag=by_tag)
    if proceeds or orphans:
        send(services, timer, {"action": "clean_up"})
    if proceeds or orphans or any(r.retiring or r.waits_for_jobs for r in records):
        return reschedule(store, timer, now + pause)
    if denials and now - epoch_seconds(cluster.update_time) < LATE_ARRIVAL_SECONDS:
        raise denials[0]
    # Only the search for late objects remains. Repeat it at doubling intervals.
    age = now - max((i.settle_time for r in records for i in (*r.live(), *r.former)), default=0)
    due_time = now + max(age, pause) if age < LATE_ARRIVAL_SECONDS else None
    if due_time is None and by_tag:
        _forget_unanswered_creates(services, cluster, inventory)
    return reschedule(store, timer, due_time)


def _forget_unanswered_creates(
    services: Services, cluster: ClusterItem, inventory: Inventory
) -> None:
    """Drop the incarnations kept for that search: they contain the deleted cluster's scripts."""
    head = services.store.head(cluster.cluster)
    ledger = TableLedger(services.store, cluster, head, inventory.records, services.clock)
    for record in inventory.records.values():
        if (left := list(record.left_behind())) != record.former:
            record.former = left
            ledger.save(record, fenced=False)


def _can_proceed(
    services: Services,
    cluster: ClusterItem,
    inventory: Inventory,
    records: Iterable[ResourceRecord],
) -> bool:
    """Whether a clean-up would get anything done."""
    retiring = [(record, old) for record in records for old in record.retiring]
    if cluster.deleting and not (retiring or isinstance(cluster, Tombstone)):
        return True
    objects = Objects(services.store, cluster)
    for record, old in retiring:
        # An object that blocks its successor is removed even if others still refer to it.
        if not record.deferred and inventory.users(record, old):
            continue
        shared = old.state == ResourceState.DRAINING and objects.other_users(old.kind, old.id or "")
        if not (shared or count_jobs(inventory, record.address, old)):
            return True
    blueprint = blueprint_of(services.deployment, cluster)
    return any(
        limit_can_fall(inventory, r) or is_free_to_change(inventory, blueprint, r) for r in records
    )


def look_at_retained(services: Services, timer: Timer) -> None:
    """Check that retained objects still exist: often at first, when people tidy up, then hourly."""
    store, now = services.store, services.clock()
    cluster = store.cluster_or_tombstone(timer.cluster, timer.uid)
    if cluster is None:
        return reschedule(store, timer, None)
    inventory = inventory_of(services, cluster)
    head = store.head(timer.cluster)
    ledger = TableLedger(store, cluster, head, inventory.records, services.clock)
    while amendments := retention.forget_gone(inventory, now):
        for amendment in amendments:
            ledger.save(*amendment, fenced=False)
    retention.note_what_is_left(store, inventory)
    age = now - timer.data["since"]
    pause = min(max(age / 4, services.grace_seconds), _SLOWEST_LOOK_SECONDS)
    return reschedule(store, timer, now + pause if any(inventory.left_behind()) else None)
