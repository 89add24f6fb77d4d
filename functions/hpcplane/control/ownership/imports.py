"""Stores an import's records before its cluster, because they may not fit in one transaction.

Until the cluster is stored, a tidy timer tracks the records, so that a cancel cannot leak them.
"""

from collections.abc import Iterator, Mapping

from hpcplane.control.services import Services
from hpcplane.control.timers.scheduling import reschedule
from hpcplane.engine.adopt import adopt
from hpcplane.engine.blueprint import Blueprint
from hpcplane.engine.inventory import Inventory
from hpcplane.engine.ledger import NotOursError, ObjectError
from hpcplane.model.errors import Error, Reason, RefusedError
from hpcplane.store.items import ClusterItem, LaneHead, Timer, cluster_partition
from hpcplane.store.ledger import TableLedger
from hpcplane.store.objects import Objects
from hpcplane.store.store import Store


def owned_by_others(
    store: Store, cluster: ClusterItem, blueprint: Blueprint, ids: Mapping[str, str]
) -> Iterator[Error]:
    objects = Objects(store, cluster)
    for address in sorted(ids.keys() & blueprint.resources.keys()):
        try:
            objects.require_free(objects.read(blueprint.resources[address].kind, ids[address]))
        except NotOursError as error:
            yield _cannot_import(error)


def stage(
    services: Services,
    cluster: ClusterItem,
    inventory: Inventory,
    blueprint: Blueprint,
    ids: Mapping[str, str],
    head: LaneHead,
    key: str,
) -> None:
    store, stored = services.store, inventory.records
    ledger = TableLedger(store, cluster, head, stored, services.clock)
    inventory.records = {}
    adopt(inventory, blueprint, ids, ledger, key)
    timer = store.timer(cluster, "tidy")
    timer.due_time = services.clock() + services.grace_seconds
    timer.data = {"staged": cluster.model_dump(mode="json")}
    store.transaction().put(timer).commit()
    for address, record in inventory.records.items():
        record.revision = stored[address].revision if address in stored else None
        try:
            ledger.save(record)
        except ObjectError as error:  # Another import took the object first.
            raise RefusedError(_cannot_import(error)) from error


def _cannot_import(error: ObjectError) -> Error:
    message = f"{error.id} cannot be imported: {error}. Change it there."
    return Error(reason=Reason.NOT_ALLOWED, path="source.ids", message=message)


def discard_abandoned(services: Services, new: ClusterItem) -> None:
    """Run before a cluster with the same name is stored, because its aliases have the same keys."""
    for timer in list(services.store.query(Timer, cluster_partition(new.cluster), "tidy#")):
        if timer.uid != new.uid and "staged" in timer.data:
            discard_staged(services, timer)


def discard_staged(services: Services, timer: Timer) -> None:
    """Discard the records of an import whose cluster was never stored."""
    store = services.store
    if staged := timer.data.get("staged"):
        records, head = store.records(timer.cluster, timer.uid), store.head(timer.cluster)
        cluster = ClusterItem.model_validate(staged)
        ledger = TableLedger(store, cluster, head, records, services.clock)
        for record in records.values():
            ledger.discard(record)
    reschedule(services.store, timer, None)
