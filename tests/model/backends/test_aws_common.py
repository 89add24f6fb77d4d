import pytest

from hpcplane.model.backends.aws import common
from hpcplane.model.spec import Spec

CLOSED = {"internet": "none"}
EXISTING = {"existing_id": "fs-0123abcd"}


def paths(fields):
    return [error.path for error in common.check(Spec.model_validate(fields))]


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"network": {"cidr": "10.0.0.0/15"}}, "network.cidr"),
        ({"network": {"cidr": "10.0.0.0/25"}}, "network.cidr"),
        ({"network": {"cidr": "172.17.4.0/22"}}, "network.cidr"),
        ({"region": "eu-west-1", "network": {"zones": ["us-east-1a"]}}, "network.zones.0"),
        ({"network": {"zones": ["use1-az1"]}}, "network.zones.0"),
        (
            {"network": {"existing": {"vpc_id": "vpc-0123abcd", "subnet_ids": ["sg-0123abcd"]}}},
            "network.existing.subnet_ids.0",
        ),
        ({"labels": {"AWS:x": ""}}, "labels.AWS:x"),
        ({"labels": {"a": "x" * 257}}, "labels.a"),
        ({"labels": {"a": "R&D"}}, "labels.a"),
        ({"labels": {"team": "", "Team": ""}}, "labels.Team"),
        ({"storage": {"s": {"size_gib": 1}}}, "storage.s.size_gib"),
        ({"storage": {"s": {"type": "bucket"}}}, "storage.s.type"),
        ({"storage": {"s": {"type": "lustre", "size_gib": 3600}}}, "storage.s.size_gib"),
        ({"storage": {"s": {"type": "lustre", "size_gib": 0}}}, "storage.s.size_gib"),
        ({"storage": {"s": {"type": "lustre", "s3_link": "bucket"}}}, "storage.s.s3_link"),
        ({"storage": {"s": {"s3_link": "s3://bucket"}}}, "storage.s.s3_link"),
        ({"storage": {"s": {"server": "nas", "retain": False}}}, "storage.s.retain"),
        ({"network": CLOSED, "storage": {"s": {"server": "nas"}}}, "storage.s.server"),
        ({"post_install": [{"url": "http://example.com/a"}]}, "post_install.0.url"),
        ({"post_install": [{"url": "https://me:pw@example.com/a"}]}, "post_install.0.url"),
        ({"post_install": [{"url": "s3://bucket/é"}]}, "post_install.0.url"),
        ({"network": CLOSED, "post_install": [{"url": "https://a.org/a"}]}, "post_install.0.url"),
        ({"applications": [{"name": "https://a.org/a.rpm"}]}, "applications.0.name"),
        ({"access": {"s3": [{"prefix": "s3://bucket/*"}]}}, "access.s3.0.prefix"),
        ({"access": {"ecr": ["solver:latest"]}}, "access.ecr.0"),
        ({"login": {"image": "ubuntu"}}, "login.image"),
        ({"storage": {"s": EXISTING, "t": EXISTING}}, "storage.t.existing_id"),
    ],
)
def test_spec_that_aws_would_refuse_names_the_field(fields, path):
    assert paths(fields) == [f"spec.{path}"]


def test_values_at_the_limits_pass():
    network = {"cidr": "10.0.0.0/24", "zones": ["us-gov-west-1a"]}
    assert paths({"network": network, "labels": {"Équipe 1": "x" * 256, "k" * 128: ""}}) == []


@pytest.mark.parametrize(
    ("queue", "path"),
    [
        ({"root_disk": {"type": "cloud_essd"}}, "root_disk.type"),
        ({"root_disk": {"type": "st1"}}, "root_disk.type"),
        ({"root_disk": {"type": "io2"}}, "root_disk.iops"),
        ({"root_disk": {"type": "gp2", "iops": 3000}}, "root_disk.iops"),
        ({"root_disk": {"size_gib": 30, "iops": 15_001}}, "root_disk.iops"),
        ({"root_disk": {"throughput_mibps": 751}}, "root_disk.throughput_mibps"),
        ({"data_disks": [{}]}, "data_disks.0.size_gib"),
        ({"data_disks": [{"type": "st1", "size_gib": 124}]}, "data_disks.0.size_gib"),
        ({"scratch": "/d", "data_disks": [{"size_gib": 1, "path": "/d"}]}, "data_disks.0.path"),
        ({"scratch": "/var"}, "scratch"),
        ({"capacity": {"on_demand_fallback": True}}, "capacity.on_demand_fallback"),
        ({"capacity": {"reservation": "cr-0123abcd"}}, "capacity.reservation"),
        ({"capacity": {"type": "reserved", "reservation": "mine"}}, "capacity.reservation"),
        ({"subnet_ids": ["subnet-0123abcd"]}, "subnet_ids.0"),
        ({"interconnect": "rdma", "zones": ["us-east-1a", "us-east-1b"]}, "zones"),
    ],
)
def test_node_that_ec2_would_refuse_names_the_field(queue, path):
    assert paths({"queues": {"q": queue}}) == [f"spec.queues.q.{path}"]
