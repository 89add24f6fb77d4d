"""AWS Batch as the engine sees it."""

from hpcplane.engine.design import Design
from hpcplane.providers.aws.batch import imported
from hpcplane.providers.aws.batch.blueprint import blueprint, services
from hpcplane.providers.aws.batch.choices import choose
from hpcplane.providers.aws.batch.compute_environment import ComputeEnvironment
from hpcplane.providers.aws.batch.discovery import discover
from hpcplane.providers.aws.batch.footprint import BatchEstimator, machine_groups
from hpcplane.providers.aws.batch.job_queue import JobQueue
from hpcplane.providers.aws.batch.jobs.runner import BatchRunner
from hpcplane.providers.aws.batch.offers import offers
from hpcplane.providers.aws.batch.scheduling_policy import SchedulingPolicy
from hpcplane.providers.aws.batch.search import search_batch
from hpcplane.providers.aws.provider import AwsProvider


class BatchProvider(AwsProvider):
    estimator = BatchEstimator()
    jobs = BatchRunner()
    choose = staticmethod(choose)
    blueprint = staticmethod(blueprint)
    offers = staticmethod(offers)
    machine_groups = staticmethod(machine_groups)
    warnings = staticmethod(imported.warnings)
    discover = staticmethod(discover)
    search = staticmethod(search_batch)

    @staticmethod
    def services(design: Design) -> list[str]:
        return services(design.spec)


PROVIDER = BatchProvider(ComputeEnvironment(), SchedulingPolicy(), JobQueue())
