"""The clusters that are measured, and a cloud with real page sizes to put them on."""

import json
from pathlib import Path

from hpcplane.sandbox.cloud.faults import Faults
from tests.support.plane import GRACE_SECONDS, Plane

EXAMPLE = Path(__file__).parents[2] / "events" / "create-cluster.json"
REGIONS = (
    *("us-east-1", "us-east-2", "us-west-1", "us-west-2", "ca-central-1", "sa-east-1"),
    *("eu-west-1", "eu-west-2", "eu-west-3", "eu-central-1", "eu-north-1", "eu-south-1"),
    *("ap-south-1", "ap-northeast-1", "ap-northeast-2", "ap-northeast-3", "ap-southeast-1"),
    *("ap-southeast-2", "ap-east-1", "af-south-1"),
)
# Those that AWS raises on request. Batch's 50 environments and 50 queues a Region are fixed.
RAISED_QUOTAS = dict.fromkeys(
    ("vpcs", "internet_gateways", "addresses", "nat_gateways_per_zone", "gateway_endpoints"), 50
)


def new_plane(faults=None, **options):
    plane = Plane(**options)
    plane.cloud.set_faults(faults or Faults())
    return plane


def first_example(queues=1):
    """Batch with a NAT gateway, and EFS in two zones."""
    spec = json.loads(EXAMPLE.read_text())["spec"]
    spec["queues"] |= {f"cpu{n}": spec["queues"]["cpu"] for n in range(1, queues)}
    return spec


def with_lustre():
    spec = first_example()
    spec["storage"]["scratch"] = {"type": "lustre", "mounts": [{"path": "/scratch"}]}
    return spec


def on_slurm(queues=1):
    spec = first_example(queues) | {"scheduler": {"type": "slurm"}}
    spec["queues"] = {name: {"instance_types": ["c5.4xlarge"]} for name in spec["queues"]}
    return spec


def in_region(region):
    return first_example() | {"region": region, "network": {}}


def settled(spec):
    """A plane with the cluster `demo`, old enough for every read of it to be believed."""
    plane = new_plane()
    plane.apply("demo", spec)
    plane.pass_time(2 * GRACE_SECONDS)
    return plane
