"""Begin: check a request against its cluster and the cloud, then store the new spec."""

from hpcplane.control import turns
from hpcplane.control.clearance import Clearance, clear, quota_shortages
from hpcplane.control.ending import Ending, end_operation
from hpcplane.control.guards import objections
from hpcplane.control.loans import LenderBusyError
from hpcplane.control.outbox import publish_pending, put_operation
from hpcplane.control.proposal import Proposal, propose, subject_of
from hpcplane.control.services import Services
from hpcplane.engine.adopt import adopt
from hpcplane.engine.blueprint import Stage, entry_of
from hpcplane.engine.faults import CloudError, DeniedError
from hpcplane.engine.ledger import ContestedError, SupersededError
from hpcplane.model import requests
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, RefusedError
from hpcplane.model.parsing import load_request
from hpcplane.model.status import OperationState
from hpcplane.store.items import LaneHead, OperationItem, Tombstone
from hpcplane.store.ledger import TableLedger
from hpcplane.store.store import retry_conflicts
from hpcplane.store.table import ConflictError

# Each Map item polls on its own, and all share one execution's history.
MOST_QUEUE_GROUPS = 4


def begin(services: Services, event: Json) -> Json:
    """The operation turns RUNNING with the new spec, so a second run finds nothing to do."""
    turn = turns.Turn.after(event["step"], "begin", services.clock())
    try:
        return _begin(services, event["key"])
    except RefusedError as refusal:
        error = refusal.error
    except DeniedError as denial:
        error = Error(reason=denial.reason, message=str(denial))
    except (CloudError, ContestedError, ConflictError) as passing:
        if not turn.out_of_time():
            if isinstance(passing, LenderBusyError) and (
                item := services.store.operation(event["key"])
            ):
                turns.note_waiting(services, item, str(passing))
            return turn.wait(2)
        error = turns.gave_up(passing)
    except SupersededError:
        return turns.superseded()
    # Ended here, with every finding, since the state that reaches Finish holds only a few.
    item = services.store.operation(event["key"])
    if item and item.operation.state == OperationState.RUNNING:  # A twin of ours got through.
        return _begin(services, event["key"])
    end_operation(services, event["key"], Ending.failed(error))
    return turns.failed(error)


def heading_lane(services: Services, key: str) -> tuple[OperationItem, LaneHead]:
    """The operation and the fence for its writes. Raises SupersededError if its turn is over."""
    item = services.store.operation(key)
    head = services.store.head(item.cluster) if item else None
    if item is None or head is None or item.operation.ended or head.place != item.place:
        raise SupersededError
    return item, head


@retry_conflicts
def _begin(services: Services, key: str) -> Json:
    item, head = heading_lane(services, key)
    if item.operation.state == OperationState.QUEUED:
        request = load_request(services.store.request(key) or {})
        proposal = propose(services, item.operation, request, subject_of(services, request))
        clearance = clear(services, request, proposal)
        errors = [*clearance.errors, *objections(services.store, request, proposal)]
        if errors := errors + quota_shortages(request, proposal):
            raise RefusedError(*errors)
        _prepare_records(services, proposal, head, key)
        _commit_in_turn(services, request, item, head, proposal, clearance)
        publish_pending(services, item.cluster)
    return {**turns.DONE, "groups": list(range(len(item.queue_groups)))}


def _prepare_records(services: Services, proposal: Proposal, head: LaneHead, key: str) -> None:
    holdings = proposal.holdings
    stored = dict(holdings.records)
    ledger = TableLedger(services.store, proposal.cluster, head, stored, services.clock)
    if proposal.adopted:
        # Nothing reads these under the new uid until the cluster itself is stored.
        holdings.records = {}
        adopt(holdings, proposal.blueprint, proposal.adopted, ledger, key)
        for address, record in holdings.records.items():
            record.revision = stored[address].revision if address in stored else None
            ledger.save(record)
    for address in proposal.amended:
        ledger.save(holdings.records[address])
    # A wish to keep data counts at once, even if the operation fails before it gets that far.
    for address, resource in proposal.blueprint.resources.items():
        current = holdings.current(address)
        if resource.retain and current and current.owned and not current.retain:
            current.retain = True
            ledger.save(holdings.records[address])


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
    item.queue_groups = _queue_groups(proposal, item.wanted)
    transaction = services.store.transaction().check(head)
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
