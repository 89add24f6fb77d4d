"""What the sweep does when a cluster's timer falls due.

A timer asks for changes by sending a request like anyone else.
"""

import logging
from collections.abc import Callable
from contextlib import suppress

from hpcplane.control.access.shared_networks import borrowers_of
from hpcplane.control.outbox import publish_pending
from hpcplane.control.services import Services
from hpcplane.control.sweep.cleanup import clean_up, look_at_retained, send
from hpcplane.control.timers.expiry import expire_time
from hpcplane.control.timers.scheduling import back_off, reschedule, start_due_check
from hpcplane.engine.ledger import ContestedError
from hpcplane.model.base import epoch_seconds
from hpcplane.model.events import CLUSTER_EXPIRY_WARNING
from hpcplane.model.later_fields import refuse_unknown
from hpcplane.model.status import ClusterState
from hpcplane.model.times import parse_duration
from hpcplane.store.items import Timer, TimerName
from hpcplane.store.table import ConflictError

logger = logging.getLogger(__name__)

_EXPIRY_RETRY_SECONDS = 3600


def fire_timer(services: Services, timer: Timer) -> None:
    # A conflict means that an operation wrote first. The timer then stays due.
    with suppress(ConflictError):
        try:
            _TIMERS[timer.name](services, timer.model_copy(update={"failures": 0}, deep=True))
        except (ConflictError, ContestedError):
            return
        except Exception:
            logger.exception("The %s timer failed", timer.name, extra={"cluster": timer.cluster})
            back_off(services, timer)


def _expire(services: Services, timer: Timer) -> None:
    cluster, now = services.store.cluster(timer.cluster), services.clock()
    if cluster is None or cluster.uid != timer.uid or cluster.state == ClusterState.DELETING:
        return reschedule(services.store, timer, None)
    refuse_unknown(cluster.cluster, cluster.lacks("expiry"))
    expiry, expires = cluster.spec.expiry, expire_time(services.deployment, cluster)
    if expiry is None or expires is None:
        return reschedule(services.store, timer, None)
    warn_time = epoch_seconds(expires) - parse_duration(expiry.warn_before)
    if now < warn_time:  # A running operation has postponed the expiry.
        return reschedule(services.store, timer, warn_time)
    if timer.data.get("warned_of") != expires:
        timer.data["warned_of"], timer.due_time = expires, max(epoch_seconds(expires), now)
        detail = {"cluster_uid": cluster.uid, "expire_time": expires}
        transaction = services.store.transaction().put(timer)
        transaction.announce(cluster.cluster, CLUSTER_EXPIRY_WARNING, detail, now).commit()
        return publish_pending(services, cluster.cluster)
    overdue = now - epoch_seconds(expires)
    if overdue < 0:
        return reschedule(services.store, timer, now - overdue)
    # Wait until the last borrower is deleted. An expired cluster gets no new ones.
    if borrowers_of(services.store, cluster):
        return reschedule(services.store, timer, now + services.grace_seconds)
    # Send the generation, so that an extension that is already in the lane wins.
    guard = {"expected_generation": cluster.generation, "running_jobs": expiry.running_jobs}
    send(services, timer, {"action": "delete_cluster", **guard})
    # If it is refused, try again, less and less often.
    return reschedule(services.store, timer, now + min(max(overdue, _EXPIRY_RETRY_SECONDS), 86_400))


_TIMERS: dict[TimerName, Callable[[Services, Timer], None]] = {
    "tidy": clean_up,
    "retained": look_at_retained,
    "check": start_due_check,
    "expire": _expire,
}
