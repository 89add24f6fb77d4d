"""The unfinished jobs that an operation on their cluster must take into account."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from hpcplane.control.services import Services
from hpcplane.control.timers.leases import wake
from hpcplane.engine.blueprint import entry_of
from hpcplane.model.status import OperationState
from hpcplane.store.items import OperationItem, cluster_partition
from hpcplane.store.job_items import JobStage, JobWatch
from hpcplane.store.views import job_item

# How long an operation waits for an unresponsive scheduler. By then the job has its own spec.
_HAND_OVER_SECONDS = 300
_LAST_LOOK_SECONDS = 120


@dataclass
class FollowedJobs:
    services: Services
    cluster: str

    @cached_property
    def _watches(self) -> list[JobWatch]:
        return list(self.services.store.query(JobWatch, cluster_partition(self.cluster)))

    def sent_before(self, item: OperationItem, waited: float) -> str | None:
        """The key of a job that came before this operation, and is not with the scheduler yet."""
        for watch in self._watches:
            if watch.behind is None or item.place is None or watch.behind > item.place:
                continue
            if waited < _HAND_OVER_SECONDS:
                return watch.name
            earlier = self.services.store.operation(watch.name)
            if earlier and earlier.operation.state == OperationState.QUEUED:
                return watch.name
        return None

    @cached_property
    def awaited_queues(self) -> set[str]:
        """The entries of the queues that pipelines' later stages are still to be sent to."""
        return {f"queues.{queue}" for watch in self._watches for queue in watch.later_queues}

    def stages_to_come(self) -> Iterator[tuple[str, JobStage]]:
        """Each with its pipeline's key."""
        for watch in self._watches:
            item = job_item(self.services.store, watch.name) if watch.later_queues else None
            later = item.stages[1:] if item else ()
            yield from ((watch.name, stage) for stage in later if not stage.progress.job_id)

    def have_unseen_ends(self, address: str, since: float) -> bool:
        """Whether an idle queue has job results left to poll. Deleting the queue would lose
        them."""
        now = self.services.clock()
        if now - since > _LAST_LOOK_SECONDS:
            return False
        unseen = [each for each in self._watches if f"queues.{each.queue}" == entry_of(address)]
        for watch in unseen:
            wake(self.services, watch, f"last look {since}")
        return bool(unseen)
