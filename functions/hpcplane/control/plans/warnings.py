"""Warnings about valid requests whose effect the sender may not expect."""

from collections.abc import Iterator

from hpcplane.control.clusters import design_of
from hpcplane.control.lanes.completion import stopped_drains
from hpcplane.control.proposals.proposal import Proposal
from hpcplane.control.services import Services
from hpcplane.control.timers.expiry import changes_what_expiry_does, doomed_storage, expire_time
from hpcplane.engine.blueprint import entry_of
from hpcplane.model.base import epoch_seconds
from hpcplane.model.resources import holds_storage
from hpcplane.providers import load_provider
from hpcplane.store.items import RetainedItem
from hpcplane.store.store import Store


def warnings_of(services: Services, proposal: Proposal) -> list[str]:
    before, cluster = proposal.before, proposal.cluster
    if cluster.deleting:
        return []
    earlier = design_of(services.deployment, before) if before else None
    return [
        *about_empty_storage(services.store, proposal),
        *proposal.lacks.warnings,
        *stopped_drains(proposal.stranded),
        *_about_expiry(services, proposal),
        *map(" ".join, cluster.old_defaults()),
        *load_provider(cluster.backend).warnings(design_of(services.deployment, cluster), earlier),
    ]


def about_empty_storage(store: Store, proposal: Proposal) -> Iterator[str]:
    """Warn if a storage entry would start empty while its earlier data is still in the cloud."""
    yield from _about_spared_data(proposal)
    cluster, inventory = proposal.cluster, proposal.inventory
    new = [
        address
        for address, step in proposal.planned.items()
        if holds_storage(address) and step.change.action in ("create", "replace")
        if not (proposal.blueprint.resources[address].existing_id or address in proposal.adopted)
    ]
    retained = [item.storage for item in store.query(RetainedItem, "RETAINED")] if new else []
    here = (cluster.cluster, cluster.spec.region)
    for address in new:
        left = [s for s in retained if s.address == address and (s.cluster, s.region) == here]
        ids = [each.id for each in sorted(left, key=lambda each: each.retain_time)]
        ids += (
            held.id
            for record, held in (*inventory.left_behind(), *inventory.live())
            if address in (record.address, held.made_for) and held.id and held.id not in ids
            if held.was_ready and (held.retain or not held.owned)
            if not (held is record.current and proposal.planned[address].change.action == "create")
        )
        ids += filter(None, [proposal.assumed_left.get(address)])
        if ids:
            others = f" Older data is in {', '.join(ids[:-1][-5:])}." if ids[:-1] else ""
            yield (
                f"{entry_of(address)} of {cluster.cluster} starts new and empty. Its earlier data "
                f"is in {ids[-1]}: to mount that, give the entry existing_id: {ids[-1]}.{others}"
            )


def _about_spared_data(proposal: Proposal) -> Iterator[str]:
    """Warn if an entry has a new file system because its replacement was cancelled halfway."""
    for address in sorted(proposal.scope & proposal.blueprint.resources.keys()):
        record = proposal.inventory.records.get(address)
        if record and record.current and holds_storage(address):
            for old in (
                *record.retiring,
                *(record.left_behind() if address in proposal.planned else ()),
            ):
                if old.retain and old.left_because and not old.disowned:
                    yield (
                        f"{entry_of(address)} of {proposal.cluster.cluster} has a new file system. "
                        f"To mount its earlier data, give the entry existing_id: {old.id}."
                    )


def _about_expiry(services: Services, proposal: Proposal) -> Iterator[str]:
    before, cluster = proposal.before, proposal.cluster
    time = expire_time(services.deployment, cluster)
    lifted = before and before.spec.deletion_protection and not cluster.spec.deletion_protection
    if before and time and (lifted or changes_what_expiry_does(before, cluster)):
        when = (
            f"at {time}" if epoch_seconds(time) > services.clock() else "at once, as it has expired"
        )
        doomed = ", ".join(sorted(doomed_storage(cluster.spec)))
        data = f", with the data in {doomed}" if doomed else ""
        unless = ", once deletion_protection is off" if cluster.spec.deletion_protection else ""
        yield f"Cluster {cluster.cluster} will be deleted {when}{data}{unless}."
