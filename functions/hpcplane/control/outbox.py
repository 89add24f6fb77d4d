"""Publishing the events that were written together with the changes they report."""

import logging

from hpcplane.control.services import Services
from hpcplane.model.base import timestamp
from hpcplane.model.events import OPERATION_STATE_CHANGE
from hpcplane.store.items import OperationItem, PendingEvent, PublishedEvent, cluster_partition
from hpcplane.store.store import Transaction

logger = logging.getLogger(__name__)

_BATCH = 10


def put_operation(services: Services, transaction: Transaction, item: OperationItem) -> None:
    """Store an operation whose state has changed, with the event that says so."""
    detail = item.operation.model_dump(mode="json")
    transaction.put(item).announce(item.cluster, OPERATION_STATE_CHANGE, detail, services.clock())


def publish_pending(services: Services, cluster: str) -> None:
    """At least once: an event leaves the outbox only after the bus has accepted it.

    Never raises, because the sweep publishes whatever is left.
    """
    try:
        pending = list(services.store.query(PendingEvent, cluster_partition(cluster)))
        for start in range(0, len(pending), _BATCH):
            _publish(services, pending[start : start + _BATCH])
    except Exception:
        logger.exception("Events stay in the outbox until the next sweep")


def _publish(services: Services, events: list[PendingEvent]) -> None:
    transaction = services.store.transaction()
    for event, accepted in zip(events, services.bus.publish(events), strict=True):
        if accepted:
            logged = PublishedEvent(**event.model_dump(), publish_time=timestamp(services.clock()))
            transaction.delete(event, overwrite=True).put(logged, overwrite=True)
    transaction.commit()
