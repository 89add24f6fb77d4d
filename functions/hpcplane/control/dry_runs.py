"""A dry run: the changes that a request would make, by the planner that Begin uses."""

from hpcplane.control.ending import Ending
from hpcplane.control.guards import objections
from hpcplane.control.proposal import propose, subject_of
from hpcplane.control.services import Services
from hpcplane.engine.adopt import adopt
from hpcplane.engine.plan import plan, visible_changes
from hpcplane.engine.survey import observe_all
from hpcplane.model import requests
from hpcplane.model.errors import combine
from hpcplane.model.parsing import load_request
from hpcplane.model.status import ClusterState, Operation
from hpcplane.store.ledger import TableLedger


def dry_run(services: Services, operation: Operation, request: requests.Request) -> Ending:
    """Writes nothing. Raises as `propose` does."""
    cluster = subject_of(services, request)
    for earlier in map(load_request, request.assume):
        cluster = propose(services, operation, earlier, cluster).cluster
        cluster.state, cluster.unfinished = ClusterState.READY, []
        if cluster.deleting:
            cluster = None
    proposal = propose(services, operation, request, cluster)
    holdings, blueprint = proposal.holdings, proposal.blueprint
    if proposal.adopted:
        head = services.store.head(request.cluster)
        ledger = TableLedger(services.store, proposal.cluster, head, {}, services.clock)
        adopt(holdings, blueprint, proposal.adopted, ledger, operation.idempotency_key or "")
    seen = observe_all(holdings, proposal.scope & blueprint.resources.keys())
    now = services.clock()
    # An absence that cannot be believed yet is left to the record.
    believed = {
        address: observed
        for address, observed in seen.items()
        if observed or ((current := holdings.current(address)) and now >= current.settle_time)
    }
    planned = plan(holdings, blueprint, believed)
    proposal.planned = {a: step for a, step in planned.items() if a in proposal.scope}
    changes = visible_changes(proposal.planned, blueprint)
    result = {"changes": [change.model_dump(mode="json") for change in changes]}
    errors = objections(request, proposal)
    return Ending.failed(combine(errors), result) if errors else Ending.succeeded(result)
