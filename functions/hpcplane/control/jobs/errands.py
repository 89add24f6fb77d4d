"""Errands: starting an execution for one, and holding it for the length of a turn."""

from contextlib import suppress
from typing import TypeVar

from hpcplane.control import turns
from hpcplane.control.routes import JOB, execution_name
from hpcplane.control.services import Services
from hpcplane.engine.work import CALL_LINGER_SECONDS
from hpcplane.model.base import Json
from hpcplane.store.items import ClusterItem, cluster_partition
from hpcplane.store.job_items import Errand, JobWatch, Upkeep
from hpcplane.store.store import Transaction
from hpcplane.store.table import ConflictError

_Errand = TypeVar("_Errand", bound=Errand)

# The sweep comes once a minute, so an execution stays only for waits shorter than that.
_LONGEST_STAY_SECONDS = 60
# How late an execution may be for its next turn before the sweep starts another.
_SLACK_SECONDS = 90
# A quarter of an hour of nothing but crashes. From then on it is tried at long intervals.
MOST_INTERRUPTIONS = 10
_CRASHING_PAUSE_SECONDS = 900


def wake(services: Services, errand: Errand, cause: object = None) -> None:
    """Start an execution for it, once per cause. The default cause is that it has fallen due."""
    name = execution_name(*errand.key, cause or errand.due_time)
    state = {"task": errand.task, "cluster": errand.cluster, "name": errand.name}
    key = errand.name if isinstance(errand, JobWatch) else ""
    started = services.executions.start(JOB, name, {**state, "key": key, "run": name, "step": {}})
    if not (started or cause):
        # It closed with the errand undone. A new time gives the next attempt a new name.
        errand.interruptions += 1
        errand.due_time = services.clock() + _pause_after_crashes(errand)
        with suppress(ConflictError):
            services.store.transaction().put(errand).commit()


def wake_if_due(services: Services, errand: Errand | None) -> None:
    if errand and errand.due_time is not None and errand.due_time <= services.clock():
        wake(services, errand)


def claim(
    services: Services, model: type[_Errand], event: Json, turn: turns.Turn
) -> _Errand | Json:
    """The errand, ours until this function is killed; or else what to tell the state machine."""
    errand = services.store.of_cluster(model, event["cluster"], event["name"])
    if errand is None or errand.due_time is None:
        return turns.DONE
    if event["step"].get("held") and errand.execution != event["run"]:
        return turns.DONE
    if errand.claim_until <= turn.now:
        linger = min(CALL_LINGER_SECONDS, services.grace_seconds)
        errand.interruptions += errand.claim_until > 0
        errand.claim_until = services.deadline + linger
        errand.due_time = errand.claim_until + _pause_after_crashes(errand)
        errand.execution = event["run"]
        with suppress(ConflictError):
            services.store.transaction().put(errand).commit()
            return errand
    if turn.out_of_time() or _pause_after_crashes(errand):
        return turns.DONE
    return turn.wait(min(turn.number, 10))


def _pause_after_crashes(errand: Errand) -> float:
    return _CRASHING_PAUSE_SECONDS if errand.interruptions >= MOST_INTERRUPTIONS else 0


def put_off(errand: Errand, turn: turns.Turn, seconds: float) -> Json:
    """Give up the claim and set the next turn. The caller stores the errand."""
    answer = {**turn.wait(seconds), "held": True}
    stays = max(seconds, answer["wait_seconds"]) < _LONGEST_STAY_SECONDS
    errand.due_time = turn.now + (answer["wait_seconds"] + _SLACK_SECONDS if stays else seconds)
    errand.claim_until = errand.interruptions = 0
    return answer if stays else turns.DONE


def schedule_upkeep(
    services: Services, transaction: Transaction, cluster: ClusterItem, action: str | None
) -> None:
    """With the end of an operation, so that no crash leaves a rule without its trigger."""
    store, name = services.store, cluster.cluster
    stored = store.of_cluster(Upkeep, name, cluster.uid)
    has_jobs = cluster.deleting and any(store.query(JobWatch, cluster_partition(name)))
    if stored or has_jobs or cluster.spec.triggers or cluster.spec.verify:
        upkeep = stored or Upkeep(cluster=name, name=cluster.uid)
        upkeep.asked += 1
        upkeep.retry_failed |= action == "repair_cluster"
        upkeep.due_time = services.clock()
        transaction.put(upkeep)


def start_upkeep(services: Services, cluster: str) -> None:
    for upkeep in services.store.query(Upkeep, cluster_partition(cluster)):
        if upkeep.due_time is not None and upkeep.due_time <= services.clock():
            wake(services, upkeep, f"{upkeep.asked} {upkeep.due_time}")


def wake_behind_lane(services: Services, cluster: str, place: int) -> None:
    """The lane has got to this place, which may be what some jobs are waiting for."""
    for watch in services.store.query(JobWatch, cluster_partition(cluster)):
        if watch.heeds_lane:
            wake(services, watch, f"{place} {watch.execution}")
