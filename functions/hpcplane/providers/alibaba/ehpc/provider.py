"""E-HPC as the engine sees it."""

from collections.abc import Iterable, Mapping

from hpcplane.engine.blueprint import Blueprint
from hpcplane.engine.design import Design, MachineGroup
from hpcplane.engine.kind import Kind, Owner
from hpcplane.engine.provider import Discovery
from hpcplane.model.backends.alibaba.ehpc import settings_of
from hpcplane.model.base import Json
from hpcplane.model.offers import Offer
from hpcplane.model.requests import ImportSource
from hpcplane.model.search import Found, Search
from hpcplane.model.spec import Spec
from hpcplane.providers.alibaba import storage
from hpcplane.providers.alibaba.cloud import Alibaba
from hpcplane.providers.alibaba.ehpc.admission import secrets_of
from hpcplane.providers.alibaba.ehpc.application import Application
from hpcplane.providers.alibaba.ehpc.blueprint import blueprint
from hpcplane.providers.alibaba.ehpc.choices import choose
from hpcplane.providers.alibaba.ehpc.cluster import Cluster
from hpcplane.providers.alibaba.ehpc.discovery import discover
from hpcplane.providers.alibaba.ehpc.footprint import EhpcEstimator, machine_groups
from hpcplane.providers.alibaba.ehpc.jobs import EhpcJobs
from hpcplane.providers.alibaba.ehpc.key_pair import KeyPair
from hpcplane.providers.alibaba.ehpc.login import LoginNodes
from hpcplane.providers.alibaba.ehpc.offers import offers
from hpcplane.providers.alibaba.ehpc.queue import Queue
from hpcplane.providers.alibaba.ehpc.search import search as search_region
from hpcplane.providers.alibaba.provider import AlibabaProvider

_KINDS: list[Kind[Alibaba]] = [
    *storage.KINDS,
    KeyPair(),
    Cluster(),
    Application(),
    LoginNodes(),
    Queue(),
]


class EhpcProvider(AlibabaProvider):
    estimator = EhpcEstimator()
    jobs = EhpcJobs()

    def choose(self, cloud: Alibaba, owner: Owner, spec: Spec, before: Design | None) -> Json:
        return choose(cloud, owner, spec, before)

    def blueprint(self, design: Design) -> Blueprint:
        return blueprint(design)

    def storage_key(self, name: str) -> str:
        return f"storage.{name}"

    def offers(self, design: Design, blueprint: Blueprint) -> Mapping[str, Offer]:
        return offers(design)

    def named_secrets(self, spec: Spec) -> Mapping[str, str]:
        return secrets_of(settings_of(spec))

    def machine_groups(self, design: Design) -> Iterable[MachineGroup]:
        return machine_groups(design)

    def discover(self, cloud: Alibaba, owner: Owner, source: ImportSource) -> Discovery | None:
        return discover(cloud, owner, source.ids)

    def search(self, cloud: Alibaba, search: Search) -> Iterable[Found]:
        return search_region(cloud, search)


PROVIDER = EhpcProvider(_KINDS)
