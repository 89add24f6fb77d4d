"""Runs after an operation: syncs trigger rules, verifies queues, wakes a deleted cluster's jobs."""

import logging

from hpcplane.control import polling
from hpcplane.control.jobs.triggers import sync_rules
from hpcplane.control.jobs.verification import verify_queues
from hpcplane.control.services import Services
from hpcplane.control.timers import leases
from hpcplane.engine.faults import CloudError
from hpcplane.model.base import Json
from hpcplane.model.status import ClusterState
from hpcplane.store.items import Tombstone, cluster_partition
from hpcplane.store.job_items import AutomationItem, AutomationSync, JobWatch
from hpcplane.store.store import Store, retry_conflicts

logger = logging.getLogger(__name__)

_SLOWEST_RETRY_SECONDS = 600


def sync_automation(services: Services, event: Json) -> Json:
    """Safe to run twice and to kill at any point: it works from the stored cluster."""
    store = services.store
    turn = polling.Turn.after(event["step"], "upkeep", services.clock())
    sync = leases.claim(services, AutomationSync, event, turn)
    if not isinstance(sync, AutomationSync):
        return sync
    cluster = store.cluster_or_tombstone(sync.cluster, sync.name)
    if cluster is None:
        return _release_lease(services.store, sync, turn, None, gone=True)
    # Skip this while an operation changes the queues. Its end starts another sync.
    if cluster.state not in (ClusterState.CREATING, ClusterState.UPDATING):
        verify_queues(services, cluster, retry_failed=sync.retry_failed)
    if cluster.deleting:
        for watch in store.query(JobWatch, cluster_partition(cluster.cluster)):
            leases.wake(services, watch, f"{cluster.uid} {sync.asked}")
    try:
        sync_rules(services, cluster, put_again=sync.retry_failed)
    except CloudError as fault:
        logger.warning("The triggers' rules are tried again: %s", fault)
        return _release_lease(
            services.store, sync, turn, min(2**turn.number, _SLOWEST_RETRY_SECONDS)
        )
    return _release_lease(services.store, sync, turn, None, gone=isinstance(cluster, Tombstone))


@retry_conflicts
def _release_lease(
    store: Store,
    held: AutomationSync,
    turn: polling.Turn,
    seconds: float | None,
    *,
    gone: bool = False,
) -> Json:
    answer = polling.DONE
    sync, transaction = store.get(AutomationSync, held.key), store.transaction()
    if sync is None or sync.claim_until != held.claim_until:
        return answer
    if seconds or sync.asked != held.asked:
        answer = leases.put_off(sync, turn, seconds or 1)
        transaction.put(sync)
    elif gone:
        made = AutomationItem(cluster=sync.cluster, uid=sync.name)
        transaction.delete(sync).delete(made, overwrite=True)
    else:
        sync.due_time, sync.retry_failed = None, False
        sync.claim_until = sync.interruptions = 0
        transaction.put(sync)
    transaction.commit()
    return answer
