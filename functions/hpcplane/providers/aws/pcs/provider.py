"""Slurm on AWS PCS as the engine sees it."""

from collections.abc import Iterable, Mapping

from hpcplane.engine.blueprint import Blueprint
from hpcplane.engine.design import Design, MachineGroup
from hpcplane.engine.kind import Owner
from hpcplane.engine.provider import Discovery
from hpcplane.model.base import Json
from hpcplane.model.offers import Offer
from hpcplane.model.requests import ImportSource
from hpcplane.model.search import Found, Search
from hpcplane.model.spec import Spec
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.pcs import slurm
from hpcplane.providers.aws.pcs.blueprint import blueprint
from hpcplane.providers.aws.pcs.choices import choose
from hpcplane.providers.aws.pcs.cluster import Cluster
from hpcplane.providers.aws.pcs.discovery import discover, find_clusters
from hpcplane.providers.aws.pcs.footprint import PcsEstimator, machine_groups
from hpcplane.providers.aws.pcs.node_group import LoginGroup, NodeGroup
from hpcplane.providers.aws.pcs.offers import offers
from hpcplane.providers.aws.pcs.queue import Queue
from hpcplane.providers.aws.pcs.stored import PcsChoices
from hpcplane.providers.aws.provider import AwsProvider
from hpcplane.providers.aws.tags import tag_map
from hpcplane.providers.default_queue import default_queue_warning


class PcsProvider(AwsProvider):
    estimator = PcsEstimator()
    jobs = slurm.RUNNER

    def choose(self, cloud: Aws, owner: Owner, spec: Spec, before: Design | None) -> Json:
        return choose(cloud, owner, spec, before)

    def blueprint(self, design: Design) -> Blueprint:
        return blueprint(design)

    def offers(self, design: Design, blueprint: Blueprint) -> Mapping[str, Offer]:
        return offers(design)

    def warnings(self, design: Design, before: Design | None) -> Iterable[str]:
        default = design.chosen(PcsChoices).default_queue
        was = before.chosen(PcsChoices).default_queue if before else None
        if default and default not in (was, design.spec.scheduler.default_queue):
            yield default_queue_warning(default)

    def named_secrets(self, spec: Spec) -> Mapping[str, str]:
        name = spec.directory and spec.directory.password_secret
        return {"spec.directory.password_secret": name} if name else {}

    def secret_tags(self, cloud: Aws, name: str) -> Mapping[str, str]:
        absent = ["ResourceNotFoundException"]
        secret = cloud.call("secretsmanager", "describe_secret", ignore=absent, SecretId=name)
        return tag_map(secret.get("Tags"))

    def machine_groups(self, design: Design) -> Iterable[MachineGroup]:
        return machine_groups(design)

    def discover(self, cloud: Aws, owner: Owner, source: ImportSource) -> Discovery | None:
        return discover(cloud, owner, source.ids)

    def search(self, cloud: Aws, search: Search) -> Iterable[Found]:
        """Batch's search lists the networks and machine types, which the two share."""
        return find_clusters(cloud) if search.what == "clusters" else ()


PROVIDER = PcsProvider(Cluster(), LoginGroup(), NodeGroup(), Queue(), slurm.Accounts())
