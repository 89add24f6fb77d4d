"""A queue's limits, which change even while jobs defer the rest of a change."""

from typing import Any

from hpcplane.engine.blueprint import Resource, entry_of
from hpcplane.engine.inventory import Inventory
from hpcplane.engine.kind import JobHolder, Observed, Target
from hpcplane.engine.offers import harmed_jobs, loss_at
from hpcplane.engine.survey import count_jobs
from hpcplane.engine.unseen import UnseenError, jobs_in_the_way
from hpcplane.engine.work import Run
from hpcplane.model.base import Json
from hpcplane.model.offers import Loss, Offer
from hpcplane.model.resources import Incarnation, ResourceRecord


def new_limits(run: Run, resource: Resource) -> Json:
    """The resource's limits, if they were computed for the machines that its queue has now."""
    current = run.inventory.current(resource.address)
    if not (current and current.was_ready and current.owned and current.kind == resource.kind):
        return {}
    kind, wanted = run.inventory.kinds[current.kind], resource.properties
    if any(wanted[name] != current.applied[name] for name in kind.limits_depend_on) or any(
        _regroups(run.inventory, each) for each in _of_entry(run, resource.address)
    ):
        return {}
    return kind.limits_for(current.applied, wanted)


def _of_entry(run: Run, address: str) -> list[Resource]:
    return [r for a, r in run.blueprint.resources.items() if entry_of(a) == entry_of(address)]


def _regroups(inventory: Inventory, resource: Resource) -> bool:
    """Whether the queue's limit will be split among a different number of node groups."""
    current = inventory.current(resource.address)
    offers = filter(None, (resource.offer, current.offer if current else None))
    return len({sum(size.count is not None for size in offer.sizes) for offer in offers}) > 1


def stays_for_jobs(inventory: Inventory, address: str, wanted: Json) -> bool:
    """Whether a queue's replacement must wait for its jobs. A queue with limits is not retired
    during the wait, so that its limits can still change."""
    current = inventory.current(address)
    if not (current and current.was_ready):
        return False
    kind, applied = inventory.kinds[current.kind], current.applied
    if not (kind.exclusive and kind.limits):
        return False
    blocks = kind.is_replaced(applied, wanted) and kind.collides(applied, wanted)
    return blocks and count_jobs(inventory, address, current) > 0


def waits_for_more_nodes(run: Run, changed: str) -> bool:
    """Whether a lower limit at this address would leave a waiting job unable to ever start."""
    for address, offer in run.lesser_offers.items():
        loss = loss_at(run.inventory, address, offer)
        if loss and entry_of(address) == entry_of(changed):
            in_size = Loss(before=_sizes_only(loss.before), after=_sizes_only(loss.after))
            if in_size.shrinks and harmed_jobs(run.inventory, address, in_size):
                return True
    return False


def _sizes_only(offer: Offer) -> Offer:
    return Offer(sizes=offer.sizes, nodes=offer.nodes, vcpus=offer.vcpus)


def resized_offer(run: Run, resource: Resource, held: Incarnation) -> Offer | None:
    """The offer of a queue whose change is deferred, with the limits that this operation set."""
    inventory, offer, wanted = run.inventory, held.offer, resource.offer
    limited = [r for r in _of_entry(run, resource.address) if inventory.kinds[r.kind].limits]

    def holds(part: Resource) -> bool:
        limits, current = new_limits(run, part), inventory.current(part.address)
        if not (limits and current):
            return False
        record = inventory.records[part.address]
        given = record.due_limits or current.applied
        in_use = part.address == resource.address or record.handle(current) in held.uses
        return in_use and all(given[name] == value for name, value in limits.items())

    if not (offer and wanted and all(map(holds, limited))) or not any(
        inventory.records[part.address].written_by == run.operation for part in limited
    ):
        return offer
    counted = any(size.count is not None for size in wanted.sizes)
    sizes = wanted.sizes if counted else offer.sizes
    return offer.model_copy(update={"sizes": sizes, "nodes": wanted.nodes, "vcpus": wanted.vcpus})


def limit_can_fall(inventory: Inventory, record: ResourceRecord) -> bool:
    """Whether jobs have ended that kept a queue above its limit."""
    if not (record.due_limits and (current := record.current)):
        return False
    kind, wanted = inventory.kinds[current.kind], current.applied | record.due_limits
    observed = inventory.observe(record.address, current)
    if not (observed and isinstance(kind, JobHolder)):
        return True
    target = inventory.target(record.address, current, wanted)
    if wanted == current.applied:  # The limit is applied. Only surplus machines may remain.
        surplus = kind.surplus_nodes(inventory.cloud, target, observed)
        return not surplus or is_idle(kind, inventory.cloud, target, observed)
    return bool(wanted | kind.limits_in_use(inventory.cloud, target, observed) != current.applied)


def is_idle(kind: JobHolder[Any], cloud: Any, target: Target, observed: Observed) -> bool:
    """Whether it is known to have no job."""
    try:
        return not jobs_in_the_way(kind, cloud, target, observed, ending=False)
    except UnseenError:
        return False
