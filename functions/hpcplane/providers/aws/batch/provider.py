"""AWS Batch as the engine sees it."""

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
from hpcplane.providers.aws.batch.blueprint import blueprint
from hpcplane.providers.aws.batch.choices import choose
from hpcplane.providers.aws.batch.compute_environment import ComputeEnvironment
from hpcplane.providers.aws.batch.discovery import discover
from hpcplane.providers.aws.batch.footprint import BatchEstimator, machine_groups
from hpcplane.providers.aws.batch.job_queue import JobQueue
from hpcplane.providers.aws.batch.jobs import RUNNER
from hpcplane.providers.aws.batch.offers import offers
from hpcplane.providers.aws.batch.scheduling_policy import SchedulingPolicy
from hpcplane.providers.aws.batch.search import search_batch
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.provider import AwsProvider


class BatchProvider(AwsProvider):
    estimator = BatchEstimator()
    jobs = RUNNER

    def choose(self, cloud: Aws, owner: Owner, spec: Spec, before: Design | None) -> Json:
        return choose(cloud, owner, spec, before)

    def blueprint(self, design: Design) -> Blueprint:
        return blueprint(design)

    def offers(self, design: Design, blueprint: Blueprint) -> Mapping[str, Offer]:
        return offers(design)

    def machine_groups(self, design: Design) -> Iterable[MachineGroup]:
        return machine_groups(design)

    def discover(self, cloud: Aws, owner: Owner, source: ImportSource) -> Discovery | None:
        return discover(cloud, owner, source.ids)

    def search(self, cloud: Aws, search: Search) -> Iterable[Found]:
        return search_batch(cloud, search)


PROVIDER = BatchProvider(ComputeEnvironment(), SchedulingPolicy(), JobQueue())
