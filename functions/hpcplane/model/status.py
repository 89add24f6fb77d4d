"""What users read back: operations, clusters, plans and drift, as the contract gives them."""

from enum import StrEnum
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from hpcplane.model.base import Json, Stored
from hpcplane.model.errors import Error

# These actions leave the spec as it is. So does whatever runs outside the lane.
UNDO_NOTHING = ("repair_cluster", "refresh_nodes", "clean_up", "submit_job", "cancel_job")


class OperationState(StrEnum):
    QUEUED = "QUEUED"
    RUNNING = "RUNNING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    REJECTED = "REJECTED"
    CANCELLED = "CANCELLED"


class ClusterState(StrEnum):
    CREATING = "CREATING"
    READY = "READY"
    UPDATING = "UPDATING"
    FAILED = "FAILED"
    DELETING = "DELETING"


class ResourceState(StrEnum):
    CREATING = "CREATING"
    READY = "READY"
    UPDATING = "UPDATING"
    FAILED = "FAILED"
    RETIRING = "RETIRING"
    DRAINING = "DRAINING"
    DELETING = "DELETING"


class Operation(Stored):
    # Only a rejection can lack the key, the action or the cluster.
    idempotency_key: str | None
    request_hash: str
    action: str | None
    cluster: str | None
    cluster_uid: str | None = None
    generation: int | None = None
    state: OperationState
    waiting_for: str | None = None
    result: Json | None = None
    error: Error | None = None
    context: dict[str, str] = Field(default_factory=dict)
    requested_by: str | None = None
    dry_run: bool = False
    create_time: str
    end_time: str | None = None

    @property
    def ended(self) -> bool:
        return self.state not in (OperationState.QUEUED, OperationState.RUNNING)

    @property
    def stored_a_spec(self) -> bool:
        """A clean-up's generation may be that of a deleted namesake."""
        return self.generation is not None and self.action not in UNDO_NOTHING


class Effect(StrEnum):
    """What a change does that a person would mind."""

    ENDS_SESSIONS = "ends_sessions"
    REPLACES_NODES = "replaces_nodes"
    ENDS_JOBS = "ends_jobs"
    DELETES_DATA = "deletes_data"
    IRREVERSIBLE = "irreversible"
    SCHEDULER_UNAVAILABLE = "scheduler_unavailable"


class FieldChange(Stored):
    name: str
    before: Any = None
    after: Any = None


class Change(Stored):
    cluster: str
    address: str
    kind: str
    action: Literal["create", "update", "replace", "delete", "retain"]
    destructive: bool = False
    # Values of Effect. A later release may know more.
    effects: list[str] = Field(default_factory=list)
    fields: list[FieldChange] = Field(default_factory=list)

    def add_effects(self, *effects: Effect) -> None:
        self.effects = [effect.value for effect in Effect if effect in (*self.effects, *effects)]
        self.destructive = Effect.ENDS_JOBS in self.effects or Effect.DELETES_DATA in self.effects


class Finding(Stored):
    address: str
    kind: Literal["missing", "changed", "unexpected", "unknown"]
    field: str | None = None
    expected: Any = None
    actual: Any = None
    changed_by: str | None = None


class Drift(Stored):
    # False only if everything was read and nothing differs.
    drifted: bool
    # `unknown`: something could not be read, and the rest shows no difference.
    status: Literal["in_sync", "drifted", "unknown"] = "in_sync"
    check_time: str
    findings: list[Finding]
    # Why automatic repair has stopped, if it has.
    repair_stopped: str | None = None

    @model_validator(mode="after")
    def _derive_status(self) -> Self:
        """Also for a check by release 0.1.0, which did not count what it could not read."""
        if self.findings:
            known = any(finding.kind != "unknown" for finding in self.findings)
            self.drifted, self.status = True, "drifted" if known else "unknown"
        elif self.drifted and self.status == "in_sync":  # A truncated event.
            self.status = "drifted"
        return self


class ResourceStatus(Stored):
    address: str
    kind: str
    id: str | None
    state: ResourceState
    error: Error | None = None


class JobState(StrEnum):
    QUEUED = "QUEUED"  # Not with the scheduler yet.
    PENDING = "PENDING"
    RUNNING = "RUNNING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"


class JobProgress(Stored):
    name: str
    state: JobState = JobState.QUEUED
    # Why it waits, or why it did not succeed.
    reason: str | None = None
    queue: str | None = None
    # The scheduler's own id for it.
    job_id: str | None = None
    exit_code: int | None = None
    # How many of an array's indexes are in each state.
    counts: dict[str, int] = Field(default_factory=dict)
    end_time: str | None = None

    @property
    def ended(self) -> bool:
        return self.state not in (JobState.QUEUED, JobState.PENDING, JobState.RUNNING)


class JobStatus(JobProgress):
    """What one submit_job led to. A pipeline shows the stage that it has got to."""

    idempotency_key: str
    cluster: str
    cluster_uid: str | None = None
    template: str | None = None
    pipeline: str | None = None
    # A pipeline's stages. Empty for a single job.
    stages: list[JobProgress] = Field(default_factory=list)
    context: dict[str, str] = Field(default_factory=dict)
    requested_by: str | None = None
    create_time: str


class Verification(Stored):
    # The key of the job that tries the queue.
    job: str
    state: JobState = JobState.QUEUED
    reason: str | None = None


class TriggerStatus(Stored):
    state: Literal["PENDING", "ACTIVE", "FAILED"]
    # The EventBridge rule, in the deployment's own Region.
    rule: str
    reason: str | None = None


class Cluster(Stored):
    name: str
    uid: str
    # Who made it, as SQS reported the sender.
    owner: str | None = None
    generation: int
    state: ClusterState
    reconciling: bool
    # As of the last drift check, `refresh_nodes` would change something.
    outdated: bool = False
    spec: Json
    outputs: Json
    resources: list[ResourceStatus]
    drift: Drift | None
    # By queue.
    verification: dict[str, Verification] = Field(default_factory=dict)
    triggers: dict[str, TriggerStatus] = Field(default_factory=dict)
    expire_time: str | None
    create_time: str
    update_time: str


class RetainedStorage(Stored):
    id: str
    kind: str
    address: str
    cluster: str
    cluster_uid: str
    provider: str
    region: str
    # On AWS.
    account: str | None = None
    retain_time: str
    # The kind of each thing, by its id, that stays for the storage's sake: its network and link.
    left_with: dict[str, str] = Field(default_factory=dict)
    # Why it was left, where the spec did not ask for that.
    reason: str | None = None
    # These three are filled in when it is read.
    mounted_by: list[str] = Field(default_factory=list)
    to_mount: str | None = None
    to_delete: str | None = None
