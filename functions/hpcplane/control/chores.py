"""What the sweep does when a cluster's chore falls due.

A chore asks for changes by sending a request like anyone else. The request's key comes from the
chore's revision, so a sweep that dies before it reschedules the chore sends the same one again.
"""

from collections.abc import Callable

from hpcplane.control.clusters import holdings_of
from hpcplane.control.ending import needs_tidying
from hpcplane.control.expiry import expire_time
from hpcplane.control.intake import admit
from hpcplane.control.loans import borrowers_of
from hpcplane.control.outbox import publish_pending
from hpcplane.control.owners import OURSELVES
from hpcplane.control.services import Services
from hpcplane.control.triggers import start_due_check
from hpcplane.engine.faults import NotYetError
from hpcplane.engine.holdings import Holdings
from hpcplane.engine.survey import count_jobs, removable_strays
from hpcplane.model.base import Json, epoch_seconds
from hpcplane.model.events import CLUSTER_EXPIRY_WARNING
from hpcplane.model.parsing import load_request
from hpcplane.model.resources import ResourceRecord
from hpcplane.model.status import ClusterState
from hpcplane.model.times import parse_duration
from hpcplane.store.items import Chore, ChoreName, ClusterItem, Tombstone

# How long after a create went unanswered, or a cluster was deleted, late arrivals are looked for.
LATE_ARRIVAL_SECONDS = 86_400
_EXPIRY_RETRY_SECONDS = 3600


def do_chore(services: Services, chore: Chore) -> None:
    _CHORES[chore.name](services, chore)


def _tidy(services: Services, chore: Chore) -> None:
    store, now = services.store, services.clock()
    cluster = store.cluster_or_tombstone(chore.cluster, chore.uid)
    if cluster is None:
        return _reschedule(services, chore, None)
    if store.tail(chore.cluster).place != store.head(chore.cluster).place:
        return _reschedule(services, chore, now + services.grace_seconds)
    holdings = holdings_of(services, cluster)
    deleted = isinstance(cluster, Tombstone)
    try:
        proceeds = _can_proceed(cluster, holdings)
    except NotYetError:
        # Some schedulers answer only a caller who waits. A clean-up does, and defers if it must.
        _send(services, chore, {"action": "clean_up"})
        return _reschedule(services, chore, now + 3 * services.grace_seconds)
    if proceeds or removable_strays(holdings, by_tag=deleted):
        _send(services, chore, {"action": "clean_up"})
        return _reschedule(services, chore, now + services.grace_seconds)
    records = [record for record in holdings.records.values() if needs_tidying(record)]
    if any(record.retiring or record.deferred for record in records):
        return _reschedule(services, chore, now + services.grace_seconds)
    # Only late arrivals are left to look for, at doubling intervals.
    age = now - max((i.settle_time for r in records for i in (*r.live(), *r.former)), default=0)
    due_time = now + max(age, services.grace_seconds) if age < LATE_ARRIVAL_SECONDS else None
    return _reschedule(services, chore, due_time)


def _can_proceed(cluster: ClusterItem, holdings: Holdings) -> bool:
    """Whether a clean-up would get anything done."""
    records = holdings.records.values()
    retiring = [(record, old) for record in records for old in record.retiring]
    if not retiring:
        half_deleted = cluster.deleting and not isinstance(cluster, Tombstone)
        return half_deleted or any(r.deferred for r in records if not _shrinks_busy(holdings, r))
    return any(
        # One that stands in its successor's way goes although others still point at it.
        (record.deferred or not holdings.users(record, old))
        and not count_jobs(holdings, record.address, old)
        for record, old in retiring
    )


def _shrinks_busy(holdings: Holdings, record: ResourceRecord) -> bool:
    """Whether its update still waits for jobs to leave the machines that it takes away."""
    current = record.current
    if current is None or not current.attempted:
        return False
    return count_jobs(holdings, record.address, current, current.attempted[-1]) > 0


def _expire(services: Services, chore: Chore) -> None:
    cluster, now = services.store.cluster(chore.cluster), services.clock()
    if cluster is None or cluster.uid != chore.uid or cluster.state == ClusterState.DELETING:
        return _reschedule(services, chore, None)
    expiry, expires = cluster.spec.expiry, expire_time(services, cluster)
    if expiry is None or expires is None:
        return _reschedule(services, chore, None)
    warn_time = epoch_seconds(expires) - parse_duration(expiry.warn_before)
    if now < warn_time:  # An operation that is still running has put it off.
        return _reschedule(services, chore, warn_time)
    if chore.data.get("warned_of") != expires:
        chore.data["warned_of"], chore.due_time = expires, max(epoch_seconds(expires), now)
        detail = {"cluster_uid": cluster.uid, "expire_time": expires}
        transaction = services.store.transaction().put(chore)
        transaction.announce(cluster.cluster, CLUSTER_EXPIRY_WARNING, detail, now).commit()
        return publish_pending(services, cluster.cluster)
    overdue = now - epoch_seconds(expires)
    if overdue < 0:
        return _reschedule(services, chore, now - overdue)
    if borrowers_of(services.store, cluster):  # It gets no new ones, and goes after the last.
        return _reschedule(services, chore, now + services.grace_seconds)
    # With the generation, so that an extension which is already in the lane wins.
    guard = {"expected_generation": cluster.generation, "running_jobs": expiry.running_jobs}
    _send(services, chore, {"action": "delete_cluster", **guard})
    # If it is refused, try again, less and less often.
    return _reschedule(services, chore, now + min(max(overdue, _EXPIRY_RETRY_SECONDS), 86_400))


def _send(services: Services, chore: Chore, fields: Json) -> None:
    key = f"{OURSELVES}/{chore.name}/{chore.uid}/{chore.revision}"
    about = {"idempotency_key": key, "cluster": chore.cluster, "expected_uid": chore.uid}
    admit(services, load_request({**about, **fields}), OURSELVES)


def _reschedule(services: Services, chore: Chore, due_time: float | None) -> None:
    transaction = services.store.transaction()
    chore.due_time = due_time or 0
    (transaction.delete(chore) if due_time is None else transaction.put(chore)).commit()


_CHORES: dict[ChoreName, Callable[[Services, Chore], None]] = {
    "tidy": _tidy,
    "check": start_due_check,
    "expire": _expire,
}
