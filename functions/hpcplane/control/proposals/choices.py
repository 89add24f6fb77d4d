"""The choices for a cluster's next spec, made from what the cluster has."""

from functools import reduce
from typing import Any

from hpcplane.control.clusters import as_providers_see, design_of
from hpcplane.control.proposals.amendments import own_storage
from hpcplane.control.services import Services
from hpcplane.engine.blueprint import entry_of
from hpcplane.engine.design import Design
from hpcplane.engine.inventory import Inventory
from hpcplane.engine.provider import Deployment, Provider
from hpcplane.model import edits
from hpcplane.model.base import Json
from hpcplane.model.checks import check_spec
from hpcplane.model.errors import Reason, RefusedError
from hpcplane.model.patches import merge_patch
from hpcplane.model.resources import holds_storage
from hpcplane.model.spec import Spec, Storage
from hpcplane.providers import load_provider
from hpcplane.store.items import BorrowedNetwork, ClusterItem, SettledDesign
from hpcplane.store.store import Store


def choose_again(services: Services, before: ClusterItem, inventory: Inventory, spec: Spec) -> Json:
    """Raises RefusedError."""
    provider = load_provider(before.backend)
    if errors := edits.changed_fixed_fields(before.spec, spec, provider.fixed_fields):
        raise RefusedError(*errors)
    spec, design = on_its_network(spec, before.borrowed), design_of(services.deployment, before)

    def starting_from(earlier: Design) -> Json:
        earlier = _with_own_storage(
            services.store, provider, earlier, inventory, spec, before.renaming
        )
        return provider.choose(inventory.cloud, design.owner, spec, earlier)

    store = services.store
    settled = (
        store.of_cluster(SettledDesign, before.cluster, before.uid) if before.unsettled else None
    )
    if settled is None:
        return starting_from(design)
    # The stored spec was not carried out in full, so the cloud may be as it was before that.
    older = Design(design.owner, as_providers_see(settled.spec, before.borrowed), settled.choices)
    put_back = (older.spec.storage.keys() - design.spec.storage.keys()) & spec.storage.keys()
    first, second = (older, design) if put_back else (design, older)
    try:
        return starting_from(first)
    except RefusedError as refusal:
        # The other design can vouch only for what it has itself.
        denied = (e.path or "" for e in refusal.error.all() if e.reason == Reason.NOT_ALLOWED)
        sections = {section for path in denied for section in path.split(".")[1:2]}
        if spec.model_dump(include=sections) != second.spec.model_dump(include=sections):
            raise
        try:
            return starting_from(second)
        except RefusedError:
            raise refusal from None


def with_newer_images(
    deployment: Deployment, cluster: ClusterItem, inventory: Inventory, entries: list[str]
) -> ClusterItem:
    if not entries:
        return cluster
    design = design_of(deployment, cluster)
    newer = load_provider(cluster.backend).newer_images(inventory.cloud, design, {})
    patches = (newer[entry] for entry in entries if entry in newer)
    return cluster.model_copy(update={"choices": reduce(merge_patch, patches, cluster.choices)})


def renamed_entries(inventory: Inventory, spec: Spec) -> set[str]:
    """Those that the spec has dropped, while it names their file systems in others."""
    named = {storage.existing_id for storage in spec.storage.values()} - {None}
    held = (r for r, each in inventory.live() if each.id in named and holds_storage(r.address))
    return {entry_of(each.address).removeprefix("storage.") for each in held} - spec.storage.keys()


def on_its_network(spec: Spec, borrowed: BorrowedNetwork | None) -> Spec:
    """Back ends have rules for existing networks, which could not be checked until now."""
    spec = as_providers_see(spec, borrowed)
    found = check_spec(spec) if borrowed else []
    # A user may not give `internet` beside `existing`, but this one is the lender's.
    if errors := [error for error in found if error.path != "spec.network.internet"]:
        raise RefusedError(*errors)
    return spec


def _with_own_storage(
    store: Store,
    provider: Provider[Any],
    earlier: Design,
    inventory: Inventory,
    spec: Spec,
    renaming: list[str],
) -> Design:
    """An entry that names one of the cluster's own file systems goes on owning it, if it is the
    same entry, or a new one that takes the place of the old."""
    named = {
        entry_of(held.made_for).removeprefix("storage."): held.id
        for record, held in inventory.live()
        if held.made_for and held is record.current and holds_storage(record.address)
    }
    # The name that it was made for takes it back, as when a rename is undone.
    named = {
        name: named[name]
        for name in named.keys() & spec.storage.keys() - earlier.spec.storage.keys()
    }
    named = {n: i for n, i in named.items() if spec.storage[n].retain or n in renaming}
    named |= {name: each.existing_id for name, each in spec.storage.items() if each.existing_id}
    own = own_storage(store, inventory, provider.blueprint(earlier)) if named else {}
    taken = {entry_of(record.address) for record, _ in inventory.live()}
    # Its own entry comes first, if another names it too.
    for name, id_ in sorted(named.items(), key=lambda each: each[0] not in own.values()):
        old = own.pop(id_ or "", None)
        if old is None or earlier.spec.storage.get(old, Storage()).type != spec.storage[name].type:
            continue
        is_new = name not in earlier.spec.storage and f"storage.{name}" not in taken
        if old == name or (is_new and old not in spec.storage):
            choices = provider.keep_storage(earlier, old, name, id_ or "")
            storage = {name if n == old else n: each for n, each in earlier.spec.storage.items()}
            renamed = earlier.spec.model_copy(update={"storage": storage})
            earlier = Design(earlier.owner, renamed, choices)
    return earlier
