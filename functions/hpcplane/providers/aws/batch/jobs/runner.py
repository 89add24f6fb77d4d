"""Jobs on Batch. Each has a definition of its own, named like it, which goes when it has ended."""

from collections.abc import Iterable
from itertools import chain

from hpcplane.engine.design import Design
from hpcplane.engine.faults import DeniedError, NotYetError
from hpcplane.engine.jobs import JobReport, JobRunner, Submission
from hpcplane.model.arrays import parse_array
from hpcplane.model.backends.aws.batch.jobs import check_job
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Reason
from hpcplane.model.jobs import Job
from hpcplane.model.shares import UNNAMED
from hpcplane.providers.aws import tags
from hpcplane.providers.aws.batch.jobs import reports, sizing
from hpcplane.providers.aws.batch.jobs.definition import check_size, definition
from hpcplane.providers.aws.cloud import Aws

_LOG_GROUP = "/aws/batch/job"
_LOG_LINES = 1000
# CloudWatch may answer with empty pages before it gets to a stream's last lines.
_LOG_PAGES = 10


class BatchRunner(JobRunner[Aws]):
    def check(self, design: Design, job: Job) -> Iterable[Error]:
        errors = list(check_job(design.spec, job))
        return errors or [*sizing.check_fit(design, job), *check_size(design, job)]

    def probe(self, design: Design, queue: str) -> Json:
        return {"memory": "256MiB", "wall_time": "10m"}

    def prepare(self, cloud: Aws, submission: Submission) -> None:
        queue = submission.resource_ids.get(f"queues.{submission.job.queue}.job_queue")
        if queue is None:
            message = f"Queue {submission.job.queue} has no job queue. Send repair_cluster."
            raise DeniedError(message, reason=Reason.RESOURCE_FAILED)
        # Kept, so that `find` searches this queue even after it is replaced.
        submission.notes["queue"] = queue
        if not (found := _definitions(cloud, submission)):
            made = cloud.call(
                "batch",
                "register_job_definition",
                jobDefinitionName=_name(submission),
                tags=_tags(submission),
                **definition(submission.design, submission.outputs, submission.job),
            )
            found = [made["jobDefinitionArn"]]
        submission.notes["definition"] = found[0]

    def submit(self, cloud: Aws, submission: Submission) -> str:
        job, fields = submission.job, Json()
        if (size := len(_indexes(job))) > 1:
            fields["arrayProperties"] = {"size": size}
        if job.share:
            fields |= {
                "shareIdentifier": job.share,
                "schedulingPriorityOverride": job.priority or 0,
            }
        made = cloud.call(
            "batch",
            "submit_job",
            jobName=_name(submission),
            jobQueue=submission.notes["queue"],
            jobDefinition=submission.notes["definition"],
            tags=_tags(submission),
            propagateTags=True,
            **fields,
        )
        return str(made["jobId"])

    def find(self, cloud: Aws, submission: Submission) -> str | None:
        listed = cloud.pages(
            "batch",
            "list_jobs",
            "jobSummaryList",
            jobQueue=submission.notes["queue"],
            filters=[{"name": "JOB_NAME", "values": [_name(submission)]}],
        )
        return next((job["jobId"] for job in listed), None)

    def observe(self, cloud: Aws, submission: Submission) -> JobReport | None:
        described = _describe(cloud, submission.id or "")
        return reports.report(cloud, described) if described else None

    def cancel(self, cloud: Aws, submission: Submission) -> None:
        # CancelJob would pass over a job that has started.
        reason = "Cancelled through hpcplane"
        absent = ("does not exist",)
        cloud.call("batch", "terminate_job", jobId=submission.id, reason=reason, ignore=absent)

    def logs(self, cloud: Aws, submission: Submission, index: int | None) -> str:
        job, job_id, indexes = submission.job, submission.id or "", _indexes(submission.job)
        if len(indexes) > 1:
            job_id += f":{indexes.index(index) if index is not None else 0}"
        elif job.nodes > 1:
            job_id += f"#{index or 0}"
        described = _describe(cloud, job_id)
        if described is None:
            message = "Batch no longer knows the job, and so not where its log is."
            raise DeniedError(message, reason=Reason.NOT_FOUND)
        attempt = (described.get("attempts") or [{}])[-1]
        container = attempt.get("container", {}) | described.get("container", {})
        return _tail(cloud, container["logStreamName"]) if "logStreamName" in container else ""

    def release(self, cloud: Aws, submission: Submission) -> None:
        known = submission.notes.get("definition")
        # Also by name, since a lost answer may have left a second revision.
        for arn in {*_definitions(cloud, submission), *([known] if known else [])}:
            cloud.call("batch", "deregister_job_definition", jobDefinition=arn)

    def share_use(self, cloud: Aws, design: Design, outputs: Json, queue: str) -> Json | None:
        if not (arn := outputs.get("queues", {}).get(queue, {}).get("arn")):
            return None
        snapshot = cloud.call("batch", "get_job_queue_snapshot", jobQueue=arn)
        if (use := snapshot.get("queueUtilization")) is None:
            return None
        by_share = use.get("fairshareUtilization", {})
        cpus = {
            each["shareIdentifier"]: _vcpus(each.get("capacityUsage", []))
            for each in by_share.get("topCapacityUtilization", [])
        }
        # Batch names only the 20 shares that hold most.
        if by_share.get("activeShareCount", 0) > len(cpus):
            cpus[UNNAMED] = max(0, _vcpus(use.get("totalCapacityUsage", [])) - sum(cpus.values()))
        return cpus


def _vcpus(usage: list[Json]) -> float:
    return sum(each["quantity"] for each in usage if each["capacityUnit"].upper() == "VCPU")


def _name(submission: Submission) -> str:
    cluster = submission.design.owner.cluster
    return f"hpcplane_{cluster[:40]}_{submission.name[:40]}_{submission.token}"


def _tags(submission: Submission) -> tags.Tags:
    return tags.desired_tags(submission.design, f"jobs.{submission.name}")


def _indexes(job: Job) -> list[int]:
    return list(chain(*parse_array(job.array))) if job.array else []


def _definitions(cloud: Aws, submission: Submission) -> list[str]:
    listed = cloud.pages(
        "batch",
        "describe_job_definitions",
        "jobDefinitions",
        jobDefinitionName=_name(submission),
        status="ACTIVE",
    )
    # Anyone can guess the name and register a revision, so check our tag too.
    ours = _tags(submission)[tags.UID]
    return [d["jobDefinitionArn"] for d in listed if d.get("tags", {}).get(tags.UID) == ours]


def _describe(cloud: Aws, job_id: str) -> Json | None:
    return next(iter(cloud.call("batch", "describe_jobs", jobs=[job_id])["jobs"]), None)


def _tail(cloud: Aws, stream: str) -> str:
    asked: Json = {"logGroupName": _LOG_GROUP, "logStreamName": stream, "limit": _LOG_LINES}
    for _ in range(_LOG_PAGES):
        page = cloud.call("logs", "get_log_events", ignore=("ResourceNotFoundException",), **asked)
        token = page.get("nextBackwardToken")
        if page.get("events") or token in (None, asked.get("nextToken")):
            return "".join(f"{event['message']}\n" for event in page.get("events", []))
        asked["nextToken"] = token
    raise NotYetError("CloudWatch Logs has not found the end of the log yet.")
