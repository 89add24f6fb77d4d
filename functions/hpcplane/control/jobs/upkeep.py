"""What follows an operation: triggers' rules, verification, and a deleted cluster's jobs."""

import logging

from hpcplane.control import turns
from hpcplane.control.jobs import errands
from hpcplane.control.jobs.rules import keep_rules
from hpcplane.control.jobs.verification import verify_queues
from hpcplane.control.services import Services
from hpcplane.engine.faults import CloudError
from hpcplane.model.base import Json
from hpcplane.model.status import ClusterState
from hpcplane.store.items import Tombstone, cluster_partition
from hpcplane.store.job_items import AutomationItem, JobWatch, Upkeep
from hpcplane.store.store import retry_conflicts

logger = logging.getLogger(__name__)

_SLOWEST_RETRY_SECONDS = 600


def keep_up(services: Services, event: Json) -> Json:
    """Safe to run twice and to kill at any point: it works from the stored cluster."""
    store = services.store
    turn = turns.Turn.after(event["step"], "upkeep", services.clock())
    upkeep = errands.claim(services, Upkeep, event, turn)
    if not isinstance(upkeep, Upkeep):
        return upkeep
    cluster = store.cluster_or_tombstone(upkeep.cluster, upkeep.name)
    if cluster is None:
        return _let_go(services, upkeep, turn, None, gone=True)
    # Otherwise an operation is at work on the queues, and its end brings us back.
    if cluster.state not in (ClusterState.CREATING, ClusterState.UPDATING):
        verify_queues(services, cluster, retry_failed=upkeep.retry_failed)
    if cluster.deleting:
        for watch in store.query(JobWatch, cluster_partition(cluster.cluster)):
            errands.wake(services, watch, f"{cluster.uid} {upkeep.asked}")
    try:
        keep_rules(services, cluster, put_again=upkeep.retry_failed)
    except CloudError as fault:
        logger.warning("The triggers' rules are tried again: %s", fault)
        return _let_go(services, upkeep, turn, min(2**turn.number, _SLOWEST_RETRY_SECONDS))
    return _let_go(services, upkeep, turn, None, gone=isinstance(cluster, Tombstone))


@retry_conflicts
def _let_go(
    services: Services, held: Upkeep, turn: turns.Turn, seconds: float | None, *, gone: bool = False
) -> Json:
    store, answer = services.store, turns.DONE
    upkeep, transaction = store.get(Upkeep, held.key), store.transaction()
    if upkeep is None or upkeep.claim_until != held.claim_until:
        return answer
    if seconds or upkeep.asked != held.asked:
        answer = errands.put_off(upkeep, turn, seconds or 1)
        transaction.put(upkeep)
    elif gone:
        made = AutomationItem(cluster=upkeep.cluster, uid=upkeep.name)
        transaction.delete(upkeep).delete(made, overwrite=True)
    else:
        upkeep.due_time, upkeep.retry_failed = None, False
        upkeep.claim_until = upkeep.interruptions = 0
        transaction.put(upkeep)
    transaction.commit()
    return answer
