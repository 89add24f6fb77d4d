"""A create's simulated time against the critical path on AWS, and what a create costs."""

import random
from contextlib import ExitStack
from dataclasses import astuple, dataclass
from unittest.mock import patch

from hpcplane.sandbox.cloud.aws import efs, fsx
from hpcplane.sandbox.cloud.aws.batch import environments
from hpcplane.sandbox.cloud.aws.ec2 import gateways
from hpcplane.sandbox.cloud.aws.pcs import clusters as pcs_clusters
from hpcplane.sandbox.cloud.aws.pcs import node_groups, queues
from tests.performance import clusters
from tests.performance.metering import Usage, add_cold_starts, metered

MOST_RATIO = 1.1
BRIEF = 2


@dataclass(frozen=True)
class Durations:
    nat: float = 120
    mount_target: float = 90
    dns: float = 90
    lustre: float = 600
    environment: float = 45
    pcs_cluster: float = 720
    pcs_node_group: float = BRIEF
    pcs_queue: float = BRIEF

    def varied(self, seed):
        luck = random.Random(seed)
        return Durations(*(seconds * luck.uniform(0.7, 1.3) for seconds in astuple(self)))

    def in_force(self):
        stack = ExitStack()
        for module, name, seconds in (
            (gateways, "NAT_CREATE_SECONDS", self.nat),
            (efs, "MOUNT_TARGET_CREATE_SECONDS", self.mount_target),
            (fsx, "CREATE_SECONDS", self.lustre),
            (environments, "CREATE_SECONDS", self.environment),
            (pcs_clusters, "CREATE_SECONDS", self.pcs_cluster),
            (node_groups, "CREATE_SECONDS", self.pcs_node_group),
            (queues, "CHANGE_SECONDS", self.pcs_queue),
        ):
            stack.enter_context(patch.object(module, name, seconds))
        return stack


# The limits are written by hand from what each AWS call requires, not from our blueprints.


def foundations_limit(took):
    subnet = BRIEF + BRIEF  # After the VPC. So are the security groups and the gateway.
    way_out = subnet + took.nat + BRIEF  # The route needs the NAT gateway.
    mountable = subnet + took.mount_target + took.dns  # The file system needs no VPC.
    return max(way_out, mountable)


def batch_limit(took):
    # VPC, subnet, environment, job queue. Role, profile and template are as quick as the subnet.
    return max(foundations_limit(took), BRIEF + BRIEF + took.environment + BRIEF)


def lustre_limit(took):
    return max(batch_limit(took), BRIEF + BRIEF + took.lustre)


def slurm_limit(took):
    # The login group and the compute group can be made side by side.
    scheduler = BRIEF + BRIEF + took.pcs_cluster + took.pcs_node_group + took.pcs_queue
    return max(foundations_limit(took), scheduler)


CASES = {
    "Batch with NAT and EFS": (clusters.first_example, batch_limit, Durations()),
    "with Lustre too": (clusters.with_lustre, lustre_limit, Durations()),
    "Slurm": (clusters.on_slurm, slurm_limit, Durations()),
    "Slurm, node groups 120 s and queues 45 s": (
        clusters.on_slurm,
        slurm_limit,
        Durations(pcs_node_group=120, pcs_queue=45),
    ),
}


@dataclass(frozen=True)
class Create:
    # Until it is READY and its mount targets' names resolve, which READY does not wait for.
    seconds: float
    limit: float
    usage: Usage

    @property
    def ratio(self):
        return self.seconds / self.limit


def create(case, seed):
    spec, limit, usual = CASES[case]
    took, plane = usual.varied(seed), clusters.new_plane(seed=seed)
    start, mountable = plane.now, []

    def watch(made, proceed):
        if made.operation == "CreateMountTarget":
            mountable.append(plane.now + took.mount_target + took.dns)
        return proceed()

    plane.interceptors.append(watch)
    with took.in_force(), metered(plane) as usage:
        plane.apply("demo", spec())
    add_cold_starts(usage)
    return Create(max(plane.now, *mountable) - start, limit(took), usage)
