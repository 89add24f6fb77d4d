"""Begin: check a request against its cluster and the cloud, then store the new spec."""

from hpcplane.control import imports, turns
from hpcplane.control.amendments import amend_records
from hpcplane.control.clearance import Clearance, clear, quota_headroom
from hpcplane.control.clusters import blueprint_of, holdings_of
from hpcplane.control.data_guards import deletes_data, name_objects
from hpcplane.control.ending import Ending, end_operation, stopped_drains, what_the_cloud_said
from hpcplane.control.guards import objections
from hpcplane.control.jobs.followed import FollowedJobs
from hpcplane.control.loans import LenderBusyError
from hpcplane.control.migration import migrate
from hpcplane.control.outbox import publish_pending, put_operation
from hpcplane.control.proposal import Proposal, propose, subject_of
from hpcplane.control.redrives import refuse_if_overtaken
from hpcplane.control.services import Services
from hpcplane.control.warnings import about_empty_storage
from hpcplane.engine.blueprint import Stage, entry_of
from hpcplane.engine.faults import CloudError, DeniedError, NotYetError
from hpcplane.engine.ledger import ContestedError, SupersededError
from hpcplane.model import requests
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, RefusedError
from hpcplane.model.headroom import shortages
from hpcplane.model.parsing import load_request
from hpcplane.model.status import OperationState
from hpcplane.store.items import LaneHead, OperationItem, SettledDesign, Tombstone
from hpcplane.store.ledger import TableLedger
from hpcplane.store.store import retry_conflicts
from hpcplane.store.table import ConflictError

# Each Map item polls on its own, and all share one execution's history.
MOST_QUEUE_GROUPS = 4


class _TurnNotComeError(NotYetError):
    """Something that came before the request is not done yet."""


def begin(services: Services, event: Json) -> Json:
    """The operation turns RUNNING with the new spec, so a second run finds nothing to do."""
    turn = turns.Turn.after(event["step"], "begin", services.clock())
    try:
        return _begin(services, event["key"], turn)
    except RefusedError as refusal:
        error = refusal.error
    except DeniedError as denial:
        error = Error(
            reason=denial.reason, message=what_the_cloud_said(services.store, event["key"], denial)
        )
    except (CloudError, ContestedError, ConflictError) as passing:
        if not turn.out_of_time():
            if isinstance(passing, LenderBusyError | _TurnNotComeError) and (
                item := services.store.operation(event["key"])
            ):
                turns.note_waiting(services, item, str(passing))
            return turn.wait(2)
        error = turns.gave_up(what_the_cloud_said(services.store, event["key"], passing))
    except SupersededError:
        return turns.superseded()
    # Ended here, with every finding, since the state that reaches Finish holds only a few.
    item = services.store.operation(event["key"])
    if item and item.operation.state == OperationState.RUNNING:  # A twin of ours got through.
        return _begin(services, event["key"], turn)
    ended = end_operation(services, event["key"], Ending.failed(error))
    return turns.failed(ended.error) if ended.error else turns.superseded()


def heading_lane(services: Services, key: str) -> tuple[OperationItem, LaneHead]:
    """The operation and the fence for its writes. Raises SupersededError if its turn is over."""
    item = services.store.operation(key)
    head = services.store.head(item.cluster) if item else None
    if item is None or head is None or item.operation.ended or head.place != item.place:
        raise SupersededError
    return item, head


@retry_conflicts
def _begin(services: Services, key: str, turn: turns.Turn) -> Json:
    item, head = heading_lane(services, key)
    if item.operation.state != OperationState.QUEUED or _check_and_commit(
        services, item, head, turn
    ):
        _amend_records(services, item, head)
    return {**turns.DONE, "groups": list(range(len(item.queue_groups)))}


def _check_and_commit(
    services: Services, item: OperationItem, head: LaneHead, turn: turns.Turn
) -> bool:
    """Returns whether the design that it has stored amends the records."""
    request = load_request(services.store.request(item.name) or {})
    refuse_if_overtaken(services.store, item, request)
    if not isinstance(request, requests.CleanUp | requests.RepairCluster):
        jobs = FollowedJobs(services, item.cluster)
        if job := jobs.sent_before(item, turn.now - turn.started):
            raise _TurnNotComeError(f"job {job}, which was sent first, to reach the scheduler")
    proposal = propose(services, item.operation, request, subject_of(services, request))
    if deletes_data(proposal) and not migrate(services):
        raise _TurnNotComeError("the owners of all stored objects to be recorded")
    clearance = clear(services, request, proposal)
    errors = [*clearance.errors, *objections(services, request, proposal)]
    if errors := errors + shortages(quota_headroom(request, proposal)):
        raise RefusedError(*errors)
    _prepare_records(services, proposal, head, item.name)
    _commit_in_turn(services, request, item, head, proposal, clearance)
    publish_pending(services, item.cluster)
    return proposal.amends


def _prepare_records(services: Services, proposal: Proposal, head: LaneHead, key: str) -> None:
    cluster = proposal.cluster
    if proposal.before is None:
        imports.discard_abandoned(services, cluster)
    if proposal.adopted:
        holdings, blueprint = proposal.holdings, proposal.blueprint
        imports.stage(services, cluster, holdings, blueprint, proposal.adopted, head, key)
    elif proposal.overdue:
        stored = services.store.records(cluster.cluster, cluster.uid)
        ledger = TableLedger(services.store, cluster, head, stored, services.clock)
        for amendment in proposal.overdue:
            ledger.save(*amendment)


def _amend_records(services: Services, item: OperationItem, head: LaneHead) -> None:
    store = services.store
    cluster = store.cluster_or_tombstone(item.cluster, item.operation.cluster_uid or "")
    if cluster is None:
        raise SupersededError
    holdings = holdings_of(services, cluster)
    ledger = TableLedger(store, cluster, head, holdings.records, services.clock)
    for amendment in amend_records(store, cluster, holdings, blueprint_of(services, cluster)):
        ledger.save(*amendment)


def _commit_in_turn(
    services: Services,
    request: requests.Request,
    item: OperationItem,
    head: LaneHead,
    proposal: Proposal,
    clearance: Clearance,
) -> None:
    """If another of the owner's clusters comes between, count again without asking the cloud."""
    while True:
        try:
            return _commit(services, item, head, proposal, clearance)
        except ConflictError:
            counted, clearance = clearance.allowance.fence, clear(services, request, proposal)
            if clearance.errors:
                raise RefusedError(*clearance.errors) from None
            fence = clearance.allowance.fence
            if not (counted and fence) or fence.revision == counted.revision:
                raise


def _commit(
    services: Services,
    item: OperationItem,
    head: LaneHead,
    proposal: Proposal,
    clearance: Clearance,
) -> None:
    cluster, operation = proposal.cluster, item.operation
    operation.state, operation.waiting_for = OperationState.RUNNING, None
    operation.cluster_uid, operation.generation = cluster.uid, cluster.generation
    item.wanted = sorted(proposal.scope & proposal.blueprint.resources.keys())
    item.unwanted = sorted(proposal.scope - proposal.blueprint.resources.keys())
    item.limits_only = sorted(proposal.limits_only)
    item.queue_groups = _queue_groups(proposal, item.wanted)
    item.lesser_offers = {address: loss.after for address, loss in proposal.losses.items()}
    item.left_by_others = proposal.holdings.left_by_others
    item.warnings = [
        *about_empty_storage(services.store, proposal),
        *stopped_drains(proposal.given_up),
    ]
    transaction = services.store.transaction().check(head)
    name_objects(services.store, transaction, proposal)
    if proposal.adopted:
        transaction.delete(services.store.chore(cluster, "tidy"))
    before = proposal.before
    changed = before and before.ready_time and before.generation != cluster.generation
    if before and changed and not (before.unsettled or before.later_fields):
        cluster.unsettled = True
        transaction.put(SettledDesign.of(before), overwrite=True)
    if not isinstance(cluster, Tombstone):
        transaction.put(cluster)
    clearance.hold(transaction, proposal)
    put_operation(services, transaction, item)
    transaction.commit()


def _queue_groups(proposal: Proposal, wanted: list[str]) -> list[list[str]]:
    resources = [proposal.blueprint.resources[address] for address in wanted]
    of_queues = [resource for resource in resources if resource.stage == Stage.QUEUES]
    entries = sorted({entry_of(resource.address) for resource in of_queues})
    serial = any(proposal.holdings.kinds[resource.kind].one_at_a_time for resource in of_queues)
    count = min(len(entries), 1 if serial else MOST_QUEUE_GROUPS)
    return [entries[start::count] for start in range(count)]
