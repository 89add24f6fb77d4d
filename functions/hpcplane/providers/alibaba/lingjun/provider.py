"""Lingjun as the engine sees it. It has no job API, and so no job runner."""

from collections.abc import Iterable, Mapping

from hpcplane.engine.blueprint import Blueprint
from hpcplane.engine.design import Design, MachineGroup
from hpcplane.engine.kind import Kind, Owner
from hpcplane.engine.provider import Discovery
from hpcplane.model.backends.alibaba.lingjun.rules import secrets_of
from hpcplane.model.base import Json
from hpcplane.model.requests import ImportSource
from hpcplane.model.search import Found, Search
from hpcplane.model.spec import Spec
from hpcplane.providers.alibaba import tags
from hpcplane.providers.alibaba.cloud import Alibaba
from hpcplane.providers.alibaba.lingjun.blueprint import blueprint
from hpcplane.providers.alibaba.lingjun.choices import choose
from hpcplane.providers.alibaba.lingjun.cluster import Cluster
from hpcplane.providers.alibaba.lingjun.discovery import discover
from hpcplane.providers.alibaba.lingjun.experiments import ExperimentResource
from hpcplane.providers.alibaba.lingjun.footprint import LingjunEstimator, machine_groups
from hpcplane.providers.alibaba.lingjun.node_group import NodeGroup
from hpcplane.providers.alibaba.lingjun.plan_template import PlanTemplate
from hpcplane.providers.alibaba.lingjun.search import find
from hpcplane.providers.alibaba.lingjun.vpd import Vpd, VpdSubnet
from hpcplane.providers.alibaba.provider import AlibabaProvider

_KINDS: list[Kind[Alibaba]] = [
    Vpd(),
    VpdSubnet(),
    Cluster(),
    NodeGroup(),
    ExperimentResource(),
    PlanTemplate(),
]


class LingjunProvider(AlibabaProvider):
    estimator = LingjunEstimator()

    def choose(self, cloud: Alibaba, owner: Owner, spec: Spec, before: Design | None) -> Json:
        return choose(cloud, owner, spec, before)

    def blueprint(self, design: Design) -> Blueprint:
        return blueprint(design)

    def named_secrets(self, spec: Spec) -> Mapping[str, str]:
        return secrets_of(spec)

    def machine_groups(self, design: Design) -> Iterable[MachineGroup]:
        return machine_groups(design)

    def discover(self, cloud: Alibaba, owner: Owner, source: ImportSource) -> Discovery | None:
        tags.check_owner(owner)
        return discover(cloud, source.ids)

    def search(self, cloud: Alibaba, search: Search) -> Iterable[Found]:
        return find(cloud, search.what)


PROVIDER = LingjunProvider(_KINDS)
