"""Storing a job with the event that reports it, and answering the requests that wait on it."""

from hpcplane.control.lanes.completion import Completion, end_operation
from hpcplane.control.services import Services
from hpcplane.model.base import timestamp
from hpcplane.model.errors import Error, Reason
from hpcplane.model.events import JOB_STATE_CHANGE
from hpcplane.model.redaction import Redactor, without_credentials
from hpcplane.model.status import JobProgress, JobState, JobStatus, OperationState
from hpcplane.store.job_items import JobItem, JobStage
from hpcplane.store.store import Transaction

REASON_LENGTH = 1000


def current_stage(item: JobItem) -> JobStage:
    unfinished = (s for s in item.stages if s.progress.state != JobState.SUCCEEDED)
    return next(unfinished, item.stages[-1])


def end(progress: JobProgress, state: JobState, reason: str | None, now: float) -> None:
    progress.state, progress.end_time = state, timestamp(now)
    progress.reason = reason[:REASON_LENGTH] if reason else None


def redact(item: JobItem) -> None:
    """A scheduler's messages can quote the job, including its secrets."""
    for stage in item.stages:
        if stage.progress.reason or stage.error:
            redactor, progress = Redactor(stage.job), stage.progress
            progress.reason = progress.reason and redactor.text(progress.reason)
            stage.error = stage.error and stage.error.redacted(redactor)
    if item.status.reason and not item.stages:
        item.status.reason = without_credentials(item.status.reason)


def sum_up(item: JobItem, now: float) -> None:
    """Derive the job's status from its stages. A failed stage cancels the remaining ones."""
    if not item.stages:
        return
    status, current = item.status, current_stage(item).progress
    for stage in item.stages if current.ended else ():
        if not stage.progress.ended:
            end(stage.progress, JobState.CANCELLED, f"Stage {current.name} did not succeed.", now)
    for field in JobProgress.model_fields.keys() - {"name"}:
        setattr(status, field, getattr(current, field))
    if status.pipeline:
        status.stages = [stage.progress.model_copy() for stage in item.stages]
        status.reason = current.reason and f"Stage {current.name}: {current.reason}"
        if not current.ended and current is not item.stages[0].progress:
            status.state = JobState.RUNNING


def milestone(status: JobStatus) -> tuple[object, ...]:
    """The parts of the status whose change publishes an event."""
    return status.state, *(s.state for s in status.stages if s.state != JobState.QUEUED)


def announce(services: Services, transaction: Transaction, item: JobItem) -> Transaction:
    detail = item.status.model_dump(mode="json")
    return transaction.announce(item.cluster, JOB_STATE_CHANGE, detail, services.clock())


def answer_submission(services: Services, item: JobItem) -> None:
    """End the submit_job operation, if its first stage has been accepted or never will be."""
    status, first = item.status, item.stages[0] if item.stages else None
    error = first.error if first else item.error
    if first and first.progress.job_id:
        result = {"job_id": first.progress.job_id, "queue": first.progress.queue}
        completion = Completion.succeeded(result)
    elif not status.ended:
        return
    elif error:
        completion = Completion.failed(error)
    else:
        cause = Error(reason=Reason.CANCELLED, message=status.reason or "It was cancelled.")
        completion = Completion(OperationState.CANCELLED, cause)
    end_operation(services, status.idempotency_key, completion)


def answer_cancellation(services: Services, key: str, item: JobItem, *, in_time: bool) -> None:
    target, state = item.status.idempotency_key, item.status.state
    if state == JobState.CANCELLED or (in_time and not item.status.ended):
        completion = Completion.succeeded({"target": target, "job_id": item.status.job_id})
    else:
        message = f"Job {target} had ended as {state}, so there was nothing to cancel."
        error = Error(reason=Reason.ALREADY_ENDED, message=message, path="target")
        completion = Completion.failed(error)
    end_operation(services, key, completion)
