"""Sets a cluster's timers, and backs off those that fail. Uses no provider."""

import logging
from collections.abc import Iterable
from contextlib import suppress

from hpcplane.control.services import Services, execution_name
from hpcplane.model.requests import Machine
from hpcplane.model.resources import ResourceRecord
from hpcplane.store.items import ClusterItem, Timer
from hpcplane.store.store import Store, Transaction
from hpcplane.store.table import ConflictError

logger = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 60
_LONGEST_PAUSE_SECONDS = 3600
# Fewer failures in a row count as a transient fault.
_FAILURES_BEFORE_ALARM = 3


def reschedule(store: Store, timer: Timer, due_time: float | None) -> None:
    transaction = store.transaction()
    timer.due_time = due_time or 0
    (transaction.delete(timer) if due_time is None else transaction.put(timer)).commit()


def back_off(services: Services, timer: Timer) -> None:
    """Retry the timer after twice the previous pause."""
    timer.failures += 1
    if timer.failures >= _FAILURES_BEFORE_ALARM:
        report_failing(services, timer.cluster, timer.name)
    pause = min(_FIRST_PAUSE_SECONDS * 2 ** min(timer.failures - 1, 10), _LONGEST_PAUSE_SECONDS)
    reschedule(services.store, timer, services.clock() + pause)


def report_failing(services: Services, cluster: str, timer: str) -> None:
    services.record_metric("TimersFailing", 1)
    logger.error("A timer keeps failing", extra={"cluster": cluster, "timer": timer})


def watch_retained(
    services: Services,
    transaction: Transaction,
    cluster: ClusterItem,
    records: Iterable[ResourceRecord],
) -> None:
    """Make the sweep watch the cluster's retained objects for as long as any exists."""
    if any(any(record.left_behind()) for record in records):
        timer, now = services.store.timer(cluster, "retained"), services.clock()
        timer.due_time, timer.data = now + services.grace_seconds, {"since": now}
        transaction.put(timer)


def start_due_check(services: Services, timer: Timer) -> None:
    """Start the execution that carries out a check timer, unless it is running."""
    if timer.revision is None:
        return
    state = {"task": "trigger", "key": "", "cluster": timer.cluster, "step": {}}
    name = execution_name(timer.uid, timer.due_time)
    if not services.executions.start(Machine.DRIFT, name, state):
        # The execution ended without finishing the check. A new due time gives a new name.
        timer.due_time = services.clock()
        with suppress(ConflictError):
            services.store.transaction().put(timer).commit()
