"""Turns a stored cluster into the engine's design, blueprint and inventory."""

from typing import Any

from hpcplane.control.services import Services
from hpcplane.engine.blueprint import UNKNOWN, Blueprint, references, resolve
from hpcplane.engine.design import Design, MachineGroup
from hpcplane.engine.inventory import Inventory
from hpcplane.engine.kind import Owner
from hpcplane.engine.pins import repin
from hpcplane.engine.prerequisites import Prerequisite
from hpcplane.engine.provider import Deployment
from hpcplane.model import requests
from hpcplane.model.base import Json
from hpcplane.model.errors import Reason, RefusedError
from hpcplane.model.resources import ResourceRecord
from hpcplane.model.spec import Spec
from hpcplane.model.status import ClusterState
from hpcplane.providers import load_provider
from hpcplane.store.items import BorrowedNetwork, ClusterItem, SettledDesign
from hpcplane.store.ledger import Amendment
from hpcplane.store.store import Store


def design_of(deployment: Deployment, cluster: ClusterItem) -> Design:
    owner = Owner(deployment.name, cluster.cluster, cluster.uid)
    return Design(owner, as_providers_see(cluster.spec, cluster.borrowed), cluster.choices)


def as_providers_see(spec: Spec, borrowed: BorrowedNetwork | None) -> Spec:
    """A provider sees a borrowed network as an existing one, with the lender's internet access."""
    if borrowed is None:
        return spec
    lent = {"existing": borrowed.existing, "internet": borrowed.internet, "from_cluster": None}
    return spec.model_copy(update={"network": spec.network.model_copy(update=lent)})


def machine_groups_of(deployment: Deployment, cluster: ClusterItem | None) -> list[MachineGroup]:
    if cluster is None:
        return []
    return list(load_provider(cluster.backend).machine_groups(design_of(deployment, cluster)))


def blueprint_of(deployment: Deployment, cluster: ClusterItem | None) -> Blueprint:
    if cluster is None or cluster.deleting:
        return Blueprint()
    provider, design = load_provider(cluster.backend), design_of(deployment, cluster)
    blueprint = provider.blueprint(design)
    blueprint = blueprint.with_offers(provider.offers(design, blueprint))
    return blueprint.with_refreshes(cluster.refreshed)


def as_last_settled(store: Store, cluster: ClusterItem | None) -> ClusterItem | None:
    """With the spec that it had before a change that has not finished, if there is one."""
    if cluster is None or not cluster.unsettled:
        return None
    settled = store.of_cluster(SettledDesign, cluster.cluster, cluster.uid)
    if settled is None or settled.later_fields:
        return None
    fields = ("spec", "choices", "generation")
    return cluster.model_copy(update={name: getattr(settled, name) for name in fields})


def prerequisites_of(
    deployment: Deployment, cluster: ClusterItem | None, blueprint: Blueprint
) -> list[Prerequisite]:
    if cluster is None or not blueprint.resources:
        return []
    design = design_of(deployment, cluster)
    return list(load_provider(cluster.backend).prerequisites(design, blueprint))


def keep_pins(cluster: ClusterItem, inventory: Inventory, blueprint: Blueprint) -> list[Amendment]:
    """Pin the boot programs of each record that matches the stored design."""
    busy = cluster.state in (ClusterState.CREATING, ClusterState.UPDATING)

    def is_applied(record: ResourceRecord) -> bool:
        if record.address in cluster.rerendering:
            return False
        # Release 0.1.0 stored no digest, and did not list what its unfinished requests change.
        doubtful = busy or record.deferred or record.address in cluster.unfinished
        return not doubtful or bool(record.current and record.current.rendered)

    return [(record,) for record in repin(inventory, blueprint, is_applied)]


def inventory_of(services: Services, cluster: ClusterItem, cloud: Any = None) -> Inventory:
    provider = load_provider(cluster.backend)
    return Inventory(
        owner=design_of(services.deployment, cluster).owner,
        kinds=provider.kinds,
        cloud=cloud or provider.connect(services.deployment, cluster.spec),
        records=services.store.records(cluster.cluster, cluster.uid),
        ignore=cluster.spec.drift.ignore,
    )


def outputs_of(inventory: Inventory, outputs: Json, *, nested: bool = False) -> Json:
    """The outputs, without those that refer to a resource that is not ready.

    An empty top-level section such as `queues` is kept. An empty entry inside it is dropped.
    """
    known: Json = {}
    for name, value in outputs.items():
        if all(inventory.look_up(ref) is not UNKNOWN for ref in references(value)):
            known[name] = resolve(value, inventory.look_up)
        elif isinstance(value, dict):
            part = outputs_of(inventory, value, nested=True)
            if part or not nested:
                known[name] = part
    return known


def not_found(cluster: str) -> RefusedError:
    message = f"There is no cluster {cluster}. Check the name, or create it first."
    return RefusedError.because(Reason.NOT_FOUND, message, "cluster")


def check_expectations(request: requests.Request, cluster: ClusterItem | None) -> None:
    uid, generation = (cluster.uid, cluster.generation) if cluster else (None, 0)
    remedy = "Read the cluster again, and resend or `retry --force` if the change still fits."
    if request.expected_uid not in (None, uid):
        message = f"Its uid is {uid or 'none'}, not {request.expected_uid}. {remedy}"
        raise RefusedError.because(Reason.UID_MISMATCH, message, "expected_uid")
    if request.expected_generation not in (None, generation):
        message = f"Its generation is {generation}, which is not the one expected. {remedy}"
        raise RefusedError.because(Reason.GENERATION_MISMATCH, message, "expected_generation")
