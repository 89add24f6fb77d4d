import pytest

from hpcplane.providers.aws.storage.parts import efs_source
from hpcplane.sandbox.cloud.aws.ec2 import catalog
from tests.control.scene import CPU, existing
from tests.support.plane import Plane


def test_a_region_without_zones_is_refused_by_name():
    request = {"action": "create_cluster", "cluster": "far", "spec": {"region": "cn-north-1"}}
    error = Plane().submit(request).error
    assert (error.reason, error.path) == ("INVALID_REQUEST", "spec.region")


@pytest.mark.parametrize(
    ("region", "batch", "ecr"),
    [
        ("cn-northwest-1", "cn.com.amazonaws", "cn.com.amazonaws"),
        ("eusc-de-east-1", "com.amazonaws", "eu.amazonaws"),
    ],
)
def test_a_closed_network_gets_its_endpoints_by_their_local_names(monkeypatch, region, batch, ecr):
    real = catalog.offerings

    def offerings(_, kind="availability-zone"):  # moto has no data on these.
        known = real("us-east-1", kind).items()
        return {name: [z.replace("us-east-1", region) for z in zones] for name, zones in known}

    monkeypatch.setattr(catalog, "offerings", offerings)
    monkeypatch.setattr("tests.support.plane.REGION", region)
    plane = Plane(time_scale=0, throttling=False, page_size=None)
    closed = {"region": region, "network": {"internet": "none"}, "queues": {"cpu": CPU}}
    plane.apply("far", closed | {"access": {"submit_jobs": True}})
    names = {each.data["ServiceName"] for each in existing(plane, "vpc_endpoint")}
    prefixes = {"batch": batch, "ecr.api": ecr, "ecr.dkr": ecr, "s3": "com.amazonaws"}
    assert {f"{prefix}.{region}.{service}" for service, prefix in prefixes.items()} <= names
    ids = plane.ids("far")
    subnets = [id_ for address, id_ in ids.items() if address.startswith("network.subnets.")]
    brought = {"existing": {"vpc_id": ids["network.vpc"], "subnet_ids": subnets}}
    plane.apply("guest", closed | {"network": brought}, dry_run=True)
    suffix = {"cn-northwest-1": "amazonaws.com.cn", "eusc-de-east-1": "amazonaws.eu"}[region]
    assert efs_source("fs-1", region) == f"fs-1.efs.{region}.{suffix}:"
