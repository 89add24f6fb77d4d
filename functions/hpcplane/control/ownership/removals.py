"""When the removal of a resource is due, rests or is tried again."""

from hpcplane.model.resources import ResourceRecord, holds_storage
from hpcplane.store.items import (
    ClusterItem,
)

# A removal that failed would most likely fail again at once, and hold the lane while it did.
_RETRY_REMOVAL_SECONDS = 6 * 3600


def needs_clean_up(record: ResourceRecord) -> bool:
    in_doubt = any(i.unanswered_creates for i in (*record.live(), *record.former))
    return in_doubt or bool(record.retiring) or record.waits_for_jobs


def retry_time(record: ResourceRecord) -> float:
    """Before which the sweep leaves a removal that has failed alone."""
    return record.failure_time + _RETRY_REMOVAL_SECONDS if record.retiring and record.failure else 0


def rests(cluster: ClusterItem, record: ResourceRecord) -> bool:
    """Whether its removal was cancelled, and so waits for the next change."""
    begun = any(old.retired_by == cluster.cancelled for old in record.retiring)
    replaced = record.current and not holds_storage(record.address)
    return bool(cluster.cancelled) and begun and not (replaced or record.deferred)
