"""`verify`: a small job on each new queue, which proves that a node boots and has its mounts."""

import hashlib
import shlex
from collections.abc import Iterator

from hpcplane.control.access.authorization import OURSELVES
from hpcplane.control.clusters import design_of
from hpcplane.control.intake import take_request
from hpcplane.control.services import Services
from hpcplane.control.workloads.mounts import Promises
from hpcplane.control.workloads.readiness import shortfall
from hpcplane.control.workloads.validation import runner_of
from hpcplane.engine.blueprint import entry_of
from hpcplane.model.base import Json, epoch_seconds
from hpcplane.model.jobs import Job
from hpcplane.model.parsing import load_request
from hpcplane.model.requests import digest_of
from hpcplane.model.spec import Spec
from hpcplane.model.status import JobState, JobStatus
from hpcplane.store.items import ClusterItem
from hpcplane.store.job_items import AutomationItem, QueueTrial
from hpcplane.store.store import Store, Transaction, retry_conflicts

_KEY_PREFIX = "hpcplane/verify/"
# Several times the slowest node's boot time. A job that waited for ever would block a delete.
_PATIENCE_SECONDS = 3600


def verify_queues(services: Services, cluster: ClusterItem, *, retry_failed: bool) -> None:
    """Keys are stored before they are used, so running this again submits nothing twice."""
    for queue, trial in _plan_trials(services, cluster, retry_failed).items():
        if trial.state == JobState.QUEUED and not services.store.operation(trial.job):
            job = runner_of(cluster).probe(design_of(services.deployment, cluster), queue)
            about = {"cluster": cluster.cluster, "expected_uid": cluster.uid}
            request = {"action": "submit_job", "job": job | probe_job(cluster.spec, queue), **about}
            take_request(
                services, load_request({"idempotency_key": trial.job, **request}), OURSELVES
            )


def probe_job(spec: Spec, queue: str) -> Json:
    job: Json = {"queue": queue, "command": "\n".join(["set -e", *_probe_lines(spec, queue)])}
    fair_share = spec.queues[queue].fair_share
    if fair_share and fair_share.default_share is None:
        # A queue that lists no shares accepts any, but Slurm needs one that some queue lists.
        policies = (fair_share, *(each.fair_share for each in spec.queues.values()))
        listed = (name for policy in policies if policy for name in policy.shares)
        job["share"] = next(listed, "").rstrip("*") or "verify"
    return job


def why_given_up(services: Services, status: JobStatus) -> str | None:
    """Why a verification job must be cancelled now. None if it need not be, or for other jobs."""
    if status.ended or not _is_trial(status):
        return None
    made = _automation_of(services.store, status)
    if not (made and any(trial.job == status.idempotency_key for trial in made.trials.values())):
        return "Its queue has changed or is going, or is no longer to be verified."
    waited = services.clock() - epoch_seconds(status.create_time)
    if status.state != JobState.RUNNING and waited > _PATIENCE_SECONDS:
        return "No node took the job within an hour. Look at the queue's quotas and boot logs."
    return None


def keep_verdict(store: Store, transaction: Transaction, status: JobStatus) -> None:
    if not (status.ended and _is_trial(status)):
        return
    made = _automation_of(store, status)
    for trial in made.trials.values() if made else ():
        if made and trial.job == status.idempotency_key:
            trial.state, trial.reason = status.state, status.reason
            transaction.put(made)


def _automation_of(store: Store, trial: JobStatus) -> AutomationItem | None:
    uid = trial.idempotency_key.removeprefix(_KEY_PREFIX).partition("/")[0]
    return store.of_cluster(AutomationItem, trial.cluster, uid)


def _is_trial(status: JobStatus) -> bool:
    return status.requested_by == OURSELVES and status.idempotency_key.startswith(_KEY_PREFIX)


@retry_conflicts
def _plan_trials(
    services: Services, cluster: ClusterItem, retry_failed: bool
) -> dict[str, QueueTrial]:
    store, spec = services.store, cluster.spec
    made = store.get_or(AutomationItem(cluster=cluster.cluster, uid=cluster.uid))
    wanted = spec.queues if spec.verify and not cluster.deleting else {}
    trials = {queue: trial for queue, trial in made.trials.items() if queue in wanted}
    records = store.records(cluster.cluster, cluster.uid) if wanted else {}
    unfinished, promises = set(map(entry_of, cluster.unfinished)), Promises(services, cluster)

    def is_behind(queue: str) -> bool:
        return bool(shortfall(services, cluster, records, Job(queue=queue), promises.of(queue)))

    for queue in wanted if cluster.ready_time else ():
        entry, earlier = f"queues.{queue}", trials.get(queue)
        parts = {a: r.current.id for a, r in records.items() if r.current and entry_of(a) == entry}
        digest = digest_of([parts, list(_probe_lines(spec, queue))])
        failed = earlier and earlier.state in (JobState.FAILED, JobState.CANCELLED)
        stale = earlier is None or earlier.digest != digest or (failed and retry_failed)
        if stale and entry not in unfinished and not is_behind(queue):
            unique = hashlib.sha256(f"{digest}{made.revision}".encode()).hexdigest()[:8]
            key = f"{_KEY_PREFIX}{cluster.uid}/{queue}/{unique}"
            trials[queue] = QueueTrial(job=key, digest=digest)
    if trials != made.trials:
        made.trials = trials
        store.transaction().put(made).commit()
    return trials


def _probe_lines(spec: Spec, queue: str) -> Iterator[str]:
    for _, mount in spec.mounts_of(queue):
        path = shlex.quote(mount.path)
        yield f"ls {path} >/dev/null; printf '%s can be read\\n' {path}"
        if not mount.read_only:
            # A job that is not root may have no write access to the top of a healthy file system.
            yield f'if [ "$(id -u)" = 0 ] || [ -w {path} ]; then'
            yield f'file=$(mktemp {path}/.hpcplane-verify.XXXXXX); echo ok >"$file"; rm "$file"'
            yield f"printf '%s can be written\\n' {path}; fi"
    yield "echo The node works"
