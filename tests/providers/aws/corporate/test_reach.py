"""Closed networks and proxies."""

import re

import pytest

from hpcplane.model.jobs import Job
from hpcplane.model.request_files import read_requests
from hpcplane.providers.aws.batch.jobs.definition import definition
from hpcplane.providers.aws.nodes.boot import unpacked
from hpcplane.providers.aws.nodes.proxy import network_environment
from hpcplane.sandbox.cloud.aws.kms import SAMPLE_ALIAS
from tests.backends.aws.batch import PROXY
from tests.backends.aws.drift import items
from tests.providers.aws.batch.hand_made import HandMade
from tests.providers.aws.nodes.test_early import CERTIFICATE, EXAMPLE
from tests.support.plane import Plane

PREFIX = "com.amazonaws.us-east-1."
NEEDED = {
    "batch": ["ecr.api", "ecr.dkr", "ecs", "ecs-agent", "ecs-telemetry", "logs", "s3"],
    "slurm": ["pcs", "ssm", "ssmmessages"],
}


class ClosedVpc:
    def __init__(self, checker):
        self.checker, self.ec2, made = checker, checker.client("ec2"), HandMade(checker.cloud)
        self.id, self.subnet = made.vpc, made.subnet
        (main,) = self.ec2.describe_route_tables()["RouteTables"]
        self.table = main["RouteTableId"]

    def network(self, **fields):
        return {"existing": {"vpc_id": self.id, "subnet_ids": [self.subnet]}, **fields}

    def add(self, service, **fields):
        interface = {"VpcEndpointType": "Interface", "SubnetIds": [self.subnet]}
        usual = {"RouteTableIds": [self.table]} if service == "s3" else interface
        self.ec2.create_vpc_endpoint(VpcId=self.id, ServiceName=PREFIX + service, **usual | fields)

    def missing(self, before=None, network=None, **fields):
        (error,) = self.checker.errors(before, network=self.network(**network or {}), **fields)
        assert error.path == "spec.network.existing"
        return re.findall(rf"{PREFIX}([\w-]+(?:\.\w+)?)", error.message)


def test_the_missing_endpoints_are_listed_until_there_are_none(either):
    vpc, needed = ClosedVpc(either), NEEDED[either.scheduler]
    assert vpc.missing() == needed
    vpc.add(needed[0], PrivateDnsEnabled=False)
    for service in needed[1:]:
        vpc.add(service)
    assert vpc.missing() == needed[:1]
    vpc.add(needed[0])
    assert either.design(network=vpc.network()).choices["endpoints"] == needed


def test_a_new_need_is_checked_and_a_gateway_must_be_on_the_subnets_table(slurm):
    vpc = ClosedVpc(slurm)
    for service in NEEDED["slurm"]:
        vpc.add(service)
    before = slurm.design(network=vpc.network())
    vpc.add("s3")
    own = vpc.ec2.create_route_table(VpcId=vpc.id)["RouteTable"]["RouteTableId"]
    vpc.ec2.associate_route_table(RouteTableId=own, SubnetId=vpc.subnet)
    assert vpc.missing(before, access={"s3": [{"prefix": "s3://data/"}]}) == ["s3"]


def test_an_internet_gateway_is_a_way_out_only_with_public_addresses(batch):
    vpc = ClosedVpc(batch)
    gateway = vpc.ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    vpc.ec2.attach_internet_gateway(InternetGatewayId=gateway, VpcId=vpc.id)
    vpc.ec2.create_route(
        RouteTableId=vpc.table, DestinationCidrBlock="0.0.0.0/0", GatewayId=gateway
    )
    assert vpc.missing() == NEEDED["batch"]
    vpc.ec2.modify_subnet_attribute(SubnetId=vpc.subnet, MapPublicIpOnLaunch={"Value": True})
    assert batch.design(network=vpc.network()).choices["endpoints"] == []


def test_a_proxy_stands_in_for_endpoints_but_for_pcs_and_what_bypasses_it(either):
    vpc = ClosedVpc(either)
    proxy = {"proxy": "http://10.9.0.9:3128", "no_proxy": [".ecr.us-east-1.amazonaws.com"]}
    direct = {"batch": ["ecr.api", "ecr.dkr"], "slurm": ["pcs"]}[either.scheduler]
    assert vpc.missing(network=proxy) == direct
    for service in direct:
        vpc.add(service)
    assert either.design(network=vpc.network(**proxy)).choices["endpoints"] == direct
    unrouted = vpc.network(proxy="http://192.168.0.9:3128")
    assert either.findings(network=unrouted) == {"network.proxy": "INVALID_REQUEST"}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"proxy_service": "com.amazonaws.vpce.us-east-1.vpce-svc-1"}, "NOT_FOUND"),
        ({"proxy": "http://other.example.com:3128"}, "INVALID_REQUEST"),
    ],
)
def test_a_service_that_is_not_the_proxys_is_refused(batch, change, reason):
    network = {"internet": "none", **PROXY, **change}
    assert batch.findings(network=network) == {"network.proxy_service": reason}


def test_a_batch_job_gets_the_proxy_and_the_certificates(batch):
    network = {"internet": "none", **PROXY, "no_proxy": [".corp"], "ca_bundle": CERTIFICATE}
    design = batch.design(network=network)
    job = Job(queue="q", command="true", environment={"http_proxy": "http://own:1"})
    container = definition(design, {}, job)["containerProperties"]
    given = {each["name"]: each["value"] for each in container["environment"]}
    assert (given["HTTPS_PROXY"], given["http_proxy"]) == (PROXY["proxy"], "http://own:1")
    assert {"169.254.170.2", "10.0.0.0/16", "s3.us-east-1.amazonaws.com", ".corp"} <= {
        *given["no_proxy"].split(",")
    }
    (mount,) = container["mountPoints"]
    assert (given["SSL_CERT_FILE"], mount["readOnly"]) == (
        f"{mount['containerPath']}/bundle.pem",
        True,
    )
    assert network_environment(batch.design()) == {}


def test_a_password_in_the_proxys_address_is_refused_and_stored_nowhere():
    plane, spec = Plane(), {"network": {"proxy": "http://me:hunter2@proxy:3128"}}
    operation = plane.submit({"action": "apply_cluster", "cluster": "lab", "spec": spec})
    assert (operation.state, operation.error.path) == ("REJECTED", "spec.network.proxy")
    assert "hunter2" not in repr([plane.calls, plane.events])


def test_the_example_runs_with_no_set_up():
    plane = Plane(page_size=None)
    (request,) = read_requests(EXAMPLE.read_bytes(), EXAMPLE.name).checked()
    assert plane.submit(request.as_sent()).state == "SUCCEEDED"
    key = plane.aws("kms").describe_key(KeyId=SAMPLE_ALIAS)["KeyMetadata"]["Arn"]
    assert [each.data["KmsKeyId"] for each in items(plane, "file_system")] == [key]
    assert not items(plane, "internet_gateway")
    assert {each.data["ServiceName"] for each in items(plane, "vpc_endpoint")} == {
        PROXY["proxy_service"],
        *(PREFIX + service for service in (*NEEDED["slurm"], "s3")),
    }
    records = plane.store.records("closed", plane.cluster("closed").uid)
    for address in ("cluster.login_template", "queues.cpu.launch_template"):
        applied = records[address].current.applied
        assert [disk["Ebs"]["KmsKeyId"] for disk in applied["disks"]] == [key]
        assert applied["instance_tags"].keys() >= {"CostCenter", "Owner"}
        for text in (f"https_proxy={PROXY['proxy']}", "pcs.us-east-1.amazonaws.com", "harden.sh"):
            assert text in unpacked(applied["user_data"])
    ours = [item for item in plane.cloud.inventory() if "hpcplane:uid" in item.tags]
    ours = [item for item in ours if item.type != "role"]
    assert {(item.tags["CostCenter"], item.tags["Owner"]) for item in ours} == {
        ("4711", "research-computing")
    }
    assert plane.drift("closed").findings == []
    plane.succeed("delete_cluster", "closed")
    assert [item.type for item in plane.cloud.inventory()] == ["file_system"]
