"""The sweep: picks up whatever was dropped or has fallen due. It never scans the table."""

import logging
import random
from collections.abc import Callable
from functools import partial

from hpcplane.control.lanes.lane import advance, resume
from hpcplane.control.outbox import publish_pending
from hpcplane.control.ownership.migration import migrate
from hpcplane.control.services import Services
from hpcplane.control.sweep.registry import fire_timer
from hpcplane.control.timers.leases import MOST_INTERRUPTIONS, wake_if_due
from hpcplane.control.timers.scheduling import report_failing
from hpcplane.model.base import epoch_seconds, timestamp
from hpcplane.store.items import DUE, OperationItem, PendingEvent, Timer
from hpcplane.store.job_items import AutomationSync, JobWatch, LeasedTimer
from hpcplane.store.store import decode
from hpcplane.store.table import Key, Row

logger = logging.getLogger(__name__)

# Time reserved for the current task to finish.
_SPARE_SECONDS = 10


def sweep(services: Services) -> None:
    now = services.clock()
    tasks: dict[object, Callable[[], object]] = {"migration": partial(migrate, services)}
    oldest = now
    for row in services.store.table.listed(DUE, until=timestamp(now)):
        try:
            name, task = _task_for(services, row)
        except Exception:
            logger.exception("Could not read %s", row.key)
            continue
        tasks[name] = task
        if row.key[1] == OperationItem.sort and row.listing:
            oldest = min(oldest, epoch_seconds(row.listing[1]))
    services.record_metric("OldestOperationSeconds", now - oldest)
    # Shuffled, so that tasks which keep failing cannot use up every sweep's time.
    for name, task in random.Random(now).sample(list(tasks.items()), len(tasks)):
        if services.clock() > services.deadline - _SPARE_SECONDS:
            return
        try:
            task()
        except Exception:
            logger.exception("The next sweep tries %s again", name)


def resume_operation(services: Services, key: str) -> None:
    if item := services.store.operation(key):
        resume(services, item)


def _task_for(services: Services, row: Row) -> tuple[object, Callable[[], object]]:
    """The task for an index row, with a name that identical tasks share."""
    if row.key[1].startswith(Timer.sort):
        return row.key, partial(_timer, services, row.key)
    for timer in (JobWatch, AutomationSync):
        if row.key[1].startswith(timer.sort):
            return row.key, partial(_leased_timer, services, timer, row.key)
    if row.key[1].startswith(PendingEvent.sort):
        cluster = decode(PendingEvent, row).cluster
        return ("outbox", cluster), partial(publish_pending, services, cluster)
    item = decode(OperationItem, row)
    if item.place is None:
        return row.key, partial(resume_operation, services, item.name)
    return ("lane", item.cluster), partial(advance, services, item.cluster)


def _leased_timer(services: Services, model: type[LeasedTimer], key: Key) -> None:
    timer = services.store.get(model, key)
    if timer and timer.interruptions >= MOST_INTERRUPTIONS:
        report_failing(services, timer.cluster, timer.task)
    wake_if_due(services, timer)


def _timer(services: Services, key: Key) -> None:
    timer = services.store.get(Timer, key)  # The listing may lag.
    if timer and timer.due_time <= services.clock():
        fire_timer(services, timer)
