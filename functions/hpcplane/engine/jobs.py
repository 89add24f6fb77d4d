"""A job runner: the methods by which the control plane runs jobs on one back end.

As with kinds, every method returns at once, is safe to repeat, and raises a `faults.CloudError`
when it has no answer. A method that must wait saves its state in `notes` and raises NotYetError.
The notes are stored between calls, whatever was raised.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar, Generic, Literal

from hpcplane.engine.design import Design
from hpcplane.engine.kind import CloudT
from hpcplane.model.base import Json
from hpcplane.model.errors import Error
from hpcplane.model.jobs import Job

JobPhase = Literal["PENDING", "RUNNING", "SUCCEEDED", "FAILED", "CANCELLED"]


@dataclass(frozen=True)
class Submission:
    """One job, or one stage of a pipeline, on one cluster."""

    design: Design
    # The cluster's outputs, and the id of each of its resources by address.
    outputs: Json
    resource_ids: dict[str, str]
    # Complete: the template with its overrides, and with `queue` and `command` set.
    job: Job
    # 32 hexadecimal digits unique to this submission. It goes into the job's name.
    token: str
    # A readable name, as an RFC 1034 label.
    name: str
    # The scheduler's id for it, once that is known.
    id: str | None = None
    notes: Json = field(default_factory=dict)


@dataclass(frozen=True)
class JobReport:
    """An array has ended when every index has, and has succeeded if every index did."""

    phase: JobPhase
    # Why it waits or why it failed, with the remedy where there is one.
    reason: str = ""
    exit_code: int | None = None
    # How many of an array's indexes are in each phase.
    counts: dict[JobPhase, int] = field(default_factory=dict)


class JobRunner(ABC, Generic[CloudT]):
    # True if the back end ignores a second `submit` with the same token. Otherwise, after a submit
    # with an unknown outcome, the job is searched for and never sent again.
    repeatable_submit: ClassVar[bool] = False

    def check(self, design: Design, job: Job) -> Iterable[Error]:
        """Pure: why this complete job could never run. Paths start at the job's own fields."""
        return ()

    def probe(self, design: Design, queue: str) -> Json:
        """Pure: the job fields, besides command, queue and share, of the job that `verify` runs."""
        return {}

    def prepare(self, cloud: CloudT, submission: Submission) -> None:
        """Whatever must precede `submit` and is harmless to repeat."""

    @abstractmethod
    def submit(self, cloud: CloudT, submission: Submission) -> str:
        """Submit the job with one cloud write, and return its id."""

    @abstractmethod
    def find(self, cloud: CloudT, submission: Submission) -> str | None:
        """The id of the job that carries this token, whether or not it has ended."""

    @abstractmethod
    def observe(self, cloud: CloudT, submission: Submission) -> JobReport | None:
        """None if the scheduler says that it knows no such job."""

    @abstractmethod
    def cancel(self, cloud: CloudT, submission: Submission) -> None:
        """Cancel the job, waiting or running. Succeeds if it has already ended."""

    @abstractmethod
    def logs(self, cloud: CloudT, submission: Submission, index: int | None) -> str:
        """The end of its output, or of one array index's, by reads alone."""

    def release(self, cloud: CloudT, submission: Submission) -> None:
        """Remove what `prepare` or an unfinished `submit` made, once the job has ended or was never
        accepted. It is retried for as long as it raises NotYetError and the cluster exists."""

    def share_use(self, cloud: CloudT, design: Design, outputs: Json, queue: str) -> Json | None:
        """The CPUs that each share's jobs hold now. None where the back end cannot say."""
        return None
