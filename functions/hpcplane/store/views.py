"""The contract's objects, put together from stored items."""

from collections.abc import Iterator

from hpcplane.model.base import Json
from hpcplane.model.status import Cluster, ClusterState, Operation, RetainedStorage
from hpcplane.store.items import (
    EVENTS,
    FLEET,
    ClusterItem,
    DriftItem,
    Place,
    PublishedEvent,
    RejectionItem,
    RetainedItem,
    cluster_partition,
    operation_partition,
)
from hpcplane.store.store import Store, decode

_SETTLED = (ClusterState.READY, ClusterState.FAILED)


def read_operation(store: Store, key: str, request_hash: str | None = None) -> Operation | None:
    """The key's operation, or else its latest rejection. With a hash, only that request's."""
    item = store.operation(key)
    if item and request_hash in (None, item.operation.request_hash):
        return item.operation
    rejections = store.query(RejectionItem, operation_partition(key), request_hash or "")
    return max((r.operation for r in rejections), key=lambda o: o.create_time, default=None)


def read_cluster(store: Store, name: str) -> Cluster | None:
    item = store.cluster(name)
    if item is None:
        return None
    drift = store.of_cluster(DriftItem, name)
    records = store.records(name, item.uid).values()
    return Cluster(
        name=name,
        uid=item.uid,
        generation=item.generation,
        state=item.state,
        reconciling=item.draining or item.state not in _SETTLED,
        spec=item.spec.model_dump(mode="json", exclude_none=True),
        outputs=item.outputs,
        resources=[status for record in records for status in record.statuses()],
        drift=drift.drift if drift and drift.uid == item.uid else None,
        expire_time=item.expire_time,
        create_time=item.create_time,
        update_time=item.update_time,
    )


def list_clusters(store: Store) -> list[Cluster]:
    names = sorted(decode(ClusterItem, row).cluster for row in store.table.listed(FLEET))
    return [cluster for name in names if (cluster := read_cluster(store, name))]


def read_history(store: Store, cluster: str) -> Iterator[Operation]:
    """The operations of the cluster's lane, newest first, those of deleted namesakes too."""
    for place in store.query(Place, cluster_partition(cluster), newest_first=True):
        if item := store.operation(place.idempotency_key):
            yield item.operation


def list_retained(store: Store) -> list[RetainedStorage]:
    return [item.storage for item in store.query(RetainedItem, "RETAINED")]


def read_events(store: Store, after: str = "") -> Iterator[Json]:
    """Events published after a time, oldest first. The index may lag by a second or so."""
    for row in store.table.listed(EVENTS, after):
        event = decode(PublishedEvent, row)
        yield {"time": event.publish_time, "detail-type": event.detail_type, "detail": event.detail}
