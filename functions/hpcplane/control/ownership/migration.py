"""Creates an ObjectItem for each object that release 0.1.0 recorded, one cluster at a time.

Each write depends only on stored data, so the migration can stop and resume anywhere. Until it is
done, an object's item is derived from the records on demand, and no data is deleted.
"""

import logging
from collections.abc import Iterator

from pydantic import ValidationError

from hpcplane.control.access.authorization import ids_in
from hpcplane.control.services import Services
from hpcplane.control.timers.scheduling import report_failing, watch_retained
from hpcplane.model.resources import ResourceRecord, holds_storage
from hpcplane.store.items import (
    FLEET,
    Alias,
    ClusterItem,
    Migration,
    ResourceItem,
    RetainedItem,
    left_item,
)
from hpcplane.store.objects import IN_SPEC, Objects
from hpcplane.store.store import NewerFormatError, decode, retry_conflicts
from hpcplane.store.table import ConflictError

logger = logging.getLogger(__name__)

# Time reserved for the caller's own work.
_SPARE_SECONDS = 30


def migrate(services: Services) -> bool:
    """Continue the migration while there is time. Returns True once it is done."""
    store = services.store
    state = store.get_or(Migration())
    if state.done:
        return True
    try:
        for cluster in _clusters(services, state):
            try:
                _migrate_cluster(services, cluster)
            except (ValidationError, NewerFormatError):  # It must not hold up the others.
                report_failing(services, cluster.cluster, "migration")
            store.transaction().put(state).commit()
            if services.clock() > services.deadline - _SPARE_SECONDS:
                return False
        state.done = True
        store.transaction().put(state).commit()
    except ConflictError:  # Another function is migrating too.
        return False
    return True


def _clusters(services: Services, state: Migration) -> Iterator[ClusterItem]:
    """Live clusters, then those that retained storage. Advances `state` to each one it yields."""
    store = services.store
    for row in store.table.listed(FLEET, state.cluster):
        state.cluster = row.listing[1] if row.listing else state.cluster
        try:
            yield decode(ClusterItem, row)
        except (ValidationError, NewerFormatError):
            logger.exception("Could not read %s", row.key)
    for item in store.query(RetainedItem, "RETAINED"):
        storage = item.storage
        if item.named_ids is None and storage.id > state.storage:
            maker = _readable(services, storage.cluster, storage.cluster_uid)
            if maker and maker.borrowed and (name := maker.spec.network.from_cluster):
                # The lender goes first, or the network parts it retained would drop off the list.
                yield from filter(None, [_readable(services, name, maker.borrowed.lender_uid)])
            state.storage = storage.id
            yield from filter(None, [maker])


def _readable(services: Services, name: str, uid: str) -> ClusterItem | None:
    try:
        return services.store.cluster_or_tombstone(name, uid)
    except (ValidationError, NewerFormatError):
        report_failing(services, name, "migration")
        return None


@retry_conflicts
def _migrate_cluster(services: Services, listed: ClusterItem) -> None:
    store = services.store
    cluster = store.cluster_or_tombstone(listed.cluster, listed.uid)
    if cluster is None:
        return
    # Aliases first, so that the objects in the spec are protected even if a record is unreadable.
    transaction = store.transaction()
    for id_ in () if cluster.deleting else ids_in(cluster.spec):
        alias = Alias(alias=id_, cluster=cluster.cluster, address=IN_SPEC)
        transaction.check(cluster).put(alias, overwrite=True)
    transaction.commit()
    records = store.records(cluster.cluster, cluster.uid)
    # Storage last: its migrated item means that the parts retained with it are listed.
    for record in sorted(records.values(), key=lambda each: holds_storage(each.address)):
        _migrate_record(services, cluster, record)
    watch_retained(services, transaction := store.transaction(), cluster, records.values())
    transaction.commit()


def _migrate_record(services: Services, cluster: ClusterItem, record: ResourceRecord) -> None:
    store, objects = services.store, Objects(services.store, cluster)
    stored = ResourceItem(cluster=cluster.cluster, uid=cluster.uid, record=record)
    stored.revision = record.revision
    for held in (*record.live(), *record.left_behind()):
        transaction = store.transaction()
        writes = objects.enter(transaction, held)
        if any(held is old for old in record.left_behind()):
            fresh = left_item(cluster, record.address, held, services.clock())
            item = store.get_or(fresh)
            if item is fresh or item.named_ids != fresh.named_ids:
                item.named_ids, writes = fresh.named_ids, True
                transaction.put(item)
        if writes:
            transaction.check(stored).commit()
