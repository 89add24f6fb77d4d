"""What a queue's fields make of its nodes, on the whole control plane."""

import base64
import json
from pathlib import Path

import pytest

from tests.providers.aws.batch.test_choices import design, findings
from tests.support.plane import Plane

A, B, C = (f"us-east-1{letter}" for letter in "abc")
MPI = {"instance_types": ["c5n.18xlarge"], "interconnect": "rdma"}


def described(plane, type_):
    return [item.data for item in plane.cloud.inventory() if item.type == type_]


def template(plane, queue="q"):
    id_ = plane.ids("lab")[f"queues.{queue}.launch_template"]
    answer = plane.aws("ec2").describe_launch_template_versions(LaunchTemplateId=id_)
    return answer["LaunchTemplateVersions"][0]["LaunchTemplateData"]


def resources(plane, address="queues.q.compute_environment"):
    answer = plane.aws("batch").describe_compute_environments(
        computeEnvironments=[plane.ids("lab")[address]]
    )
    return answer["computeEnvironments"][0]["computeResources"]


def own_network(plane, zones=(A, B)):
    ec2 = plane.aws("ec2")
    vpc = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    plane.now += 60
    ec2.modify_vpc_attribute(VpcId=vpc, EnableDnsHostnames={"Value": True})
    subnets = [
        ec2.create_subnet(VpcId=vpc, AvailabilityZone=zone, CidrBlock=f"10.9.{n}.0/24")["Subnet"]
        for n, zone in enumerate(zones)
    ]
    group = ec2.create_security_group(VpcId=vpc, GroupName="own", Description="own")["GroupId"]
    plane.now += 60
    ids = [subnet["SubnetId"] for subnet in subnets]
    return {"vpc_id": vpc, "subnet_ids": ids, "security_group_ids": [group]}


def image(ec2, architecture="x86_64"):
    disks = [{"DeviceName": "/dev/sda1", "Ebs": {"VolumeSize": 50}}]
    return ec2.register_image(
        Name=architecture,
        Architecture=architecture,
        RootDeviceName="/dev/sda1",
        BlockDeviceMappings=disks,
    )["ImageId"]


def reservation(ec2, type_="c5n.18xlarge", zone=C):
    return ec2.create_capacity_reservation(
        InstanceType=type_, InstancePlatform="Linux/UNIX", AvailabilityZone=zone, InstanceCount=2
    )["CapacityReservation"]["CapacityReservationId"]


def test_rdma_has_efa_on_every_card_in_one_subnet_and_a_group_that_names_itself():
    plane = Plane()
    existing = own_network(plane)
    queue = {"instance_types": ["p5.48xlarge"], "interconnect": "rdma", "max_nodes": 2}
    plane.apply(
        "lab", {"network": {"existing": existing, "check_endpoints": False}, "queues": {"q": queue}}
    )
    cards, own = (
        template(plane)["NetworkInterfaces"],
        plane.ids("lab")["queues.q.rdma_security_group"],
    )
    assert [(card["NetworkCardIndex"], card["InterfaceType"]) for card in cards] == [
        (number, "efa") for number in range(32)
    ]
    assert {tuple(card["Groups"]) for card in cards} == {(*existing["security_group_ids"], own)}
    (group,) = plane.aws("ec2").describe_security_groups(GroupIds=[own])["SecurityGroups"]
    for (rule,) in (group["IpPermissions"], group["IpPermissionsEgress"]):
        assert (rule["IpProtocol"], rule["UserIdGroupPairs"][0]["GroupId"]) == ("-1", own)
    (placement,) = described(plane, "placement_group")
    assert (placement["GroupName"], placement["Strategy"]) == (
        resources(plane)["placementGroup"],
        "cluster",
    )
    assert len(resources(plane)["subnets"]) == 1


def test_disks_image_threads_and_a_reservation_reach_the_nodes():
    plane = Plane()
    ami, reserved = image(plane.aws("ec2")), reservation(plane.aws("ec2"))
    plane.now += 60
    queue = MPI | {
        "image": ami,
        "hyper_threading": False,
        "capacity": {"type": "reserved", "reservation": reserved},
        "root_disk": {"size_gib": 80},
        "data_disks": [{"type": "io2", "size_gib": 100, "iops": 5000, "path": "/data"}],
    }
    plane.apply("lab", {"queues": {"q": queue}})
    data, fixed = template(plane), {"Encrypted": True, "DeleteOnTermination": True}
    assert {disk["DeviceName"]: disk["Ebs"] for disk in data["BlockDeviceMappings"]} == {
        "/dev/sda1": fixed | {"VolumeType": "gp3", "VolumeSize": 80},
        "/dev/sdf": fixed | {"VolumeType": "io2", "VolumeSize": 100, "Iops": 5000},
    }
    assert data["CpuOptions"] == {"CoreCount": 36, "ThreadsPerCore": 1}
    target = data["CapacityReservationSpecification"]["CapacityReservationTarget"]
    assert target == {"CapacityReservationId": reserved}
    assert resources(plane)["subnets"] == [plane.ids("lab")[f"network.subnets.{C}"]]
    assert resources(plane)["ec2Configuration"][0]["imageIdOverride"] == ami
    assert described(plane, "placement_group") == []
    assert b"hpcplane-aws-cli" in base64.b64decode(data["UserData"])
    assert plane.cluster("lab").outputs["aws_cli_path"] == "/opt/aws-cli/bin/aws"


def test_spot_comes_before_its_fallback_and_a_fresh_profile_spoils_neither():
    plane = Plane()
    existing = own_network(plane)
    queue = {
        "capacity": {"type": "spot", "on_demand_fallback": True},
        "subnet_ids": existing["subnet_ids"][1:],
        "min_nodes": 1,
        "priority": 9,
    }
    spec = {
        "network": {"existing": existing, "check_endpoints": False},
        "scheduler": {"idle_time": "1h"},
    }
    plane.apply("lab", spec | {"queues": {"q": queue}})
    (job_queue,) = described(plane, "job_queue")
    addresses = ["queues.q.compute_environment", "queues.q.fallback_environment"]
    order = [entry["computeEnvironment"] for entry in job_queue["computeEnvironmentOrder"]]
    assert (order, job_queue["priority"]) == ([plane.ids("lab")[at] for at in addresses], 9)
    spot, fallback = (resources(plane, address) for address in addresses)
    assert [(each["type"], each["minvCpus"]) for each in (spot, fallback)] == [
        ("SPOT", 2),
        ("EC2", 0),
    ]
    assert fallback["subnets"] == queue["subnet_ids"]
    assert fallback["scalingPolicy"] == {"minScaleDownDelayMinutes": 60}


def test_the_mpi_example_runs_to_the_end():
    plane = Plane(job_seconds=30)
    requests = json.loads(
        (Path(__file__).parents[4] / "events/aws-batch/mpi-cluster.json").read_text()
    )
    for request in requests:
        operation = plane.submit(request)
        assert operation.state == "SUCCEEDED", operation.error
    plane.pass_time(900)
    assert plane.job(requests[-1]["idempotency_key"]).state == "SUCCEEDED"
    (environment,), (lustre,) = described(plane, "compute_environment"), described(plane, "lustre")
    assert environment["computeResources"]["subnets"] == lustre["SubnetIds"]


@pytest.mark.parametrize(
    ("queue", "shapes"),
    [
        ({"instance_types": ["c5.large", "c5.xlarge"]}, [("c5.xlarge", 4, 8192, 0, 0)]),
        (
            {"instance_types": ["c5.2xlarge", "r5.xlarge", "g4dn.xlarge", "m5.xlarge"]},
            [
                ("g4dn.xlarge", 4, 16384, 1, 0),
                ("r5.xlarge", 4, 32768, 0, 0),
                ("c5.2xlarge", 8, 16384, 0, 0),
            ],
        ),
        (MPI | {"hyper_threading": False}, [("c5n.18xlarge", 36, 196608, 0, 1)]),
        (
            {"instance_types": ["c6g.large"], "hyper_threading": False},
            [("c6g.large", 2, 4096, 0, 0)],
        ),
    ],
    ids=["dominated", "distinct", "cores-and-efa", "one-thread-already"],
)
def test_shapes_say_what_a_job_can_get(aws, queue, shapes):
    keys = ("type", "vcpus", "memory_mib", "gpus", "efa_interfaces")
    chosen = design(aws, {"q": queue}).choices["queues"]["q"]
    assert chosen["shapes"] == [dict(zip(keys, shape, strict=True)) for shape in shapes]


def test_a_queue_that_does_not_scale_out_stays_at_its_minimum(aws):
    queue = {"instance_types": ["c5.large"], "min_nodes": 3, "max_nodes": 9, "scale_out": False}
    chosen = design(aws, {"q": queue}).choices["queues"]["q"]
    assert (chosen["min_vcpus"], chosen["max_vcpus"]) == (6, 6)


def test_a_new_network_gets_the_zones_that_its_queues_name(aws):
    zones = [B, C, "us-east-1f"]
    chosen = design(aws, {zone: {"zones": [zone]} for zone in zones}).choices
    assert chosen["network"]["zones"] == zones
    assert [chosen["queues"][zone]["zones"] for zone in zones] == [[zone] for zone in zones]


def test_what_the_types_image_or_reservation_cannot_give_is_refused_together(aws, cloud):
    ec2 = cloud.client("ec2")
    small, ami = {"instance_types": ["c5.large"]}, image(ec2)
    cancelled = reservation(ec2, zone=A)
    ec2.cancel_capacity_reservation(CapacityReservationId=cancelled)

    def reserved(id_):
        return {"capacity": {"type": "reserved", "reservation": id_}}

    cases = {
        "a.interconnect": small | {"interconnect": "rdma"},
        "b.interconnect": MPI | {"instance_types": ["c5n.18xlarge", "p5.48xlarge"]},
        "c.scratch": small | {"scratch": "/scratch"},
        "d.hyper_threading": {
            "instance_types": ["c5.large", "c5.xlarge"],
            "hyper_threading": False,
        },
        "e.hyper_threading": {"instance_types": ["c5.metal"], "hyper_threading": False},
        "f.image": {"image": "ami-0123456789abcdef0"},
        "g.image": {"image": image(ec2, "arm64")},
        "h.root_disk.size_gib": {"image": ami, "root_disk": {"size_gib": 49}},
        "i.root_disk.size_gib": {"root_disk": {"size_gib": 29}},
        "j.capacity.reservation": MPI | reserved("cr-0123456789abcdef0"),
        "k.capacity.reservation": small | reserved(reservation(ec2, zone=A)),
        "l.capacity.reservation": MPI | reserved(reservation(ec2, zone=C)),
        "m.capacity.reservation": MPI | reserved(cancelled),
        "n.zones.0": {"zones": [C]},
    }
    queues = {path.partition(".")[0]: queue for path, queue in cases.items()}
    found = findings(aws, queues, network={"zones": [A, B]})
    assert sorted(found) == [f"queues.{path}" for path in cases]


@pytest.mark.parametrize(
    ("queue", "cidr", "room"),
    [
        ({"instance_types": ["c5.large"]}, "10.0.0.0/24", 22),
        (MPI, "10.0.0.0/24", 11),
        (MPI | {"instance_types": ["p5.48xlarge"]}, "10.0.0.0/20", 7),
    ],
    ids=["two-zones", "one-zone", "32-cards"],
)
def test_max_nodes_must_fit_the_subnets(aws, queue, cidr, room):
    before = design(aws, {"q": queue | {"max_nodes": room}}, network={"cidr": cidr})
    found = findings(aws, {"q": queue | {"max_nodes": room + 1}}, before, network={"cidr": cidr})
    assert found == {"queues.q.max_nodes": "INVALID_REQUEST"}
