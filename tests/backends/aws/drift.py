"""How to tamper with the network, storage and nodes that every AWS back end is built on."""

import json

from tests.backends import DriftInjection

# Longer than AWS takes over any change that is made here.
PAUSE = 300
CHANGED_TAG = {"hpcplane:cluster": "someone-else"}
TAG_LIST = [{"Key": key, "Value": value} for key, value in CHANGED_TAG.items()]
SSH = {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "IpRanges": [{"CidrIp": "10.9.0.0/16"}]}


def items(plane, type_, **fields):
    found = (item for item in plane.cloud.inventory() if item.type == type_)
    return [item for item in found if fields.items() <= item.data.items()]


def calling(service, operation, id_parameter, **fields):
    def call(plane, held):
        getattr(plane.aws(service), operation)(**{id_parameter: held.id}, **fields)

    return call


def _ec2_kind(remove, **change):
    def tag(plane, held):
        plane.aws("ec2").create_tags(Resources=[held.id], Tags=TAG_LIST)

    return DriftInjection(remove, change | {"tags": tag})


# Network

_delete_nat = calling("ec2", "delete_nat_gateway", "NatGatewayId")
_delete_mount_target = calling("efs", "delete_mount_target", "MountTargetId")


def _delete_endpoint(plane, held):
    plane.aws("ec2").delete_vpc_endpoints(VpcEndpointIds=[held.id])
    plane.now += 5  # EC2 takes few of these in a row.


def _vacate(plane, by, id_):
    """Delete what has an interface there. False if that holds data or is a scheduler's."""
    removers = {
        "nat_gateway": _delete_nat,
        "mount_target": _delete_mount_target,
        "vpc_endpoint": _delete_endpoint,
    }
    pages = plane.aws("ec2").get_paginator("describe_network_interfaces")
    cards = pages.paginate(Filters=[{"Name": by, "Values": [id_]}]).build_full_result()
    holders = {tuple(card["Description"].split()[-2:]) for card in cards["NetworkInterfaces"]}
    if any(type_ not in removers for type_, _ in holders):
        return False
    for item in plane.cloud.inventory():
        if (item.type, item.id) in holders:
            removers[item.type](plane, item)
    plane.now += PAUSE
    return True


def _delete_subnet(plane, held):
    return _vacate(plane, "subnet-id", held.id) and plane.aws("ec2").delete_subnet(SubnetId=held.id)


def _groups(plane):
    pages = plane.aws("ec2").get_paginator("describe_security_groups").paginate()
    return pages.build_full_result()["SecurityGroups"]


def _delete_group(plane, held):
    if not _vacate(plane, "group-id", held.id):
        return False
    ec2 = plane.aws("ec2")
    for group in _groups(plane):
        for field, revoke in (
            ("IpPermissions", ec2.revoke_security_group_ingress),
            ("IpPermissionsEgress", ec2.revoke_security_group_egress),
        ):
            if rules := [rule for rule in group[field] if held.id in str(rule)]:
                revoke(GroupId=group["GroupId"], IpPermissions=rules)
    return ec2.delete_security_group(GroupId=held.id)


def _delete_nats(plane):
    for nat in items(plane, "nat_gateway"):
        _delete_nat(plane, nat)
    plane.now += PAUSE


def _detach_gateway(plane, held):
    _delete_nats(plane)
    vpc = items(plane, "vpc")[0].id
    plane.aws("ec2").detach_internet_gateway(InternetGatewayId=held.id, VpcId=vpc)


def _delete_gateway(plane, held):
    _detach_gateway(plane, held)
    plane.aws("ec2").delete_internet_gateway(InternetGatewayId=held.id)


def _release_address(plane, held):
    _delete_nats(plane)
    plane.aws("ec2").release_address(AllocationId=held.id)


def _disassociate(plane, held):
    (table,) = items(plane, "route_table", RouteTableId=held.id)
    for link in table.data["Associations"]:
        plane.aws("ec2").disassociate_route_table(AssociationId=link["RouteTableAssociationId"])


def _delete_table(plane, held):
    _disassociate(plane, held)
    plane.aws("ec2").delete_route_table(RouteTableId=held.id)


def _delete_route(plane, held):
    delete = calling("ec2", "delete_route", "RouteTableId", DestinationCidrBlock="0.0.0.0/0")
    return bool(held.applied["routes"]) and delete(plane, held)


def _delete_vpc(plane, held):
    if not _vacate(plane, "vpc-id", held.id):
        return False
    for type_, remove in (
        ("vpc_endpoint", _delete_endpoint),
        ("internet_gateway", _delete_gateway),
        ("route_table", _delete_table),
        ("subnet", _delete_subnet),
        ("security_group", _delete_group),
    ):
        for item in items(plane, type_):
            remove(plane, item)
        plane.now += PAUSE
    return plane.aws("ec2").delete_vpc(VpcId=held.id)


def _turn_off(setting):
    def change(plane, held):
        for field in dict.fromkeys(["EnableDnsHostnames", setting]):
            plane.aws("ec2").modify_vpc_attribute(VpcId=held.id, **{field: {"Value": False}})

    return change


def _flip_addresses(plane, held):
    flipped = {"Value": not held.applied["public_addresses"]}
    plane.aws("ec2").modify_subnet_attribute(SubnetId=held.id, MapPublicIpOnLaunch=flipped)


def _change_endpoint(fields_of):
    def change(plane, held):
        plane.aws("ec2").modify_vpc_endpoint(VpcEndpointId=held.id, **fields_of(plane, held))

    return change


def _default_group(plane):
    return [group["GroupId"] for group in _groups(plane) if group["GroupName"] == "default"][:1]


# Storage


def _delete_efs(plane, held):
    for target in items(plane, "mount_target", FileSystemId=held.id):
        _delete_mount_target(plane, target)
    plane.now += PAUSE
    plane.aws("efs").delete_file_system(FileSystemId=held.id)


def _regroup_mount_target(plane, held):
    plane.aws("efs").modify_mount_target_security_groups(
        MountTargetId=held.id, SecurityGroups=_default_group(plane)
    )


def _tag_fsx(plane, held):
    plane.aws("fsx").tag_resource(ResourceARN=held.attributes["arn"], Tags=TAG_LIST)


def _relink(policy):
    operation = "update_data_repository_association"
    return calling("fsx", operation, "AssociationId", S3={policy: {"Events": ["NEW"]}})


# IAM


def _empty_profile(plane, held):
    (profile,) = items(plane, "instance_profile", InstanceProfileName=held.id)
    plane.aws("iam").remove_role_from_instance_profile(
        InstanceProfileName=profile.id, RoleName=held.applied["role"]
    )


def _delete_profile(plane, held):
    _empty_profile(plane, held)
    plane.aws("iam").delete_instance_profile(InstanceProfileName=held.id)


def _delete_policies(plane, held):
    for name in held.applied["policies"]:
        plane.aws("iam").delete_role_policy(RoleName=held.id, PolicyName=name)
    return bool(held.applied["policies"])


def _delete_role(plane, held):
    iam = plane.aws("iam")
    _delete_policies(plane, held)
    for profile in iam.list_instance_profiles_for_role(RoleName=held.id)["InstanceProfiles"]:
        name = profile["InstanceProfileName"]
        iam.remove_role_from_instance_profile(InstanceProfileName=name, RoleName=held.id)
    for arn in held.applied["attached"]:
        iam.detach_role_policy(RoleName=held.id, PolicyArn=arn)
    iam.delete_role(RoleName=held.id)


def _delete_placement_group(plane, held):
    plane.aws("ec2").delete_placement_group(GroupName=held.attributes["name"])


_TRUST = {
    "Effect": "Allow",
    "Principal": {"Service": "ecs.amazonaws.com"},
    "Action": "sts:AssumeRole",
}
_READ_ONLY = "arn:aws:iam::aws:policy/ReadOnlyAccess"

SHARED = {
    "aws.vpc": _ec2_kind(
        _delete_vpc,
        dns_support=_turn_off("EnableDnsSupport"),
        dns_hostnames=_turn_off("EnableDnsHostnames"),
    ),
    "aws.subnet": _ec2_kind(_delete_subnet, public_addresses=_flip_addresses),
    "aws.security_group": _ec2_kind(
        _delete_group,
        ingress=calling("ec2", "authorize_security_group_ingress", "GroupId", IpPermissions=[SSH]),
        egress=calling("ec2", "authorize_security_group_egress", "GroupId", IpPermissions=[SSH]),
    ),
    "aws.internet_gateway": _ec2_kind(_delete_gateway, vpc=_detach_gateway),
    "aws.elastic_ip": _ec2_kind(_release_address),
    "aws.nat_gateway": _ec2_kind(_delete_nat),
    "aws.route_table": _ec2_kind(_delete_table, routes=_delete_route, subnets=_disassociate),
    "aws.vpc_endpoint": _ec2_kind(
        _delete_endpoint,
        route_tables=_change_endpoint(
            lambda _, held: {"RemoveRouteTableIds": held.applied["route_tables"]}
        ),
        subnets=_change_endpoint(lambda _, held: {"RemoveSubnetIds": held.applied["subnets"][:1]}),
        security_groups=_change_endpoint(
            lambda plane, _: {"AddSecurityGroupIds": _default_group(plane)}
        ),
        private_dns=_change_endpoint(lambda *_: {"PrivateDnsEnabled": False}),
    ),
    "aws.launch_template": _ec2_kind(calling("ec2", "delete_launch_template", "LaunchTemplateId")),
    "aws.placement_group": _ec2_kind(_delete_placement_group),
    "aws.efs_file_system": DriftInjection(
        _delete_efs,
        {"tags": calling("efs", "tag_resource", "ResourceId", Tags=TAG_LIST)},
        refused={"remove": "STORAGE_LOST"},
    ),
    "aws.efs_mount_target": DriftInjection(
        _delete_mount_target, {"security_groups": _regroup_mount_target}
    ),
    "aws.lustre_file_system": DriftInjection(
        calling("fsx", "delete_file_system", "FileSystemId"),
        {
            "size_gib": calling("fsx", "update_file_system", "FileSystemId", StorageCapacity=4800),
            "tags": _tag_fsx,
        },
        refused={"remove": "STORAGE_LOST", "size_gib": "IMMUTABLE_FIELD"},
    ),
    "aws.lustre_s3_link": DriftInjection(
        calling("fsx", "delete_data_repository_association", "AssociationId"),
        {
            "imports": _relink("AutoImportPolicy"),
            "exports": _relink("AutoExportPolicy"),
            "tags": _tag_fsx,
        },
    ),
    "aws.role": DriftInjection(
        _delete_role,
        {
            "boundary": calling("iam", "delete_role_permissions_boundary", "RoleName"),
            "trust": calling(
                "iam",
                "update_assume_role_policy",
                "RoleName",
                PolicyDocument=json.dumps({"Version": "2012-10-17", "Statement": [_TRUST]}),
            ),
            "policies": _delete_policies,
            "attached": calling("iam", "attach_role_policy", "RoleName", PolicyArn=_READ_ONLY),
            "tags": calling("iam", "tag_role", "RoleName", Tags=TAG_LIST),
        },
    ),
    "aws.instance_profile": DriftInjection(
        _delete_profile,
        {
            "role": _empty_profile,
            "tags": calling("iam", "tag_instance_profile", "InstanceProfileName", Tags=TAG_LIST),
        },
    ),
}
