"""What intake does with submit_job and cancel_job. Safe to repeat, and uses no provider."""

from hpcplane.control.lanes import job_records
from hpcplane.control.lanes.completion import Completion, end_operation
from hpcplane.control.polling import READ_TIMEOUT_SECONDS, gave_up
from hpcplane.control.services import Services
from hpcplane.control.timers.leases import MOST_INTERRUPTIONS, wake, wake_if_due
from hpcplane.model.base import epoch_seconds
from hpcplane.model.errors import Error, Reason
from hpcplane.model.status import JobState, JobStatus
from hpcplane.store.items import OperationItem
from hpcplane.store.job_items import JobItem, JobWatch
from hpcplane.store.store import retry_conflicts
from hpcplane.store.views import job_item


def accept(services: Services, item: OperationItem) -> None:
    if item.operation.action == "cancel_job":
        _ask_to_cancel(services, item)
        return
    watch = _open(services, item)
    if watch and watch.interruptions >= MOST_INTERRUPTIONS:
        _give_up(services, item)
    wake_if_due(services, watch)


def wake_job(services: Services, cluster: str, key: str, cause: object) -> None:
    """Poll a job now, if it still has a watch."""
    if watch := services.store.of_cluster(JobWatch, cluster, key):
        wake(services, watch, cause)


@retry_conflicts
def _open(services: Services, item: OperationItem) -> JobWatch | None:
    store, operation = services.store, item.operation
    if job_item(store, item.name):
        return store.of_cluster(JobWatch, item.cluster, item.name)
    request = store.request(item.name) or {}
    status = JobStatus(
        name=request.get("pipeline") or request.get("template") or "job",
        idempotency_key=item.name,
        cluster=item.cluster,
        template=request.get("template"),
        pipeline=request.get("pipeline"),
        context=operation.context,
        requested_by=operation.requested_by,
        create_time=operation.create_time,
    )
    job = JobItem(cluster=item.cluster, status=status, behind=store.tail(item.cluster).place)
    now = services.clock()
    watch = JobWatch(cluster=item.cluster, name=item.name, due_time=now, behind=job.behind)
    job_records.announce(services, store.transaction().put(job).put(watch), job).commit()
    return watch


def _give_up(services: Services, item: OperationItem) -> None:
    """The watch stays, so that a job that did reach the scheduler is cancelled after recovery."""
    error = Error(
        reason=Reason.INTERRUPTED,
        message="The job's executions keep failing; `hpcplane logs` has the cause. Look at "
        f"`hpcplane job show {item.name}` before you send it again under a new key.",
    )
    end_operation(services, item.name, Completion.failed(error))


@retry_conflicts
def _ask_to_cancel(services: Services, item: OperationItem) -> None:
    store = services.store
    target = (store.request(item.name) or {})["target"]
    watch = store.of_cluster(JobWatch, item.cluster, target)
    job = job_item(store, target)
    if job is None or job.cluster != item.cluster:
        message = f"Cluster {item.cluster} has no job {target}. Give the key of its submit_job."
        error = Error(reason=Reason.NOT_FOUND, message=message, path="target")
        end_operation(services, item.name, Completion.failed(error))
    elif watch is None or job.status.state == JobState.CANCELLED:
        job_records.answer_cancellation(services, item.name, job, in_time=False)
    elif services.clock() - epoch_seconds(item.operation.create_time) > READ_TIMEOUT_SECONDS:
        error = gave_up("the scheduler has not taken the cancellation")
        end_operation(services, item.name, Completion.failed(error))
    else:
        if item.name not in watch.cancellations:
            watch.cancellations.append(item.name)
            watch.due_time = services.clock()
            store.transaction().put(watch).commit()
        wake(services, watch, item.name)
