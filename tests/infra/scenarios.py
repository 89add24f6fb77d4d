"""What the back ends' own scenarios do not reach: faults, imports, and what users bring along."""

import json
from unittest.mock import patch

from hpcplane.control.drift.cloud_events import note_change
from hpcplane.model import old_roles
from hpcplane.sandbox.cloud import ApiError
from hpcplane.sandbox.cloud.aws.ec2 import reservations
from tests.backends.aws.batch import BUCKET, ONE_ZONE, SMALL, allowed_bucket
from tests.control import scene
from tests.end_to_end.site import example
from tests.infra.lives import ask, find_everything
from tests.providers.alibaba.ehpc import console
from tests.providers.aws.brought.site import trusting
from tests.providers.aws.network import test_guardduty
from tests.providers.aws.pcs.hand_made import HandMade
from tests.providers.aws.pcs.site import slurm
from tests.support.plane import ACCOUNT, REGION

ALLOW = {"hpcplane:allow": "true"}


def first_spec():
    spec = example("create-cluster", "demo")["spec"]
    spec["storage"]["shared"]["retain"] = False
    spec["queues"]["spot"] = example("add-queue", "demo")["queue"]
    return spec


def ours(plane, type_):
    return [item for item in plane.cloud.inventory() if item.type == type_ and item.tags]


def lose_each_first_answer(plane):
    """Sends every create down the path that looks for what it may have made."""
    seen = set()

    def lose(call, proceed):
        answer = proceed()
        if call.operation.startswith(("Create", "Allocate")) and call.operation not in seen:
            seen.add(call.operation)
            raise ApiError("InternalError", "The answer was lost.", 500)
        return answer

    plane.cloud.interceptors.append(lose)


def changes(plane):
    lose_each_first_answer(plane)
    spec = first_spec()
    plane.apply("demo", spec)
    spec["labels"] = {"team": "physics"}
    spec["queues"]["cpu"] |= {"max_nodes": 32, "fair_share": {"shares": {"physics": 3}}}
    spec["queues"]["spot"]["instance_types"] = ["g4dn.2xlarge"]
    assert plane.plan("demo", spec)
    plane.apply("demo", spec)
    plane.pass_time(900)

    batch = plane.aws("batch")
    container = {"image": "busybox", "vcpus": 1, "memory": 512}
    batch.register_job_definition(
        jobDefinitionName="j", type="container", containerProperties=container
    )
    batch.submit_job(jobName="j", jobQueue="demo_spot", jobDefinition="j")
    plane.pass_time(600)
    assert (
        plane.submit({"action": "delete_cluster", "cluster": "demo"}).error.reason == "JOBS_RUNNING"
    )
    plane.succeed("delete_cluster", "demo", running_jobs="end")
    plane.pass_time(3600)


def drift_injections(plane):
    plane.apply("demo", first_spec() | {"drift": {"mode": "repair"}})
    plane.now += 60
    ec2, iam, efs = (plane.aws(service) for service in ("ec2", "iam", "efs"))
    vpc = ours(plane, "vpc")[0].id
    ec2.modify_vpc_attribute(VpcId=vpc, EnableDnsHostnames={"Value": False})
    for subnet in ours(plane, "subnet"):
        flipped = {"Value": not subnet.data["MapPublicIpOnLaunch"]}
        ec2.modify_subnet_attribute(SubnetId=subnet.id, MapPublicIpOnLaunch=flipped)
    extra = [
        {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "IpRanges": [{"CidrIp": "10.9.0.0/16"}]}
    ]
    for group in ours(plane, "security_group"):
        ec2.authorize_security_group_ingress(GroupId=group.id, IpPermissions=extra)
        if egress := group.data.get("IpPermissionsEgress"):
            ec2.revoke_security_group_egress(GroupId=group.id, IpPermissions=egress)
        ec2.authorize_security_group_egress(GroupId=group.id, IpPermissions=extra)
    change_routes(plane, ec2)
    for target in (item for item in plane.cloud.inventory() if item.type == "mount_target"):
        groups = [group.id for group in ours(plane, "security_group")]
        efs.modify_mount_target_security_groups(MountTargetId=target.id, SecurityGroups=groups)
    role = ours(plane, "role")[0].id
    trust = {
        "Effect": "Allow",
        "Principal": {"Service": "ecs.amazonaws.com"},
        "Action": "sts:AssumeRole",
    }
    document = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
    iam.update_assume_role_policy(RoleName=role, PolicyDocument=document)
    iam.delete_role_permissions_boundary(RoleName=role)
    iam.attach_role_policy(RoleName=role, PolicyArn="arn:aws:iam::aws:policy/ReadOnlyAccess")

    plane.invoke("trigger", lambda services, _: note_change(services, [vpc], "someone"), None)
    plane.run()
    plane.scheduled_drift()
    assert plane.drift("demo").findings == []
    plane.succeed("delete_cluster", "demo")


def change_routes(plane, ec2):
    gateway, tables = ours(plane, "internet_gateway")[0].id, ours(plane, "route_table")
    for table, other in zip(tables, tables[1:] + tables[:1], strict=True):
        route = {"RouteTableId": table.id, "GatewayId": gateway}
        ec2.create_route(DestinationCidrBlock="192.0.2.0/24", **route)
        ec2.replace_route(DestinationCidrBlock="0.0.0.0/0", **route)
        for association in table.data["Associations"][:1]:
            moved = association["RouteTableAssociationId"]
            ec2.replace_route_table_association(AssociationId=moved, RouteTableId=other.id)
    for endpoint in ours(plane, "vpc_endpoint"):
        routed = endpoint.data["RouteTableIds"]
        ec2.modify_vpc_endpoint(VpcEndpointId=endpoint.id, RemoveRouteTableIds=routed)


def role_without_ssm(plane):
    """Before it is refused, the account's Default Host Management Configuration is read."""
    iam, name = plane.aws("iam"), "AWSPCS-own"
    iam.create_role(RoleName=name, AssumeRolePolicyDocument=trusting("ec2"))
    profile = iam.create_instance_profile(InstanceProfileName=name)["InstanceProfile"]["Arn"]
    plane.now += 60
    iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=name)
    plane.settings["ALLOWED_INSTANCE_PROFILES"] = profile
    plane.now += 60
    spec = {"scheduler": {"type": "slurm"}, "iam": {"instance_profile": profile}}
    for dry_run in (True, False):
        error = scene.refusal(plane, "apply_cluster", spec=spec, dry_run=dry_run)
        assert "Default Host Management" in str(error)


def hand_made(plane):
    """A user's own network, file system and queue: used, imported and let go."""
    ec2, batch, iam = (plane.aws(service) for service in ("ec2", "batch", "iam"))
    pairs = [{"Key": key, "Value": value} for key, value in ALLOW.items()]
    file_system = plane.aws("efs").create_file_system(Encrypted=True, Tags=pairs)["FileSystemId"]
    profile = iam.create_instance_profile(InstanceProfileName="own")["InstanceProfile"]["Arn"]
    trust = {
        "Effect": "Allow",
        "Principal": {"Service": "ec2.amazonaws.com"},
        "Action": "sts:AssumeRole",
    }
    document = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
    iam.create_role(RoleName="own", AssumeRolePolicyDocument=document)
    vpc = ec2.create_vpc(CidrBlock="10.1.0.0/16")["Vpc"]["VpcId"]
    plane.now += 60
    iam.add_role_to_instance_profile(InstanceProfileName="own", RoleName="own")
    policy = "arn:aws:iam::aws:policy/service-role/AmazonEC2ContainerServiceforEC2Role"
    iam.attach_role_policy(RoleName="own", PolicyArn=policy)
    ec2.modify_vpc_attribute(VpcId=vpc, EnableDnsHostnames={"Value": True})
    place = {"VpcId": vpc, "CidrBlock": "10.1.0.0/20", "AvailabilityZone": "us-east-1a"}
    subnet = ec2.create_subnet(**place)["Subnet"]["SubnetId"]
    group = ec2.create_security_group(VpcId=vpc, GroupName="own", Description="own")["GroupId"]
    plane.now += 60

    network = {"existing": {"vpc_id": vpc, "subnet_ids": [subnet]}, "check_endpoints": False}
    storage = {"home": {"existing_id": file_system, "mounts": [{"path": "/home"}]}}
    plane.settings["ALLOWED_INSTANCE_PROFILES"] = profile
    own = {"network": network, "storage": storage, "iam": {"instance_profile": profile}}
    assert plane.plan("guest", own | {"queues": {"q": {}}})
    plane.apply("guest", own | {"queues": {"q": {}}})
    plane.succeed("delete_cluster", "guest")

    compute = {
        "type": "EC2",
        "allocationStrategy": "BEST_FIT_PROGRESSIVE",
        "minvCpus": 0,
        "maxvCpus": 16,
        "instanceTypes": ["c5.large"],
        "instanceRole": profile,
        "subnets": [subnet],
        "securityGroupIds": [group],
        "ec2KeyPair": ec2.create_key_pair(KeyName="own")["KeyName"],
    }
    batch.create_compute_environment(
        computeEnvironmentName="own", type="MANAGED", computeResources=compute, tags=ALLOW
    )
    plane.now += 120
    order = [{"order": 1, "computeEnvironment": "own"}]
    batch.create_job_queue(
        jobQueueName="own", priority=1, computeEnvironmentOrder=order, tags=ALLOW
    )
    plane.now += 120
    plane.succeed("import_cluster", "adopted", source={"ids": ["own"]})
    plane.succeed("update_queue", "adopted", name="own", queue={"max_vcpus": 32})
    assert plane.drift("adopted").findings == []
    plane.succeed("delete_cluster", "adopted")


def interruptions(plane):
    create = {"action": "apply_cluster", "cluster": "demo", "spec": first_spec()}
    stopped = plane.send(create)
    plane.run(latest=plane.now + 30)
    plane.stop_executions()
    following = plane.send(create)
    cancelled = plane.send(create)
    plane.succeed("cancel_operation", "demo", target=cancelled.idempotency_key)
    assert plane.wait(stopped.idempotency_key).state == "FAILED"
    assert plane.wait(following.idempotency_key).state == "SUCCEEDED"
    assert plane.submit(create | {"action": "create_cluster"}).error.reason == "ALREADY_EXISTS"
    assert plane.submit("not JSON").state == "REJECTED"


def expiry(plane):
    spec = {"queues": {"q": {}}, "expiry": {"after": "1h"}}
    assert plane.plan("brief", spec)
    plane.apply("brief", spec)
    plane.pass_time(2 * 3600)
    assert plane.cluster("brief") is None


def jobs(plane):
    plane.aws("events").create_event_bus(Name="test")
    triggers = {
        "timed": {"template": "t", "schedule": "rate(1 day)"},
        "own": {"template": "t", "event_pattern": {"source": ["portal"]}},
    }
    spec = {
        "queues": {"q": {"instance_types": ["m5.4xlarge"], "max_nodes": 1}},
        "access": {"s3": [{"prefix": "s3://bucket/in/"}]},
        "job_templates": {"t": {"command": "true", "threads": 16}},
    }
    assert plane.plan("demo", spec | {"triggers": triggers})
    plane.apply("demo", spec | {"triggers": triggers})
    plane.succeed("submit_job", "demo", template="t", idempotency_key="first")
    plane.succeed("submit_job", "demo", template="t", job={"array": "1-2"})
    plane.pass_time(600)
    ask(plane, "job_logs", key="first")
    plane.succeed("cancel_job", "demo", target="first")
    smaller = {"instance_types": ["c5.4xlarge"]}
    plane.succeed("update_queue", "demo", name="q", queue=smaller, running_jobs="end")
    plane.succeed("delete_cluster", "demo", running_jobs="end")
    plane.run()


def hand_made_slurm(plane):
    """Its login node has no tag of ours, and the nodes of a new queue join a cluster not ours."""
    made = HandMade(plane.aws, lambda seconds: setattr(plane, "now", plane.now + seconds))
    made.cluster()
    made.wait(720)
    compute = made.group("Compute", 0, 4)
    made.group("login", 1, 1, ("m5.large",))
    made.wait(120)
    made.queue("Normal", compute)
    made.wait(60)
    plane.succeed("import_cluster", "demo", source={"provider": "aws", "ids": ["Theirs"]})
    plane.succeed("update_queue", "demo", name="normal", queue={"max_nodes": 6})
    plane.succeed("add_queue", "demo", name="more", queue=SMALL)
    cluster, role = ours(plane, "pcs_cluster")[0], ours(plane, "role")[0]
    assert cluster.tags["hpcplane:uid"] == role.tags["hpcplane:uid"], "the boundary needs this"
    (login,) = plane.cloud.world.region(ACCOUNT, REGION).all("instance")
    login.tags |= ALLOW
    job = {"command": "true", "queue": "more"}
    plane.succeed("submit_job", "demo", job=job, idempotency_key="job")
    plane.succeed("cancel_job", "demo", target="job")
    plane.run()
    del login.tags["hpcplane:allow"]
    plane.succeed("delete_cluster", "demo")


def busy_slurm(plane):
    """All that nodes can be given, and a queue that drains and then a cluster that is ended."""
    allowed_bucket(plane.aws("s3"))
    region = plane.cloud.world.region(ACCOUNT, REGION)
    place = {"AvailabilityZone": ONE_ZONE[0], "InstanceType": "c5.large", "InstanceCount": 2}
    block = reservations.add(region, place, block=True).id
    plane.now += 60
    directory = {"servers": ["ldaps://ldap.example.com"], "base_dn": "dc=example,dc=com"}
    spec = slurm(
        directory=directory | {"bind_dn": "cn=r", "password_secret": "hpcplane/directory/ldap"},
        access={"s3": [{"prefix": f"s3://{BUCKET}/out/", "mode": "write"}], "ecr": ["solver"]},
        post_install=[{"url": f"s3://{BUCKET}/prepare.sh"}],
        storage={"home": {"mounts": [{"path": "/home"}]}},
    )
    reserved = {"capacity": {"type": "capacity_block", "reservation": block}}
    spec["queues"] |= {"old": SMALL, "block": SMALL | reserved}
    handed = [{"Key": "hpcplane:senders", "Value": "AROALAB"}]
    plane.aws("secretsmanager").create_secret(Name="hpcplane/directory/ldap", Tags=handed)
    plane.aws("ec2").create_tags(Resources=[block], Tags=handed)
    first = {"action": "apply_cluster", "cluster": "demo", "spec": spec, "dry_run": True}
    assert plane.submit(first, "AROALAB:ann").error is None
    assert plane.plan("demo", spec)
    lose_each_first_answer(plane)
    plane.apply("demo", spec)
    for queue in ("cpu", "old"):
        job = {"command": "sleep infinity", "queue": queue}
        plane.succeed("submit_job", "demo", job=job, idempotency_key=queue)
    plane.succeed("remove_queue", "demo", name="old", running_jobs="drain")
    plane.pass_time(600)
    plane.succeed("cancel_job", "demo", target="old")
    plane.pass_time(600)
    plane.succeed("delete_cluster", "demo", running_jobs="end")


def alibaba_with_a_stored_key(plane):
    store = console.Console(plane).store_secret
    key = json.dumps({"AccessKeyId": "test", "AccessKeySecret": "test"})
    plane.settings["ALIBABA_KEY_SECRET_ARN"] = store("alibaba-key", key)
    store("hpcplane/physicist", "Dummy-1234")
    passwords = {"user_password_secrets": {"physicist": "hpcplane/physicist"}}
    spec = console.spec(alibaba={"ehpc": passwords})
    assert plane.plan("demo", spec)
    plane.apply("demo", spec)
    plane.submit(
        {"action": "submit_job", "cluster": "demo", "job": {"command": "true", "user": "physicist"}}
    )
    find_everything(plane, "alibaba-ehpc", spec)
    plane.succeed("delete_cluster", "demo", running_jobs="end")
    plane.pass_time(900)


def blocked_delete(plane):
    plane.apply("demo", first_spec())
    vpc = plane.ids("demo")["network.vpc"]
    plane.aws("ec2").create_security_group(GroupName="theirs", Description="t", VpcId=vpc)
    deleted = plane.submit({"action": "delete_cluster", "cluster": "demo"})
    assert deleted.error.reason == "DELETE_BLOCKED"


def watched_by_guardduty(plane):
    with patch.object(test_guardduty, "Plane", lambda: plane):
        test_guardduty.monitored()
    plane.apply("lab", scene.spec())
    plane.succeed("delete_cluster", "lab")


def missing_group_of_reservations(plane):
    group = f"arn:aws:resource-groups:{REGION}:{ACCOUNT}:group/absent"
    queue = SMALL | {"capacity": {"type": "reserved", "reservation": group}}
    body = scene.request("apply_cluster", spec=scene.spec(queues={"q": queue}))
    for each in (body | {"dry_run": True}, body):
        assert group in plane.submit(each).error.message


def another_region(plane):
    assert plane.plan("far", {"region": "us-west-2"})
    plane.apply("far", {"region": "us-west-2"})
    find_everything(plane, "aws-batch", {"region": "us-west-2"})


def labels_on_older_roles(plane):
    with patch("hpcplane.model.old_roles.uses", return_value=[(old_roles.NODE_RIGHTS, "")]):
        scene.build(plane, labels={"team": "physics"})
    plane.succeed("update_defaults", "lab")


SCENARIOS = (
    watched_by_guardduty,
    missing_group_of_reservations,
    another_region,
    labels_on_older_roles,
    blocked_delete,
    jobs,
    expiry,
    changes,
    drift_injections,
    hand_made,
    role_without_ssm,
    interruptions,
    hand_made_slurm,
    busy_slurm,
    alibaba_with_a_stored_key,
)
