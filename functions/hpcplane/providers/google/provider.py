"""Google Cluster Director as the engine sees it. The service has no way to run jobs."""

from collections.abc import Iterable

from hpcplane.engine.blueprint import Blueprint
from hpcplane.engine.design import Design, MachineGroup
from hpcplane.engine.kind import Kind, Owner
from hpcplane.engine.provider import Deployment, Discovery, Provider
from hpcplane.model.backends.google.rules import named_default
from hpcplane.model.base import Json
from hpcplane.model.requests import ImportSource
from hpcplane.model.search import Found, Search
from hpcplane.model.spec import Spec
from hpcplane.providers.default_queue import default_queue_warning
from hpcplane.providers.google.blueprint import blueprint
from hpcplane.providers.google.choices import choose
from hpcplane.providers.google.cloud import Google
from hpcplane.providers.google.cluster import Cluster
from hpcplane.providers.google.default_partition import default_of
from hpcplane.providers.google.discovery import discover
from hpcplane.providers.google.firewall import Firewall
from hpcplane.providers.google.footprint import ClusterDirectorEstimator, machine_groups
from hpcplane.providers.google.limits import minimum_warnings
from hpcplane.providers.google.network import Network, Router, Subnet
from hpcplane.providers.google.partition import Partition
from hpcplane.providers.google.search import search as search_google
from hpcplane.providers.google.service_access import ServicePeering, ServiceRange
from hpcplane.providers.google.storage_choices import STORAGE_KINDS, keep_storage

_KINDS: list[Kind[Google]] = [
    Network(),
    Subnet(),
    Firewall(),
    Router(),
    ServiceRange(),
    ServicePeering(),
    *(kind for kind, _ in STORAGE_KINDS.values()),
    Cluster(),
    Partition(),
]


class ClusterDirectorProvider(Provider[Google]):
    estimator = ClusterDirectorEstimator()
    attaches_storage_once = True
    fixed_fields = ("network.cidr", "network.existing")

    def __init__(self) -> None:
        self.kinds = {kind.name: kind for kind in _KINDS}

    def connect(self, deployment: Deployment, spec: Spec) -> Google:
        return Google.of(deployment, spec.region or deployment.region)

    def choose(self, cloud: Google, owner: Owner, spec: Spec, before: Design | None) -> Json:
        return choose(cloud, owner, spec, before)

    def blueprint(self, design: Design) -> Blueprint:
        return blueprint(design)

    def warnings(self, design: Design, before: Design | None) -> Iterable[str]:
        if before:
            yield from minimum_warnings(before.choices["queues"], design.choices["queues"])
        default = default_of(design)
        if not default or named_default(design.spec):
            return
        # What was not noted before is no news, unless we are the ones who change it.
        moves = design.choices.get("default_moves")
        was = before and (default_of(before) or (None if moves else default))
        if default != was:
            yield default_queue_warning(default)

    def keep_storage(self, design: Design, old: str, new: str, id_: str) -> Json:
        return keep_storage(design, old, new, id_)

    def machine_groups(self, design: Design) -> Iterable[MachineGroup]:
        return machine_groups(design)

    def discover(self, cloud: Google, owner: Owner, source: ImportSource) -> Discovery | None:
        return discover(cloud, owner, source.ids)

    def search(self, cloud: Google, search: Search) -> Iterable[Found]:
        return search_google(cloud, search)


PROVIDER = ClusterDirectorProvider()
