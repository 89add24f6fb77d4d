"""Runs one stage of a job: submit it at most once, then poll it until it ends."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hpcplane.control import polling
from hpcplane.control.clusters import design_of
from hpcplane.control.lanes import job_records
from hpcplane.control.services import Services
from hpcplane.control.workloads import readiness
from hpcplane.control.workloads.mounts import Promises
from hpcplane.control.workloads.validation import refitted, require_mounts, runner_of
from hpcplane.engine.faults import CloudError, DeniedError, InDoubtError, NotYetError
from hpcplane.engine.jobs import JobRunner, Submission
from hpcplane.model.errors import Error, Reason, RefusedError
from hpcplane.model.resources import Records
from hpcplane.model.status import JobState
from hpcplane.providers import load_provider
from hpcplane.store.items import ClusterItem, Tombstone
from hpcplane.store.job_items import JobItem, JobStage


class QueueClosedError(NotYetError):
    """The queue is draining. The wait lasts until other jobs have ended."""


@dataclass
class Scheduler:
    """A job's cluster, as its runner needs it."""

    services: Services
    cluster: ClusterItem
    item: JobItem

    @cached_property
    def promises(self) -> Promises:
        return Promises(self.services, self.cluster)

    @cached_property
    def runner(self) -> JobRunner[Any]:
        return runner_of(self.cluster)

    @cached_property
    def cloud(self) -> Any:
        provider = load_provider(self.cluster.backend)
        return provider.connect(self.services.deployment, self.cluster.spec)

    @cached_property
    def records(self) -> Records:
        return self.services.store.records(self.cluster.cluster, self.cluster.uid)

    @cached_property
    def _resource_ids(self) -> dict[str, str]:
        return {a: held.id for a, r in self.records.items() if (held := r.newest) and held.id}

    def submission(self, stage: JobStage) -> Submission:
        status, name = self.item.status, stage.progress.name
        seed = f"{self.cluster.uid}\n{status.idempotency_key}\n{name}"
        return Submission(
            design=design_of(self.services.deployment, self.cluster),
            outputs=self.item.outputs if self.cluster.deleting else self.cluster.outputs,
            resource_ids=self._resource_ids,
            job=stage.job,
            token=hashlib.sha256(seed.encode()).hexdigest()[:32],
            name=name,
            id=stage.progress.job_id,
            notes=stage.notes,
        )


@dataclass
class StageWork:
    """Changes the stage in memory. A method raises CloudError when it must be retried."""

    scheduler: Scheduler
    stage: JobStage
    # Stores the job by compare-and-set.
    save: Callable[[], None]
    # Why the job must be cancelled, or None.
    cancellation: str | None
    # A call that starts later might outlive the function's claim.
    last_start_time: float

    @property
    def _services(self) -> Services:
        return self.scheduler.services

    def hand_over(self) -> None:
        """Submit the stage. After a crash, its record shows whether the scheduler may have it."""
        stage, now = self.stage, self._services.clock()
        stage.first_try_time = stage.first_try_time or now
        overdue = now - stage.first_try_time > polling.READ_TIMEOUT_SECONDS
        may_repeat = self.scheduler.runner.repeatable_submit and not stage.error
        if stage.doubt_until and (self.cancellation or overdue or not may_repeat):
            return self._search(stage.doubt_until)
        if self.cancellation:
            return self._end(JobState.CANCELLED, self.cancellation)
        if overdue:
            return self._fail(polling.gave_up(stage.progress.reason))
        try:
            return self._send()
        except RefusedError as refusal:
            return self._refused(refusal.error)
        except DeniedError as denial:
            hint = " If the queue was changed by hand, send repair_cluster."
            message = f"{denial}{hint}" if denial.reason == Reason.CLOUD_ERROR else str(denial)
            return self._refused(Error(reason=denial.reason, message=message))

    def _send(self) -> None:
        stage, scheduler, services = self.stage, self.scheduler, self._services
        runner, cloud = scheduler.runner, scheduler.cloud
        if not stage.doubt_until:
            self._require_open_queue()
        if not stage.prepared:
            stage.job = refitted(services.deployment, scheduler.cluster, stage)
            runner.prepare(cloud, scheduler.submission(stage))
            stage.prepared = True
        submission, lost_before = scheduler.submission(stage), stage.answer_lost
        if services.clock() > self.last_start_time:
            raise NotYetError("the function ran out of time")
        stage.doubt_until, stage.answer_lost = services.deadline + services.grace_seconds, True
        self.save()
        try:
            self._accepted(runner.submit(cloud, submission))
        except CloudError as fault:
            stage.answer_lost = lost_before or isinstance(fault, InDoubtError)
            # A runner with a repeatable submit raises NotYetError while a submit is in progress.
            under_way = runner.repeatable_submit and isinstance(fault, NotYetError)
            in_doubt = stage.answer_lost or under_way
            stage.doubt_until = services.clock() + services.grace_seconds if in_doubt else None
            raise

    def _require_open_queue(self) -> None:
        stage, scheduler, queue = self.stage, self.scheduler, self.stage.job.queue or ""
        cluster, under_way = scheduler.cluster, stage is not scheduler.item.stages[0]
        readiness.check_takes_jobs(cluster, queue, under_way=under_way)
        mounts = stage.mounts or {}
        if not cluster.deleting:
            require_mounts(scheduler.promises, stage, mounts)
        lacks = readiness.shortfall(self._services, cluster, scheduler.records, stage.job, mounts)
        if not lacks:
            return
        state, name = f"{queue} {lacks.state}", cluster.cluster
        if not lacks.after_drain:
            remedy = f"`hpcplane get {name}` says why. Fix that, and send the job under a new key"
            message = (
                f"Queue {state}: {'its cluster is being deleted' if cluster.deleting else remedy}."
            )
            raise RefusedError.because(Reason.RESOURCE_FAILED, message, "job.queue")
        # Only later stages wait. The first has an open operation, which must not wait for jobs.
        if under_way:
            stage.first_try_time, stage.prepared = None, False
            raise QueueClosedError(f"queue {state}, and the jobs of a drain must end first")
        message = (
            f"Queue {state}, and the jobs of a drain must end first. Use another, or send the job "
            f"under a new key when {name} is no longer reconciling."
        )
        raise RefusedError.because(Reason.JOBS_RUNNING, message, "job.queue")

    def _refused(self, error: Error) -> None:
        stage, name = self.stage, self.scheduler.cluster.cluster
        if stage.doubt_until:
            stage.error = error
            raise NotYetError("an earlier attempt, whose answer was lost")
        if at_work := readiness.operation_at_work(
            self._services.store, name, stage.job.queue or ""
        ):
            stage.first_try_time, stage.prepared = None, False
            raise NotYetError(f"operation {at_work.name}, which is changing its queue")
        self._fail(error)

    def _search(self, doubt_until: float) -> None:
        scheduler, now = self.scheduler, self._services.clock()
        try:
            job_id = scheduler.runner.find(scheduler.cloud, scheduler.submission(self.stage))
        except CloudError:
            if now < doubt_until + polling.READ_TIMEOUT_SECONDS:
                raise
            job_id = None
        if job_id:
            self._accepted(job_id)
        elif now < doubt_until:
            raise NotYetError("the search for a submission whose answer was lost")
        else:
            refusal = f" {self.stage.error.message}" if self.stage.error else ""
            message = (
                "The scheduler's answer was lost, and no such job has shown up since. It was not "
                f"sent again, in case it ran. Check, then send it under a new key.{refusal}"
            )
            self._fail(Error(reason=Reason.OUTCOME_UNKNOWN, message=message))

    def _accepted(self, job_id: str) -> None:
        stage = self.stage
        stage.progress.job_id, stage.progress.reason = job_id, None
        stage.progress.state, stage.change_time = JobState.PENDING, self._services.clock()
        stage.doubt_until = stage.error = None

    def follow(self) -> None:
        try:
            self._follow()
        except CloudError:
            if not isinstance(self.scheduler.cluster, Tombstone):
                raise
        if isinstance(self.scheduler.cluster, Tombstone) and not self.stage.progress.ended:
            self._end(JobState.CANCELLED, "Its cluster was deleted before it was seen to end.")

    def _follow(self) -> None:
        stage, scheduler, now = self.stage, self.scheduler, self._services.clock()
        if self.cancellation and not stage.cancel_sent:
            scheduler.runner.cancel(scheduler.cloud, scheduler.submission(stage))
            stage.cancel_sent, stage.change_time = True, now
        report = scheduler.runner.observe(scheduler.cloud, scheduler.submission(stage))
        if report is None:
            stage.missing_since = stage.missing_since or now
            if now - stage.missing_since >= self._services.grace_seconds:
                state = JobState.CANCELLED if stage.cancel_sent else JobState.FAILED
                self._end(state, "The scheduler no longer knows the job, so its result is unknown.")
            return
        progress, state = stage.progress, JobState(report.phase)
        if state != progress.state:
            stage.change_time = now
        stage.missing_since = None
        progress.state, progress.reason = state, report.reason[: job_records.REASON_LENGTH] or None
        progress.exit_code = report.exit_code
        progress.counts = {phase: count for phase, count in report.counts.items() if count}
        if progress.ended:
            ours = state == JobState.CANCELLED and self.cancellation
            self._end(state, ours or report.reason)

    def _fail(self, error: Error) -> None:
        self.stage.error = error
        self._end(JobState.FAILED, error.message)

    def _end(self, state: JobState, reason: str | None) -> None:
        job_records.end(self.stage.progress, state, reason, self._services.clock())
