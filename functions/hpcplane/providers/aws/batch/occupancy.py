"""Anyone's jobs in a job queue."""

from collections.abc import Iterable, Iterator
from itertools import islice

from hpcplane.model.base import Json
from hpcplane.model.offers import ActiveJob
from hpcplane.providers.aws.batch.kind import ABSENT
from hpcplane.providers.aws.cloud import Aws

_WAITING = ("SUBMITTED", "PENDING", "RUNNABLE")
# In the order that a job passes through them, so that one moving on is not missed.
_UNENDED = (*_WAITING, "STARTING", "RUNNING")
_PER_CALL = 100
# A function has time to read this many.
_MOST_JOBS = 5000


def count_jobs(aws: Aws, queue: str) -> int:
    return len(set(islice(unended_jobs(aws, queue), _PER_CALL)))


def list_jobs(aws: Aws, queue: str) -> list[ActiveJob]:
    listed = unended_jobs(aws, queue)
    ids = list(dict.fromkeys(islice(listed, _MOST_JOBS)))
    jobs = [
        _needs(job)
        for start in range(0, len(ids), _PER_CALL)
        for job in aws.call("batch", "describe_jobs", jobs=ids[start : start + _PER_CALL])["jobs"]
        if job["status"] in _UNENDED
    ]
    return [*jobs, *(ActiveJob(id=unread) for unread in islice(listed, _PER_CALL))]


def end_some(aws: Aws, ids: Iterable[str], reason: str) -> None:
    for job_id in list(islice(ids, _PER_CALL)):
        aws.call("batch", "terminate_job", ignore=ABSENT, jobId=job_id, reason=reason)


def unended_jobs(aws: Aws, queue: str) -> Iterator[str]:
    for status in _UNENDED:
        which: Json = {"jobQueue": queue, "jobStatus": status}
        for job in aws.pages("batch", "list_jobs", "jobSummaryList", retry_on=ABSENT, **which):
            yield job["jobId"]


def _needs(job: Json) -> ActiveJob:
    # An array stays PENDING while its indexes run.
    states = job.get("arrayProperties", {}).get("statusSummary") or {job["status"]: 1}
    waiting = any(states.get(state) for state in _WAITING)
    nodes = job.get("nodeProperties", {})
    tasks = [
        task
        for part in nodes.get("nodeRangeProperties", [job])
        for task in part.get("ecsProperties", {}).get("taskProperties")
        or [part.get("container", {})]
    ]
    volumes = [volume for task in tasks for volume in task.get("volumes", ())]
    # One that mounts EFS by itself may mount ours.
    by_itself = any(volume.get("efsVolumeConfiguration") for volume in volumes)
    paths = {volume.get("host", {}).get("sourcePath") for volume in volumes}
    return ActiveJob(
        id=job["jobId"],
        waiting=waiting,
        folders=None if by_itself else sorted(filter(None, paths)),
        nodes=nodes.get("numNodes", 1),
        vcpus=max(_amount(task, "VCPU", "vcpus") for task in tasks),
        memory_mib=max(_amount(task, "MEMORY", "memory") for task in tasks),
        gpus=max(_amount(task, "GPU", "gpus") for task in tasks),
    )


def _amount(task: Json, resource: str, older_field: str) -> int:
    total = 0.0
    for container in task.get("containers", [task]):
        given = {each["type"]: each["value"] for each in container.get("resourceRequirements", ())}
        total += float(given.get(resource, container.get(older_field, 0)))
    return int(total)
