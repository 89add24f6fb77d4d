"""The table's items for jobs, triggers and verifications."""

from typing import ClassVar

from pydantic import Field

from hpcplane.model.base import Json, Stored, epoch_seconds, timestamp
from hpcplane.model.errors import Error
from hpcplane.model.jobs import Job
from hpcplane.model.offers import Provision
from hpcplane.model.status import (
    JobProgress,
    JobStatus,
    TriggerStatus,
    Verification,
)
from hpcplane.store.items import DUE, KEEP_SECONDS, Item, OfCluster
from hpcplane.store.table import Key


class JobStage(Stored):
    """One job for the scheduler. A pipeline has several."""

    progress: JobProgress
    job: Job
    # The mounts that the spec gave its queue when it was accepted. The first release kept none.
    mounts: dict[str, Provision] | None = None
    # The runner's own.
    notes: Json = Field(default_factory=dict)
    first_try_time: float | None = None
    prepared: bool = False
    # Set before it is sent: the scheduler may have it, and deny that until this time.
    doubt_until: float | None = None
    answer_lost: bool = False
    # Why it never reached the scheduler.
    error: Error | None = None
    # When it last changed state. Polls slow down from then on.
    change_time: float = 0
    # Since when the scheduler has said that it knows no such job.
    missing_since: float | None = None
    cancel_sent: bool = False
    released: bool = False


class JobItem(OfCluster):
    sort = "JOB#"

    status: JobStatus
    # The operations before this place were in the lane when it arrived.
    behind: int
    # Fixed when it is accepted, whatever becomes of the templates.
    stages: list[JobStage] = Field(default_factory=list)
    # The cluster's at that time, since a cluster that is being deleted has none.
    outputs: Json = Field(default_factory=dict)
    # Why it was refused before it had stages.
    error: Error | None = None
    cancelled_by: str | None = None

    def suffix(self) -> str:
        return f"{self.status.create_time}#{self.status.idempotency_key}"

    def discard_time(self) -> int | None:
        end_time = self.status.end_time
        return int(epoch_seconds(end_time)) + KEEP_SECONDS if end_time else None


class JobAlias(Item):
    """Ties a scheduler's id for a job to the request's key."""

    sort = "JOB#"

    job_id: str
    cluster: str
    idempotency_key: str
    expire_time: int

    @property
    def key(self) -> Key:
        return f"JOB_ID#{self.job_id}", self.sort + self.cluster

    def discard_time(self) -> int | None:
        return self.expire_time


class LeasedTimer(OfCluster):
    """Work for the job machine from `due_time` on, done by one function at a time."""

    task: ClassVar[str]

    name: str
    # None when there is nothing to do.
    due_time: float | None = None
    claim_until: float = 0
    # The execution that has it in hand. An earlier one gives way.
    execution: str = ""
    # How many turns in a row have not been seen through.
    interruptions: int = 0

    def suffix(self) -> str:
        return self.name

    def listing(self) -> Key | None:
        return None if self.due_time is None else (DUE, timestamp(self.due_time))


class JobWatch(LeasedTimer):
    """Exists from a job's arrival until it has ended and left nothing behind. Named by its key."""

    sort = "WATCH#"
    task = "job"

    # The keys of the cancel_job requests that wait for an answer.
    cancellations: list[str] = Field(default_factory=list)
    # It may be waiting for an operation, so it is woken when the lane moves.
    heeds_lane: bool = True
    # As the job's own, until the scheduler has it. Later operations wait for that.
    behind: int | None = None
    # The queue in which the scheduler has it, until it is seen to end.
    queue: str | None = None
    # The queues of a pipeline's stages that the scheduler does not have yet.
    later_queues: list[str] = Field(default_factory=list)
    # Since when the runner has been saying "not yet".
    unanswered_since: float | None = None


class AutomationSync(LeasedTimer):
    """Brings a cluster's triggers and verifications in line with its spec. Named by its uid."""

    sort = "UPKEEP#"
    task = "upkeep"

    # Counts the operations that have asked for it.
    asked: int = 0
    retry_failed: bool = False


class TriggerRule(TriggerStatus):
    bus: str
    # Of the schedule or pattern that the rule was last given.
    digest: str = ""


class QueueTrial(Verification):
    # Of the queue's resources and mounts. When that changes, the queue is tried again.
    digest: str


class AutomationItem(OfCluster):
    """What automation sync has made for a cluster. Each rule is recorded here before it is put."""

    sort = "AUTOMATION#"

    uid: str
    rules: dict[str, TriggerRule] = Field(default_factory=dict)
    trials: dict[str, QueueTrial] = Field(default_factory=dict)

    def suffix(self) -> str:
        return self.uid
