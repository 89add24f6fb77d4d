"""What the jobs of a Batch cluster rely on."""

import math

from hpcplane.engine.blueprint import Blueprint
from hpcplane.engine.design import Design
from hpcplane.model.offers import NodeSize, Offer, Provision
from hpcplane.providers.aws.batch.jobs.sizing import usable_mib
from hpcplane.providers.aws.batch.roles import JOB_ROLE
from hpcplane.providers.aws.batch.sizing import environment_limits
from hpcplane.providers.aws.batch.stored import BatchChoices
from hpcplane.providers.aws.nodes.provisions import folders, way_out


def offers(design: Design, blueprint: Blueprint) -> dict[str, Offer]:
    return {f"queues.{name}.job_queue": _offer(design, name) for name in design.spec.queues}


def _offer(design: Design, queue: str) -> Offer:
    chosen, provisions = design.chosen(BatchChoices).queues[queue], folders(design.spec, queue)
    provisions |= way_out(design.spec)
    if design.spec.access:
        provisions["the job role"] = Provision(path="spec.access", given_by=[JOB_ROLE])
    # Each node of a multi-node job takes a whole machine, and Batch may pass its limit by one.
    limit = max(environment_limits(design, queue))
    count = math.ceil(limit / chosen.smallest_vcpus)
    sizes = [NodeSize(vcpus=s.vcpus, memory_mib=usable_mib(s), gpus=s.gpus) for s in chosen.shapes]
    return Offer(provisions=provisions, sizes=sizes, nodes=count, vcpus=limit)
