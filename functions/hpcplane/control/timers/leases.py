"""Leased timers: starting an execution for one, and holding its lease for one turn."""

from contextlib import suppress
from typing import TypeVar

from hpcplane.control import polling
from hpcplane.control.services import Services, execution_name
from hpcplane.engine.work import CALL_LINGER_SECONDS
from hpcplane.model.base import Json
from hpcplane.model.requests import Machine
from hpcplane.store.items import ClusterItem, cluster_partition
from hpcplane.store.job_items import AutomationSync, JobWatch, LeasedTimer
from hpcplane.store.store import Transaction
from hpcplane.store.table import ConflictError

_Leased = TypeVar("_Leased", bound=LeasedTimer)

# The sweep runs once a minute, so an execution handles only shorter waits itself.
_LONGEST_STAY_SECONDS = 60
# How late an execution may be for its next turn before the sweep starts another.
_SLACK_SECONDS = 90
# About 15 minutes of continuous crashes. After that, the timer is retried at long intervals.
MOST_INTERRUPTIONS = 10
_CRASHING_PAUSE_SECONDS = 900


def wake(services: Services, timer: LeasedTimer, cause: object = None) -> None:
    """Start an execution for the timer, once per cause. The default cause is its due time."""
    name = execution_name(*timer.key, cause or timer.due_time)
    key = timer.name if isinstance(timer, JobWatch) else ""
    state = {"task": timer.task, "cluster": timer.cluster, "name": timer.name, "key": key}
    started = services.executions.start(Machine.JOB, name, {**state, "run": name, "step": {}})
    if not (started or cause):
        # The execution ended without finishing the work. A new due time gives a new name.
        timer.interruptions += 1
        timer.due_time = services.clock() + _pause_after_crashes(timer)
        with suppress(ConflictError):
            services.store.transaction().put(timer).commit()


def wake_if_due(services: Services, timer: LeasedTimer | None) -> None:
    if timer and timer.due_time is not None and timer.due_time <= services.clock():
        wake(services, timer)


def claim(
    services: Services, model: type[_Leased], event: Json, turn: polling.Turn
) -> _Leased | Json:
    """The timer, leased until this function's deadline; or else the state machine's answer."""
    timer = services.store.of_cluster(model, event["cluster"], event["name"])
    if timer is None or timer.due_time is None:
        return polling.DONE
    if event["step"].get("held") and timer.execution != event["run"]:
        return polling.DONE
    if timer.claim_until <= turn.now:
        linger = min(CALL_LINGER_SECONDS, services.grace_seconds)
        if timer.claim_until > 0:  # The last holder crashed before it released the lease.
            timer.interruptions += 1
        timer.claim_until = services.deadline + linger
        timer.due_time = timer.claim_until + _pause_after_crashes(timer)
        timer.execution = event["run"]
        with suppress(ConflictError):
            services.store.transaction().put(timer).commit()
            return timer
    if turn.out_of_time() or _pause_after_crashes(timer):
        return polling.DONE
    return turn.wait(min(turn.number, 10))


def _pause_after_crashes(timer: LeasedTimer) -> float:
    return _CRASHING_PAUSE_SECONDS if timer.interruptions >= MOST_INTERRUPTIONS else 0


def put_off(timer: LeasedTimer, turn: polling.Turn, seconds: float) -> Json:
    """Release the lease and set the next turn. The caller stores the timer."""
    answer = {**turn.wait(seconds), "held": True}
    stays = max(seconds, answer["wait_seconds"]) < _LONGEST_STAY_SECONDS
    timer.due_time = turn.now + (answer["wait_seconds"] + _SLACK_SECONDS if stays else seconds)
    timer.claim_until = timer.interruptions = 0
    return answer if stays else polling.DONE


def schedule_automation_sync(
    services: Services, transaction: Transaction, cluster: ClusterItem, action: str | None
) -> None:
    """Part of the transaction that ends an operation, so that a crash cannot leave a stale rule."""
    store, name = services.store, cluster.cluster
    stored = store.of_cluster(AutomationSync, name, cluster.uid)
    has_jobs = cluster.deleting and any(store.query(JobWatch, cluster_partition(name)))
    if stored or has_jobs or cluster.spec.triggers or cluster.spec.verify:
        sync = stored or AutomationSync(cluster=name, name=cluster.uid)
        sync.asked += 1
        sync.retry_failed |= action == "repair_cluster"
        sync.due_time = services.clock()
        transaction.put(sync)


def start_automation_sync(services: Services, cluster: str) -> None:
    for sync in services.store.query(AutomationSync, cluster_partition(cluster)):
        if sync.due_time is not None and sync.due_time <= services.clock():
            wake(services, sync, f"{sync.asked} {sync.due_time}")


def wake_behind_lane(services: Services, cluster: str, place: int) -> None:
    """Wake the jobs that may be waiting for the lane to reach this place."""
    for watch in services.store.query(JobWatch, cluster_partition(cluster)):
        if watch.heeds_lane:
            wake(services, watch, f"{place} {watch.execution}")
