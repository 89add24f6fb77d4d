import pytest

from hpcplane.model.backends import aws_common
from hpcplane.model.spec import Spec

EXISTING = {"existing_id": "fs-0123abcd"}


def paths(fields):
    return [error.path for error in aws_common.check(Spec.model_validate(fields))]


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
        ({"storage": {"s": {"type": "lustre"}}}, "storage.s.type"),
        ({"storage": {"s": EXISTING, "t": EXISTING}}, "storage.t.existing_id"),
    ],
)
def test_spec_that_aws_would_refuse_names_the_field(fields, path):
    assert paths(fields) == [f"spec.{path}"]


def test_values_at_the_limits_pass():
    network = {"cidr": "10.0.0.0/24", "zones": ["us-gov-west-1a"]}
    assert paths({"network": network, "labels": {"Équipe 1": "x" * 256, "k" * 128: ""}}) == []
