"""When the removal of a resource is due, paused or retried."""

from hpcplane.model.resources import ResourceRecord, holds_storage
from hpcplane.store.items import ClusterItem

# An immediate retry of a failed removal would probably fail too, and block the lane meanwhile.
_RETRY_REMOVAL_SECONDS = 6 * 3600


def needs_clean_up(record: ResourceRecord) -> bool:
    in_doubt = any(i.unanswered_creates for i in (*record.live(), *record.former))
    return in_doubt or bool(record.retiring) or record.waits_for_jobs


def retry_time(record: ResourceRecord) -> float:
    """The earliest time at which the sweep retries a failed removal."""
    return record.failure_time + _RETRY_REMOVAL_SECONDS if record.retiring and record.failure else 0


def is_paused(cluster: ClusterItem, record: ResourceRecord) -> bool:
    """Whether the removal was cancelled, and so is paused until the next change."""
    begun = any(old.retired_by == cluster.cancelled for old in record.retiring)
    replaced = record.current and not holds_storage(record.address)
    return bool(cluster.cancelled) and begun and not (replaced or record.deferred)
