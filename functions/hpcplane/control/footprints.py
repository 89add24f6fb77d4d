"""The footprint that a dry run reports."""

from collections.abc import Iterable

from hpcplane.control.clusters import design_of, machine_groups_of
from hpcplane.control.proposal import Proposal
from hpcplane.control.services import Services
from hpcplane.engine.meter import footprint_of
from hpcplane.model.footprint import Charge, Footprint
from hpcplane.model.status import Change
from hpcplane.providers import load_provider


def footprint_after(services: Services, proposal: Proposal, changes: Iterable[Change]) -> Footprint:
    """Of the whole cluster as the proposal leaves it, with the storage that it leaves behind."""
    cluster, holdings = proposal.cluster, proposal.holdings
    footprint = Footprint(cluster=cluster.cluster)
    if not cluster.deleting:
        footprint = footprint_of(
            load_provider(cluster.backend).meter,
            holdings.cloud,
            design_of(services, cluster),
            proposal.blueprint,
            machine_groups_of(services, cluster),
        )
    footprint.billed_when_idle += [
        Charge(address=change.address, what="retained storage, until you delete it yourself")
        for change in changes
        if change.action == "retain"
        and (kind := holdings.kinds.get(change.kind))
        and kind.holds_data
    ]
    return footprint
