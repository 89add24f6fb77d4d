"""The tasks of the drift machine: everything that reads the cloud from outside the lane."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, islice

from hpcplane.control import polling
from hpcplane.control.clusters import check_expectations, not_found
from hpcplane.control.drift import checks
from hpcplane.control.drift.checks import Subject
from hpcplane.control.lanes.completion import Completion, end_operation, redacted_message
from hpcplane.control.plans.dry_run import dry_run, fitted_plan
from hpcplane.control.services import Services
from hpcplane.engine.faults import CloudError, DeniedError, NotYetError
from hpcplane.model import requests
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Reason, RefusedError
from hpcplane.model.parsing import load_request
from hpcplane.model.status import Drift
from hpcplane.store.items import FLEET, Timer, cluster_partition
from hpcplane.store.table import ConflictError

logger = logging.getLogger(__name__)

# One page of the fleet. 10,000 clusters take 400 batches, well within an execution's history.
BATCH_SIZE = 25
BATCHES_PER_PAGE = 20
# Counts networks, queues and storage entries. Each needs up to five unbatched calls.
_ENTRIES_PER_GROUP = 100
# How many times a check retries a failed read before it reports unknown.
_RETRIES = 3


def run_task(services: Services, event: Json) -> Json:
    return _TASKS[event["task"]](services, event)


def _list_fleet(services: Services, event: Json) -> Json:
    size = BATCH_SIZE * BATCHES_PER_PAGE
    rows = islice(services.store.table.listed(FLEET, event.get("cursor", "")), size)
    # Use only the index keys, so that an unreadable cluster fails only in its own batch.
    listings = [row.listing[1] for row in rows if row.listing]
    names = [listing.rpartition("#")[2] for listing in listings]
    return {
        "batches": [names[at : at + BATCH_SIZE] for at in range(0, len(names), BATCH_SIZE)],
        "cursor": listings[-1] if len(listings) == size else "",
    }


def _check_batch(services: Services, event: Json) -> Json:
    turn = polling.Turn.after(event["step"], "batch", services.clock())
    subjects, again = [], []
    for name in event["step"].get("again", event["clusters"]):
        try:
            subject = checks.subject_of(services.store, name)
        except Exception:
            logger.exception(checks.INCOMPLETE_MESSAGE, extra={"cluster": name})
            again.append(name)
            continue
        if subject and not subject.cluster.deleting and subject.cluster.spec.drift.mode != "ignore":
            subjects.append(subject)
    # A group that starts in the first third of the function's time ends before the timeout.
    last_start_time = turn.now + (services.deadline - turn.now) / 3
    left: list[str] = []
    for number, group in enumerate(_read_groups(subjects)):
        if number and services.clock() > last_start_time:
            left += [subject.cluster.cluster for subject in group]
        else:
            again += _check_together(services, group, may_retry=turn.number <= _RETRIES)
    if again and turn.number > _RETRIES:  # Nothing was stored, so only the alarm reports it.
        services.record_metric(checks.INCOMPLETE_METRIC, len(again))
        again = []
    if left or again:
        return {**turn.wait(1 if left else 5 * turn.number), "again": left + again}
    return polling.DONE


def _read_groups(subjects: list[Subject]) -> Iterator[list[Subject]]:
    """Groups of clusters in one account and Region, each readable in well under a minute."""
    for _, neighbours in groupby(subjects, lambda s: (s.cluster.account, s.cluster.spec.region)):
        group: list[Subject] = []
        entries = 0
        for subject in neighbours:
            size = 1 + len(subject.cluster.spec.queues) + len(subject.cluster.spec.storage)
            if group and entries + size > _ENTRIES_PER_GROUP:
                yield group
                group, entries = [], 0
            group.append(subject)
            entries += size
        yield group


def _check_together(services: Services, subjects: list[Subject], *, may_retry: bool) -> list[str]:
    """Returns the clusters to retry."""
    again = []
    inspections = checks.inspect_all(services, subjects)
    for subject in subjects:
        name, inspection = subject.cluster.cluster, inspections[subject.cluster.uid]
        if inspection.worth_retrying and may_retry:
            again.append(name)
            continue
        try:
            checks.record(services, subject, inspection)
        except Exception:
            logger.exception("Could not store the check", extra={"cluster": name})
            again.append(name)
    return again


def _check_now(
    services: Services, name: str, turn: polling.Turn, principals: dict[str, str] | None = None
) -> Drift:
    """Raises NotYetError if it should be tried again."""
    subject = checks.subject_of(services.store, name)
    if subject is None:
        raise NotYetError("an operation on the cluster")
    inspection = checks.inspect_all(services, [subject])[subject.cluster.uid]
    patient = turn.number <= _RETRIES or turn.now - turn.started < services.grace_seconds
    if inspection.worth_retrying and patient:
        raise NotYetError("a read that failed")
    drift = checks.record(services, subject, inspection, principals)
    if drift is None:
        raise NotYetError("an operation or another check that came between")
    return drift


def _triggered_check(services: Services, event: Json) -> Json:
    store, name = services.store, event["cluster"]
    turn = polling.Turn.after(event["step"], "trigger", services.clock())
    cluster = store.cluster(name)
    timers = list(store.query(Timer, cluster_partition(name), "check#"))
    for stale in (c for c in timers if not cluster or cluster.deleting or c.uid != cluster.uid):
        store.transaction().delete(stale, overwrite=True).commit()
    timer = next((timer for timer in timers if timer.revision), None)
    if timer is None or turn.out_of_time():
        return polling.DONE
    if timer.due_time > turn.now:
        return turn.wait(timer.due_time - turn.now)
    # An event that arrives from here on changes the timer, and so the delete below fails.
    with suppress(ConflictError, NotYetError):
        if not timer.data.get("started"):
            timer.data["started"] = True
            store.transaction().put(timer).commit()
        _check_now(services, name, turn, timer.data.get("principals"))
        store.transaction().delete(timer).commit()
        return polling.DONE
    return turn.wait(services.debounce_seconds)


def _operation(services: Services, event: Json) -> Json:
    item = services.store.operation(event["key"])
    if item is None or item.operation.ended:
        return polling.DONE
    turn = polling.Turn.after(event["step"], "operation", services.clock())
    request = load_request(services.store.request(item.name) or {})
    try:
        if isinstance(request, requests.CheckDrift):
            completion = _requested_check(services, request, turn)
        else:
            completion = dry_run(services, item.operation, request)
            result = completion.result and fitted_plan(completion.result)
            completion = replace(completion, result=result)
    except RefusedError as refusal:
        completion = Completion.failed(refusal.error)
    except DeniedError as denial:
        said = redacted_message(services.store, item.name, denial)
        completion = Completion.failed(Error(reason=denial.reason, message=said))
    except CloudError as passing:
        said = redacted_message(services.store, item.name, passing)
        final = polling.after_fault(services.store, item.cluster, turn, passing, said)
        if final is None:
            polling.note_waiting(services.store, item, said)
            return turn.retry(passing)
        completion = Completion.failed(final)
    end_operation(services, item.name, completion)
    return polling.DONE


def _requested_check(
    services: Services, request: requests.CheckDrift, turn: polling.Turn
) -> Completion:
    store, name = services.store, request.cluster
    if not store.is_busy(name):
        cluster = store.cluster(name)
        check_expectations(request, cluster)
        if cluster is None:
            raise not_found(name)
        if cluster.deleting:
            message = f"Cluster {name} is being deleted, so it has no spec to drift from."
            raise RefusedError.because(Reason.CLUSTER_DELETING, message, "cluster")
    if request.dry_run:
        return Completion.succeeded({"changes": []})
    return Completion.succeeded({"drift": _check_now(services, name, turn).model_dump(mode="json")})


_TASKS: dict[str, Callable[[Services, Json], Json]] = {
    "list": _list_fleet,
    "batch": _check_batch,
    "trigger": _triggered_check,
    "operation": _operation,
}
