"""One turn of a job's reconciliation: do all that can be done now, and say when to poll again."""

import logging

from hpcplane.control import polling
from hpcplane.control.access.authorization import require_owner
from hpcplane.control.clusters import check_expectations, not_found
from hpcplane.control.jobs import verification
from hpcplane.control.jobs.stages import QueueClosedError, Scheduler, StageWork
from hpcplane.control.lanes import job_records
from hpcplane.control.lanes.completion import Completion, end_operation
from hpcplane.control.outbox import publish_pending, put_operation
from hpcplane.control.services import Services
from hpcplane.control.timers import leases
from hpcplane.control.workloads import readiness
from hpcplane.control.workloads.mounts import Promises
from hpcplane.control.workloads.validation import jobs_of
from hpcplane.engine.faults import CloudError, DeniedError, NotYetError
from hpcplane.model.base import Json, epoch_seconds
from hpcplane.model.errors import Error, RefusedError
from hpcplane.model.explain import validate
from hpcplane.model.redaction import Redactor
from hpcplane.model.requests import SubmitJob
from hpcplane.model.status import JobProgress, JobState, OperationState
from hpcplane.store.items import KEEP_SECONDS, Tombstone
from hpcplane.store.job_items import JobAlias, JobItem, JobStage, JobWatch
from hpcplane.store.store import Store, retry_conflicts
from hpcplane.store.table import ConflictError
from hpcplane.store.views import job_item

logger = logging.getLogger(__name__)

_NOT_HANDED_OVER = "Not with the scheduler yet: "

# If the scheduler sends no events, the end of a long job is noticed up to this late.
_SLOWEST_POLL_SECONDS = 300
# The longest pause between retries while the runner cannot answer.
_SLOWEST_RETRY_SECONDS = 20
# How long after a job ends we keep trying to delete its temporary resources, if that is refused.
_RELEASE_SECONDS = 86_400


def reconcile_job(services: Services, event: Json) -> Json:
    """Safe to run twice, even concurrently, and to kill at any point."""
    turn = polling.Turn.after(event["step"], "job", services.clock())
    watch = leases.claim(services, JobWatch, event, turn)
    if not isinstance(watch, JobWatch):
        return watch
    item = job_item(services.store, watch.name)
    job_id = item and item.status.job_id
    try:
        seconds = _Reconciler(services, item, watch, turn).take_turn() if item else None
    except ConflictError:
        seconds = 1
    if item and item.status.job_id != job_id:  # Poll each new stage often at first.
        turn = polling.Turn.after({}, turn.name, turn.now)
    publish_pending(services, watch.cluster)
    return _release_lease(services.store, watch, turn, seconds)


@retry_conflicts
def _release_lease(store: Store, held: JobWatch, turn: polling.Turn, seconds: float | None) -> Json:
    watch = store.get(JobWatch, held.key)
    if watch is None or watch.claim_until != held.claim_until:
        return polling.DONE
    if watch.cancellations != held.cancellations:
        seconds = 1
    if seconds is None:
        store.transaction().delete(watch).commit()
        return polling.DONE
    watch.heeds_lane, watch.unanswered_since = held.heeds_lane, held.unanswered_since
    watch.behind, watch.queue, watch.later_queues = held.behind, held.queue, held.later_queues
    answer = leases.put_off(watch, turn, seconds)
    store.transaction().put(watch).commit()
    return answer


class _Reconciler:
    def __init__(
        self, services: Services, item: JobItem, watch: JobWatch, turn: polling.Turn
    ) -> None:
        self.services, self.item, self.watch, self.turn = services, item, watch, turn
        self.store, self.status = services.store, item.status
        self._stored = item.model_copy(deep=True)
        # Retry soon: the runner is waiting for the scheduler's answer.
        self._soon = False
        # The keys of the cancel_job operations that are still open.
        self._asking: list[str] = []

    def take_turn(self) -> float | None:
        """The seconds until the next turn, or None if the job needs no more."""
        item, cancellation = self.item, self._cancellation()
        if not (item.stages or self.status.ended):
            self._accept(cancellation)
        cluster = self.store.cluster_or_tombstone(item.cluster, self.status.cluster_uid or "")
        scheduler = Scheduler(self.services, cluster, item) if cluster else None
        if scheduler and not self.status.ended:
            self._advance_stages(scheduler, cancellation)
        self._save()
        self._note_progress()
        self._answer()
        if scheduler:
            self._release(scheduler)
        return self._pause()

    def _cancellation(self) -> str | None:
        """Why the job must be cancelled, or None. A job whose operation has failed must not run."""
        item, key = self.item, self.status.idempotency_key
        operation = self.store.operation(key)
        asked = [self.store.operation(name) for name in self.watch.cancellations]
        self._asking = [each.name for each in asked if each and not each.operation.ended]
        item.cancelled_by = item.cancelled_by or next(iter(self._asking), None)
        if item.cancelled_by:
            return f"Cancelled by {item.cancelled_by}."
        if operation and operation.operation.error:
            return operation.operation.error.message
        return verification.why_given_up(self.services, self.status)

    def _accept(self, cancellation: str | None) -> None:
        """Turn the request into complete jobs, once the operations ahead of it have ended."""
        services, item, status = self.services, self.item, self.status
        if cancellation:
            return job_records.end(status, JobState.CANCELLED, cancellation, self.turn.now)
        request = validate(SubmitJob, self.store.request(status.idempotency_key))
        if ahead := readiness.operation_ahead(services.store, item, request):
            status.reason = f"Waiting for operation {ahead.name} ({ahead.operation.action})."
            return None
        try:
            cluster = self.store.cluster(item.cluster)
            check_expectations(request, cluster)
            if cluster is None:
                raise not_found(item.cluster)
            require_owner(services.deployment, status.requested_by, cluster)
            workloads = jobs_of(services.deployment, cluster, request)
        except RefusedError as refusal:
            item.error = refusal.error
            return job_records.end(status, JobState.FAILED, refusal.error.message, self.turn.now)
        status.cluster_uid, item.outputs = cluster.uid, cluster.outputs
        promises = Promises(services, cluster)
        item.stages = [
            JobStage(
                progress=JobProgress(name=each.name, queue=each.job.queue),
                job=each.job,
                mounts=promises.of(each.job.queue),
            )
            for each in workloads
        ]
        # Save before anything is created for the job, so that it can always be cleaned up.
        self._save()
        return self._start_operation(cluster.generation)

    @retry_conflicts
    def _start_operation(self, generation: int) -> None:
        item = self.store.operation(self.status.idempotency_key)
        if item and item.operation.state == OperationState.QUEUED:
            operation, transaction = item.operation, self.store.transaction()
            operation.state, operation.waiting_for = OperationState.RUNNING, None
            operation.cluster_uid, operation.generation = self.status.cluster_uid, generation
            put_operation(self.services, transaction, item)
            transaction.commit()

    def _advance_stages(self, scheduler: Scheduler, cancellation: str | None) -> None:
        for stage in self.item.stages:
            if not (stage.progress.job_id or stage.progress.ended):
                stage.mounts = scheduler.promises.to(stage)
        last_start_time = (self.turn.now + self.services.deadline) / 2
        while not (stage := job_records.current_stage(self.item)).progress.ended:
            work = StageWork(scheduler, stage, self._save, cancellation, last_start_time)
            try:
                if stage.progress.job_id is None:
                    work.hand_over()
                    return
                work.follow()
            except CloudError as fault:
                self._note_fault(stage, fault)
                return
            if not stage.progress.ended:
                return
            self._save()

    def _note_fault(self, stage: JobStage, fault: CloudError) -> None:
        self._soon = not isinstance(fault, DeniedError | QueueClosedError)
        said = Redactor(stage.job).text(str(fault))
        text = said.rstrip(".")[: job_records.REASON_LENGTH]
        if stage.progress.job_id is None:
            stage.progress.reason = f"{_NOT_HANDED_OVER}{text}."
        elif isinstance(fault, DeniedError):
            stage.progress.reason = f"The scheduler cannot be asked about it: {text}."
            for key in self._asking if not stage.cancel_sent else ():
                error = Error(reason=fault.reason, message=said)
                end_operation(self.services, key, Completion.failed(error))
                self.item.cancelled_by = None
        if not isinstance(fault, NotYetError):
            logger.warning("%s", said)

    @retry_conflicts
    def _save(self) -> None:
        """Compare-and-set. It retries because every event of the cluster changes the counter."""
        item, before, now = self.item, self._stored, self.services.clock()
        job_records.redact(item)
        job_records.sum_up(item, now)
        if item == before:
            return
        transaction = self.store.transaction().put(item)
        if (job_id := self.status.job_id) and job_id != before.status.job_id:
            about = {"cluster": item.cluster, "idempotency_key": self.status.idempotency_key}
            alias = JobAlias(job_id=job_id, expire_time=int(now) + KEEP_SECONDS, **about)
            transaction.put(alias, overwrite=True)
        if job_records.milestone(self.status) != job_records.milestone(before.status):
            job_records.announce(self.services, transaction, item)
            verification.keep_verdict(self.services.store, transaction, self.status)
        transaction.commit()
        self._stored = item.model_copy(deep=True)

    def _note_progress(self) -> None:
        """Copy the progress to the watch, because operations read only that."""
        watch, stages = self.watch, [stage.progress for stage in self.item.stages]
        going = [stage for stage in stages if not stage.ended]
        watch.queue = next((stage.queue for stage in going if stage.job_id), None)
        if self.status.ended or (stages and stages[0].job_id):
            watch.behind = None
        watch.later_queues = [s.queue or "" for s in going if not s.job_id and s is not stages[0]]

    def _answer(self) -> None:
        services, item = self.services, self.item
        job_records.answer_submission(services, item)
        operation = self.store.operation(self.status.idempotency_key)
        if operation and not operation.operation.ended and self.status.reason:
            waiting_for = self.status.reason.removeprefix("Waiting for ").rstrip(".")
            waiting_for = waiting_for.removeprefix(_NOT_HANDED_OVER)
            polling.note_waiting(services.store, operation, waiting_for)
        told = bool(item.stages) and job_records.current_stage(item).cancel_sent and not self._soon
        for key in self._asking if told or self.status.ended else ():
            job_records.answer_cancellation(services, key, item, in_time=told)

    def _release(self, scheduler: Scheduler) -> None:
        gone = isinstance(scheduler.cluster, Tombstone)
        for stage in self.item.stages:
            if stage.released or not (end_time := stage.progress.end_time):
                continue
            try:
                # A stage that was cancelled before it started has nothing to release.
                if stage.first_try_time or stage.notes:
                    scheduler.runner.release(scheduler.cloud, scheduler.submission(stage))
            except CloudError as fault:
                may_pass = isinstance(fault, NotYetError) and not gone
                if may_pass or self.turn.now - epoch_seconds(end_time) <= _RELEASE_SECONDS:
                    continue
                logger.error("Gave up removing what was made for stage %s", stage.progress.name)
            stage.released = True
        self._save()

    def _pause(self) -> float | None:
        """The seconds to wait: a fraction of the time since the last change, within limits."""
        stages, watch, now = self.item.stages, self.watch, self.turn.now
        if self.status.ended and all(stage.released for stage in stages):
            return None
        watch.heeds_lane = not stages
        watch.unanswered_since = (watch.unanswered_since or now) if self._soon else None
        if watch.heeds_lane:
            return _SLOWEST_POLL_SECONDS
        if watch.unanswered_since:
            return min(max((now - watch.unanswered_since) / 10, 1), _SLOWEST_RETRY_SECONDS)
        since = max(epoch_seconds(self.status.create_time), *(s.change_time for s in stages))
        return min(max((now - since) / 3, self.turn.number + 1), _SLOWEST_POLL_SECONDS)
