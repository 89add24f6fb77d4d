"""A blocked delete names its blocker within five minutes, and goes through once that is gone."""

import pytest

from hpcplane.engine.faults import DeniedError
from hpcplane.sandbox.cloud.alibaba import ecs
from hpcplane.sandbox.cloud.aws.ec2 import vpcs
from hpcplane.sandbox.cloud.world import Resource
from tests.control.scene import CPU, SCRATCH, build, existing, raising, request
from tests.providers.alibaba.ehpc import console
from tests.providers.google import by_hand
from tests.support.plane import ACCOUNT, GRACE_SECONDS, REGION, Plane


def settled(plane):
    plane.pass_time(2 * GRACE_SECONDS)
    return plane


def blocked_delete(plane, *blockers):
    """Deletes `lab`. The time counts from the cloud's first refusal of the blocked object."""
    refusals = []

    def watch(call, proceed):
        try:
            return proceed()
        except Exception:
            if call.writes:
                refusals.append((call.operation, plane.now))
            raise

    plane.cloud.interceptors.append(watch)
    key = plane.send(request("delete_cluster")).idempotency_key
    plane.run(until=lambda: blockers[0] in (plane.operation(key).waiting_for or ""))
    assert not plane.operation(key).ended, "it was not named while the delete waited"
    error = plane.wait(key).error
    assert {each.reason for each in error.all()} == {"DELETE_BLOCKED"}
    assert all(name in str([each.message for each in error.all()]) for name in blockers)
    assert plane.now - dict(reversed(refusals))[refusals[-1][0]] < 300
    return error


@pytest.fixture
def lab():
    plane = Plane()
    queue = CPU | {"fair_share": {"shares": {"physics": 1}}}
    build(plane, storage={"scratch": SCRATCH}, queues={"cpu": queue})
    return settled(plane)


def one(plane, type_):
    return next(item.id for item in existing(plane, type_) if item.tags)


def their_group(plane, name="theirs"):
    made = plane.aws("ec2").create_security_group(
        GroupName=name, Description="t", VpcId=one(plane, "vpc")
    )
    return made["GroupId"]


def their_instance(plane, groups=()):
    region = plane.cloud.world.region(ACCOUNT, REGION)
    data = {"InstanceId": "i-theirs", "State": {"Code": 16, "Name": "running"}}
    instance = region.add(Resource("instance", "i-theirs", data, {}, implicit=True))
    subnet = region.get("subnet", one(plane, "subnet"))
    interface = vpcs.add_interface(region, instance, subnet, list(groups))
    interface.data["Attachment"] = {"InstanceId": instance.id}
    settled(plane)
    return region, instance


def test_a_group_in_the_vpc_is_named_and_the_delete_goes_through_without_it(lab):
    group, start = their_group(lab), lab.now
    blocked_delete(lab, group)
    assert lab.now - start < 300
    lab.aws("ec2").delete_security_group(GroupId=group)
    lab.succeed("delete_cluster", "lab")
    assert existing(lab, "vpc") == []


def test_a_subnet_and_a_route_table_in_the_vpc_are_named(lab):
    ec2, vpc = lab.aws("ec2"), one(lab, "vpc")
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.250.0/24")["Subnet"]["SubnetId"]
    table = ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    blocked_delete(lab, subnet, table)


def test_an_instance_is_named_for_its_subnet_and_its_group(lab):
    subnet, group = one(lab, "subnet"), lab.ids("lab")["network.node_security_group"]
    their_instance(lab, [group])
    blocked_delete(lab, "i-theirs", subnet, group)


def test_an_instance_that_is_shutting_down_is_waited_for(lab):
    region, instance = their_instance(lab)
    instance.data["State"] = {"Code": 32, "Name": "shutting-down"}
    region.after(900, lambda: vpcs.release_interfaces(region, instance))
    lab.succeed("delete_cluster", "lab")


def test_a_rule_that_refers_to_our_group_is_named(lab):
    group, ours = their_group(lab), lab.ids("lab")["network.node_security_group"]
    rule = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": ours}]}
    settled(lab).aws("ec2").authorize_security_group_ingress(GroupId=group, IpPermissions=[rule])
    blocked_delete(lab, f"a rule of the security group {group}")


def test_a_mount_target_and_a_nat_gateway_in_their_own_subnet_are_named(lab):
    ec2 = lab.aws("ec2")
    place = {"VpcId": one(lab, "vpc"), "CidrBlock": "10.0.250.0/24"}
    subnet = ec2.create_subnet(**place, AvailabilityZone="us-east-1b")["Subnet"]["SubnetId"]
    address = ec2.allocate_address(Domain="vpc")["AllocationId"]
    settled(lab)
    gateway = ec2.create_nat_gateway(SubnetId=subnet, AllocationId=address)["NatGateway"]
    target = lab.aws("efs").create_mount_target(
        FileSystemId=one(lab, "file_system"), SubnetId=subnet
    )
    blocked_delete(settled(lab), target["MountTargetId"], gateway["NatGatewayId"])


def test_a_job_queue_on_our_environment_and_policy_is_named(lab):
    environment, policy = one(lab, "compute_environment"), one(lab, "scheduling_policy")
    lab.aws("batch").create_job_queue(
        jobQueueName="theirs",
        priority=1,
        schedulingPolicyArn=policy,
        computeEnvironmentOrder=[{"order": 1, "computeEnvironment": environment}],
    )
    blocked_delete(settled(lab), "the job queue theirs", environment, policy)


def test_where_the_search_is_denied_the_cloud_s_own_words_are_given(lab):
    their_instance(lab)
    lab.interceptors.append(raising(DeniedError("No lists."), "DescribeNetworkInterfaces"))
    blocked_delete(lab, "DependencyViolation", "No lists.")


@pytest.fixture
def alibaba():
    plane = Plane()
    spec = console.spec(
        network={"internet": "nat"}, storage={"s": console.storage("/home", "/opt")}
    )
    plane.apply("lab", spec)
    return settled(plane)


def held(plane, kind):
    return console.held(plane, kind)[0]


def test_on_alibaba_a_vswitch_and_a_group_in_the_vpc_are_named(alibaba):
    hand, vpc = console.Console(alibaba), held(alibaba, "vpc").id
    place = {"VpcId": vpc, "ZoneId": console.ZONE, "CidrBlock": "10.0.250.0/24"}
    vswitch = hand.call("vpc", "CreateVSwitch", **place)["VSwitchId"]
    group = hand.call("ecs", "CreateSecurityGroup", VpcId=vpc)["SecurityGroupId"]
    blocked_delete(alibaba, vswitch, group)


def test_on_alibaba_an_instance_is_named_for_its_vswitch_and_its_group(alibaba):
    uses = [held(alibaba, "vswitch").id, held(alibaba, "security_group").id]
    region = next(r for r in alibaba.cloud.world.regions.values() if r.all("alibaba_vswitch"))
    instance = ecs.launch(region, {"InstanceType": "ecs.c7.large"}, uses)
    blocked_delete(alibaba, instance.id, *uses)


def test_on_alibaba_a_mount_target_is_named_for_all_that_it_holds(alibaba):
    kinds = ("file_system", "vswitch", "access_group")
    file_system, vswitch, group = (held(alibaba, kind).id for kind in kinds)
    place = {"NetworkType": "Vpc", "VpcId": held(alibaba, "vpc").id, "VSwitchId": vswitch}
    made = console.Console(alibaba).call(
        "nas", "CreateMountTarget", FileSystemId=file_system, AccessGroupName=group, **place
    )
    error = blocked_delete(alibaba, made["MountTargetDomain"], file_system, vswitch, group)
    assert all(made["MountTargetDomain"] in each.message for each in error.all())


def test_on_alibaba_an_snat_entry_on_our_address_is_named(alibaba):
    ours = held(alibaba, "snat_entry").data
    same = {name: ours[name] for name in ("SnatTableId", "SnatIp")}
    made = console.Console(alibaba).call("vpc", "CreateSnatEntry", SourceCIDR="10.0.9.0/24", **same)
    blocked_delete(alibaba, made["SnatEntryId"])


def test_on_alibaba_an_address_on_our_gateway_is_named(alibaba):
    hand, gateway = console.Console(alibaba), held(alibaba, "nat_gateway").id
    id_ = hand.call("vpc", "AllocateEipAddress")["AllocationId"]
    hand.call(
        "vpc", "AssociateEipAddress", AllocationId=id_, InstanceId=gateway, InstanceType="Nat"
    )
    blocked_delete(alibaba, id_)


def test_on_google_a_firewall_rule_in_the_network_is_named():
    plane, home = Plane(), {"retain": False, "mounts": [{"path": "/home"}]}
    plane.apply("lab", by_hand.PLACE | {"queues": {"cpu": {}}, "storage": {"home": home}})
    (network,) = by_hand.held(plane, "network")
    rule = {"name": "theirs", "network": network, "sourceRanges": ["10.0.0.0/8"]}
    rule["allowed"] = [{"IPProtocol": "tcp"}]
    by_hand.rest(plane, "POST", f"{by_hand.PROJECT}/global/firewalls", rule)
    blocked_delete(plane, "global/firewalls/theirs")
