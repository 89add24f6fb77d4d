"""The steps between Begin and Finish: one turn of the engine on one stage."""

import logging
from functools import partial
from typing import NamedTuple

from hpcplane.control import polling
from hpcplane.control.access.authorization import is_ourselves
from hpcplane.control.clusters import blueprint_of, inventory_of, keep_pins
from hpcplane.control.operations.begin import head_of_lane
from hpcplane.control.ownership.removals import is_paused, retry_time
from hpcplane.control.ownership.retention import note_what_is_left
from hpcplane.control.services import Services
from hpcplane.control.workloads.followed import FollowedJobs
from hpcplane.engine.blueprint import Blueprint, Stage, entry_of
from hpcplane.engine.converge import converge, prune, settle_jobs
from hpcplane.engine.faults import CloudError
from hpcplane.engine.ledger import ContestedError, SupersededError
from hpcplane.engine.survey import removable_orphans, retire_orphan
from hpcplane.engine.work import Done, Failed, Outcome, Run, Wait
from hpcplane.model import requests
from hpcplane.model.base import Json
from hpcplane.model.parsing import load_request
from hpcplane.model.redaction import Redactor
from hpcplane.store.items import ClusterItem, LaneHead, OperationItem
from hpcplane.store.ledger import TableLedger

logger = logging.getLogger(__name__)

PRUNE = "prune"


class _Context(NamedTuple):
    request: requests.Request
    cluster: ClusterItem
    blueprint: Blueprint
    redactor: Redactor


# A cache by operation key, which a warm function reuses between turns.
_contexts: dict[str, _Context] = {}
_MOST_CONTEXTS = 16


def step(services: Services, event: Json) -> Json:
    """Returns done, wait or failed. Safe to run twice, even concurrently, and to kill any time."""
    try:
        return _step(services, event)
    except SupersededError:
        return polling.superseded()


def _step(services: Services, event: Json) -> Json:
    item, head = head_of_lane(services.store, event["key"])
    stage = event["stage"]
    turn = polling.Turn.after(event["step"], stage, services.clock())
    request, cluster, blueprint, _ = context = _context(services, item)
    addresses = _addresses(blueprint, item, stage, event.get("group", 0))
    # Check the jobs in the first stage, because no other stage runs in parallel with it.
    gated = stage == Stage.NETWORK and item.lesser_offers
    if stage != PRUNE and not (addresses or gated):
        return polling.DONE
    run = _run_of(services, item, head, context, turn)
    out_of_time = turn.out_of_time(_timeout_seconds(run))
    searched = turn.number > 1 and event["step"].get("searched", False)
    outcome: Outcome
    if stage != PRUNE:
        later = _staged(blueprint, item, Stage.QUEUES) if stage == Stage.CLUSTER else []
        outcome = settle_jobs(run, out_of_time=out_of_time) if gated else Done()
        if outcome == Done():
            outcome = converge(run, addresses, later=later, out_of_time=out_of_time)
    else:
        searched = searched or _retire_orphans(run, by_tag=request.removes_orphans)
        if searched or out_of_time:
            by_us = is_ourselves(item.operation.requested_by)
            chosen = partial(_is_to_be_pruned, run, request, cluster, by_us)
            outcome = prune(run, chosen, out_of_time=out_of_time)
            if not isinstance(outcome, Wait):
                note_what_is_left(services.store, run.inventory)
        else:
            outcome = Wait(2, "the search for orphaned resources")
    if isinstance(outcome, Wait):
        if out_of_time:
            return polling.failed(polling.gave_up(outcome.reason))
        if not _sibling_has_noted(run, item, addresses):
            polling.note_waiting(services.store, item, outcome.reason)
        return {**turn.wait(outcome.seconds), "searched": searched}
    return polling.failed(outcome.error) if isinstance(outcome, Failed) else polling.DONE


def _is_to_be_pruned(
    run: Run, request: requests.Request, cluster: ClusterItem, by_us: bool, address: str
) -> bool:
    if request.partial:
        return address in run.scope
    record = run.inventory.records[address]
    timed = by_us and request.only_finishes
    return not (is_paused(cluster, record) or (timed and retry_time(record) > run.clock()))


def _context(services: Services, item: OperationItem) -> _Context:
    """Cached: the request never changes, and the rest changes only with the cluster's revision."""
    store = services.store
    if (kept := _contexts.get(item.name)) and store.is_current(kept.cluster):
        return kept
    cluster = store.cluster_or_tombstone(item.cluster, item.operation.cluster_uid or "")
    if cluster is None:
        raise SupersededError
    if len(_contexts) >= _MOST_CONTEXTS:
        _contexts.clear()
    request = load_request(store.request(item.name) or {})
    blueprint = blueprint_of(services.deployment, cluster)
    _contexts[item.name] = context = _Context(request, cluster, blueprint, Redactor(cluster.spec))
    return context


def _sibling_has_noted(run: Run, item: OperationItem, addresses: list[str]) -> bool:
    """Whether `waiting_for` names an address that another step still waits for. Without this check,
    parallel steps would overwrite each other on every turn."""
    address = (item.operation.waiting_for or "").partition(" ")[0]
    record = run.inventory.records.get(address)
    resource = run.blueprint.resources.get(address)
    if not (addresses and record and resource) or address in addresses:
        return False
    ours = run.blueprint.resources[addresses[0]].stage
    if (resource.stage == Stage.QUEUES) != (ours == Stage.QUEUES):
        return False  # A head start wrote it, and no step may be polling it now.
    return record.judged_by != item.name


def _run_of(
    services: Services, item: OperationItem, head: LaneHead, context: _Context, turn: polling.Turn
) -> Run:
    request, cluster, blueprint, redactor = context
    store, now = services.store, services.clock()
    inventory, jobs = inventory_of(services, cluster), FollowedJobs(services, cluster.cluster)
    inventory.left_by_others = item.left_by_others
    keep_pins(cluster, inventory, blueprint)  # The stack may have been upgraded since Begin.
    drains = cluster.deleting and not request.may_end_jobs
    return Run(
        inventory=inventory,
        blueprint=blueprint,
        ledger=TableLedger(store, cluster, head, inventory.records, services.clock),
        operation=item.name,
        scope=frozenset({*item.wanted, *item.unwanted}),
        clock=services.clock,
        deadline=services.deadline,
        last_start_time=(now + services.deadline) / 2,
        grace_seconds=services.grace_seconds,
        redactor=redactor,
        end_jobs=request.may_end_jobs,
        delete_data=request.may_delete_data,
        workers=services.workers,
        lesser_offers=item.lesser_offers,
        limits_only=frozenset(item.limits_only),
        awaits_jobs=lambda address: drains and entry_of(address) in jobs.awaited_queues,
        has_unseen_ends=lambda address, time: jobs.have_unseen_ends(
            address, max(time, turn.started)
        ),
    )


def _staged(blueprint: Blueprint, item: OperationItem, stage: str) -> list[str]:
    return [address for address in item.wanted if blueprint.resources[address].stage == stage]


def _addresses(blueprint: Blueprint, item: OperationItem, stage: str, group: int) -> list[str]:
    staged = _staged(blueprint, item, stage)
    if stage != Stage.QUEUES:
        return staged
    return [address for address in staged if entry_of(address) in item.queue_groups[group]]


def _timeout_seconds(run: Run) -> float:
    """The longest timeout of any kind involved, because any step may wait for that kind."""
    kinds = {r.kind for address, r in run.blueprint.resources.items() if address in run.scope}
    touched = run.scope | run.limits_only
    kinds |= {i.kind for record, i in run.inventory.live() if record.address in touched}
    timeouts = (run.inventory.kinds[name].timeout_seconds for name in kinds)
    return max(timeouts, default=polling.READ_TIMEOUT_SECONDS) + run.grace_seconds


def _retire_orphans(run: Run, *, by_tag: bool) -> bool:
    """Returns False if it must be retried."""
    try:
        orphans, denials = removable_orphans(run.inventory, by_tag=by_tag)
        for denial in denials:  # A denial must not block a delete. The tidy timer retries.
            logger.warning("A search for orphaned resources was denied: %s", denial)
        return all([retire_orphan(run, orphan) for orphan in orphans])  # noqa: C419 - try every one
    except (CloudError, ContestedError):
        return False
