"""The query that reads a job's output."""

from dataclasses import replace
from itertools import chain

from hpcplane.control.jobs.stages import Scheduler
from hpcplane.control.services import Services
from hpcplane.model.arrays import parse_array
from hpcplane.model.base import Json
from hpcplane.model.errors import Reason, RefusedError, invalid
from hpcplane.model.explain import validate
from hpcplane.model.jobs import Job
from hpcplane.model.queries import JobLogs, JobLogsQuery
from hpcplane.store.job_items import JobItem, JobStage
from hpcplane.store.views import job_item

# A Lambda response holds 6 MB, and one character can take twelve bytes in JSON.
_MOST_CHARACTERS = 400_000


def job_logs(services: Services, arguments: Json, notes: Json) -> Json:
    query = validate(JobLogsQuery, arguments)
    item = job_item(services.store, query.key)
    uid = item and item.status.cluster_uid
    cluster = services.store.cluster_or_tombstone(item.cluster, uid) if item and uid else None
    if item is None or cluster is None:
        message = f"No job has reached a scheduler under the key {query.key}, so there is no log."
        raise RefusedError.because(Reason.NOT_FOUND, message)
    stage = _stage(item, query.stage)
    index = _index(stage.job, query.index)
    scheduler = Scheduler(services, cluster, item)
    notes |= stage.notes if not notes else {}
    submission = replace(scheduler.submission(stage), notes=notes)
    return JobLogs(
        job_id=submission.id or "",
        stage=stage.progress.name if item.status.pipeline else None,
        index=index,
        text=scheduler.runner.logs(scheduler.cloud, submission, index)[-_MOST_CHARACTERS:],
        files=[path for path in (stage.job.stdout, stage.job.stderr) if path],
    ).model_dump(mode="json")


def _stage(item: JobItem, name: str | None) -> JobStage:
    """By default, the last one that has reached the scheduler."""
    started = {stage.progress.name: stage for stage in item.stages if stage.progress.job_id}
    if stage := started.get(name or next(reversed(started), "")):
        return stage
    remedy = f"Those that have: {', '.join(started)}" if started else "`job show` says why"
    message = f"{name or 'The job'} has not reached the scheduler, so it has no log. {remedy}."
    raise RefusedError.because(Reason.NOT_FOUND, message, "stage" if name else None)


def _index(job: Job, index: int | None) -> int | None:
    """An array's index, by default its first; or the number of a node."""
    if job.array:
        indexes = list(chain(*parse_array(job.array)))
        if index is None or index in indexes:
            return indexes[0] if index is None else index
        raise RefusedError(invalid("index", f"The array has no {index}. It runs {job.array}."))
    if index is not None and index >= job.nodes:
        message = f"The job is no array, and its last node is number {job.nodes - 1}."
        raise RefusedError(invalid("index", message))
    return index
