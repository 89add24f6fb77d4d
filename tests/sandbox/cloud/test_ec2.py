import pytest

from tests.sandbox.cloud.helpers import b64, refused, tagged, tcp

S3 = "com.amazonaws.us-east-1.s3"


def gateway(aws, attach=True):
    key = aws.settled(aws.ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"])
    if attach:
        aws.ec2.attach_internet_gateway(InternetGatewayId=key, VpcId=aws.vpc_id)
    return key


def address(aws):
    return aws.settled(aws.ec2.allocate_address()["AllocationId"])


def nat(aws, allocation, **more):
    made = aws.ec2.create_nat_gateway(SubnetId=aws.subnet_id, AllocationId=allocation, **more)
    return made["NatGateway"]["NatGatewayId"]


def nat_after(aws, key, seconds):
    aws.wait(seconds)
    return aws.ec2.describe_nat_gateways(NatGatewayIds=[key])["NatGateways"][0]


def table(aws, **more):
    made = aws.ec2.create_route_table(VpcId=aws.vpc_id, **more)
    return aws.settled(made["RouteTable"]["RouteTableId"])


def routes(aws, key):
    return aws.ec2.describe_route_tables(RouteTableIds=[key])["RouteTables"][0]["Routes"]


def test_new_vpc_is_denied_then_seen_then_denied_again(aws):
    made = aws.ec2.create_vpc(CidrBlock="10.1.2.3/16", **tagged("vpc", a="b"))["Vpc"]
    assert (made["State"], made["CidrBlock"]) == ("pending", "10.1.0.0/16")
    with refused("InvalidVpcID.NotFound"):
        aws.subnet(made["VpcId"])
    by_tag = [{"Name": "tag:a", "Values": ["b"]}]
    counts = []
    for seconds in (0, 4, 0, 0, 10):
        aws.wait(seconds)
        counts.append(len(aws.ec2.describe_vpcs(Filters=by_tag)["Vpcs"]))
    assert counts == [0, 1, 0, 1, 1]


def test_repeated_create_makes_a_second_vpc_without_dns_hostnames(aws):
    second = aws.vpc()
    assert aws.types() == ["security_group", "subnet", "vpc", "vpc"]
    ask = {"VpcId": second, "Attribute": "enableDnsHostnames"}
    assert aws.ec2.describe_vpc_attribute(**ask)["EnableDnsHostnames"] == {"Value": False}
    on = {"Value": True}
    with refused("InvalidParameterCombination"):
        aws.ec2.modify_vpc_attribute(VpcId=second, EnableDnsHostnames=on, EnableDnsSupport=on)
    aws.ec2.modify_vpc_attribute(VpcId=second, EnableDnsHostnames=on)
    assert aws.ec2.describe_vpc_attribute(**ask)["EnableDnsHostnames"] == on


@pytest.mark.parametrize(
    ("cidr", "zone", "code"),
    [
        ("10.0.0.128/25", "us-east-1a", "InvalidSubnet.Conflict"),
        ("10.9.0.0/24", "us-east-1a", "InvalidSubnet.Range"),
        ("10.0.9.0/29", "us-east-1a", "InvalidSubnet.Range"),
        ("10.0.9.0/24", "us-west-2a", "InvalidParameterValue"),
    ],
)
def test_bad_subnet_is_refused(aws, cidr, zone, code):
    with refused(code):
        aws.ec2.create_subnet(VpcId=aws.vpc_id, CidrBlock=cidr, AvailabilityZone=zone)


def test_vpc_goes_only_after_its_parts(aws):
    aws.ec2.delete_subnet(SubnetId=aws.subnet_id)
    with refused("DependencyViolation"):
        aws.ec2.delete_vpc(VpcId=aws.vpc_id)
    aws.ec2.delete_security_group(GroupId=aws.group_id)
    aws.ec2.delete_vpc(VpcId=aws.vpc_id)
    assert aws.types() == []
    assert aws.ec2.describe_security_groups()["SecurityGroups"] == []


def test_tags_are_checked_filtered_and_removed_by_value(aws):
    for bad in (tagged("subnet", a="b"), tagged("vpc"), tagged("vpc", **{"aws:x": "b"})):
        with refused("InvalidParameterValue"):
            aws.vpc(**bad)
    with refused("InvalidParameterValue", "filter"):
        aws.ec2.describe_vpcs(Filters=[{"Name": "colour", "Values": ["red"]}])
    aws.ec2.create_tags(Resources=[aws.vpc_id], Tags=[{"Key": "k", "Value": "a.b<&"}])

    def matches(value):
        return len(aws.ec2.describe_vpcs(Filters=[{"Name": "tag:k", "Values": [value]}])["Vpcs"])

    assert [matches(value) for value in ("a.b<&", "a*", r"a\*", "a?b??", "A*")] == [1, 1, 0, 1, 0]
    aws.ec2.delete_tags(Resources=[aws.vpc_id], Tags=[{"Key": "k", "Value": "other"}])
    assert aws.ec2.describe_tags()["Tags"][0]["Value"] == "a.b<&"
    aws.ec2.delete_tags(Resources=[aws.vpc_id], Tags=[{"Key": "k"}])
    assert matches("*") == 0


def test_nat_pins_its_address_subnet_and_gateway_until_deleted(aws):
    internet, allocation, routing = gateway(aws), address(aws), table(aws)
    key = nat(aws, allocation)
    assert [nat_after(aws, key, s)["State"] for s in (119, 1)] == ["pending", "available"]
    aws.ec2.create_route(RouteTableId=routing, DestinationCidrBlock="0.0.0.0/0", NatGatewayId=key)
    aws.ec2.delete_nat_gateway(NatGatewayId=key)
    steps = [
        ("InvalidIPAddress.InUse", aws.ec2.release_address, {"AllocationId": allocation}),
        ("DependencyViolation", aws.ec2.delete_subnet, {"SubnetId": aws.subnet_id}),
        (
            "DependencyViolation",
            aws.ec2.detach_internet_gateway,
            {"InternetGatewayId": internet, "VpcId": aws.vpc_id},
        ),
        ("DependencyViolation", aws.ec2.delete_internet_gateway, {"InternetGatewayId": internet}),
    ]
    for code, step, params in steps:
        with refused(code):
            step(**params)
    assert nat_after(aws, key, 60)["State"] == "deleted"
    assert routes(aws, routing)[1]["State"] == "blackhole"
    for _, step, params in steps:
        step(**params)
    assert aws.types() == ["route_table", "security_group", "vpc"]


def test_nat_fails_later_without_a_gateway_or_an_address(aws):
    assert nat_after(aws, nat(aws, address(aws)), 120)["FailureCode"] == "Gateway.NotAttached"
    gateway(aws)
    failed = nat_after(aws, nat(aws, "eipalloc-0"), 120)
    assert (failed["State"], failed["FailureCode"]) == ("failed", "InvalidAllocationID.NotFound")


def test_nat_token_replays_even_a_deleted_gateway_and_tag_filters_work(aws):
    gateway(aws)
    allocation = address(aws)
    key = aws.settled(nat(aws, allocation, ClientToken="t"))
    assert not aws.ec2.describe_nat_gateways(Filters=[{"Name": "tag:a", "Values": ["b"]}])[
        "NatGateways"
    ]
    with refused("IdempotentParameterMismatch"):
        nat(aws, address(aws), ClientToken="t")
    with refused("InvalidParameterValue", "64"):
        nat(aws, allocation, ClientToken="t" * 65)
    aws.settled(aws.ec2.delete_nat_gateway(NatGatewayId=key), 60)
    assert nat(aws, allocation, ClientToken="t") == key
    assert "nat_gateway" not in aws.types()


def test_route_needs_an_attached_gateway_and_a_free_destination(aws):
    key, internet = table(aws), gateway(aws, attach=False)
    route = {"RouteTableId": key, "DestinationCidrBlock": "0.0.0.0/0"}
    with refused("InvalidParameterValue", "different networks"):
        aws.ec2.create_route(**route, GatewayId=internet)
    aws.ec2.attach_internet_gateway(InternetGatewayId=internet, VpcId=aws.vpc_id)
    with refused("Resource.AlreadyAssociated"):
        aws.ec2.attach_internet_gateway(InternetGatewayId=internet, VpcId=aws.vpc_id)
    aws.ec2.create_route(**route, GatewayId=internet)
    with refused("RouteAlreadyExists"):
        aws.ec2.create_route(**route, GatewayId=internet)
    aws.ec2.replace_route(**route, GatewayId=internet)
    assert [each["GatewayId"] for each in routes(aws, key)] == ["local", internet]
    aws.ec2.delete_route(**route)
    with refused("InvalidRoute.NotFound"):
        aws.ec2.delete_route(**route)


def test_table_is_made_once_per_token_and_goes_after_its_association(aws):
    key, other = table(aws, ClientToken="t"), table(aws)
    assert table(aws, ClientToken="t") == key
    link = aws.ec2.associate_route_table(RouteTableId=other, SubnetId=aws.subnet_id)
    with refused("Resource.AlreadyAssociated"):
        aws.ec2.associate_route_table(RouteTableId=key, SubnetId=aws.subnet_id)
    moved = aws.ec2.replace_route_table_association(
        AssociationId=link["AssociationId"], RouteTableId=key
    )
    with refused("DependencyViolation"):
        aws.ec2.delete_route_table(RouteTableId=key)
    aws.ec2.disassociate_route_table(AssociationId=moved["NewAssociationId"])
    aws.ec2.delete_route_table(RouteTableId=key)
    assert aws.types().count("route_table") == 1


def test_gateway_endpoint_adds_a_route_and_reports_failed_deletes_in_the_response(aws):
    routing = table(aws)
    request = {"VpcId": aws.vpc_id, "ServiceName": S3, "RouteTableIds": [routing]}
    first, again = (aws.ec2.create_vpc_endpoint(**request, ClientToken="t") for _ in range(2))
    key = aws.settled(first["VpcEndpoint"]["VpcEndpointId"])
    assert again["VpcEndpoint"]["VpcEndpointId"] == routes(aws, routing)[1]["GatewayId"] == key
    with refused("RouteAlreadyExists"):
        aws.ec2.create_vpc_endpoint(**request)
    aws.ec2.modify_vpc_endpoint(VpcEndpointId=key, RemoveRouteTableIds=[routing])
    assert len(routes(aws, routing)) == 1
    failures = aws.settled(aws.ec2.delete_vpc_endpoints(VpcEndpointIds=[key, "vpce-0"]))
    assert [each["ResourceId"] for each in failures["Unsuccessful"]] == ["vpce-0"]
    assert "vpc_endpoint" not in aws.types()


def test_interface_endpoint_needs_dns_and_pins_its_group(aws):
    request = {
        "VpcId": aws.vpc_id,
        "VpcEndpointType": "Interface",
        "ServiceName": "com.amazonaws.us-east-1.ecs",
        "SubnetIds": [aws.subnet_id],
        "SecurityGroupIds": [aws.group_id],
    }
    with refused("InvalidParameter", "enableDnsHostnames"):
        aws.ec2.create_vpc_endpoint(**request)
    with refused("InvalidServiceName"):
        aws.ec2.create_vpc_endpoint(**request | {"ServiceName": "com.amazonaws.us-west-2.ecs"})
    aws.ec2.modify_vpc_attribute(VpcId=aws.vpc_id, EnableDnsHostnames={"Value": True})
    aws.ec2.create_vpc_endpoint(**request)
    with refused("DependencyViolation"):
        aws.ec2.delete_security_group(GroupId=aws.group_id)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("NODES", "InvalidGroup.Duplicate"),
        ("sg-1", "InvalidParameterValue"),
        ("it's", "InvalidParameterValue"),
    ],
)
def test_bad_group_name_is_refused(aws, name, code):
    with refused(code):
        aws.group(aws.vpc_id, name)


def test_rules_merge_refuse_duplicates_and_pin_the_group_they_name(aws):
    nfs = aws.group(aws.vpc_id, "nfs")
    from_nodes = {"GroupId": nfs, "IpPermissions": tcp(2049, aws.group_id)}
    aws.ec2.authorize_security_group_ingress(**from_nodes)
    aws.ec2.authorize_security_group_ingress(GroupId=nfs, IpPermissions=tcp(2049))
    group = aws.ec2.describe_security_groups(GroupIds=[nfs])["SecurityGroups"][0]
    (merged,), (egress,) = group["IpPermissions"], group["IpPermissionsEgress"]
    assert (len(merged["IpRanges"]), merged["UserIdGroupPairs"][0]["GroupId"]) == (1, aws.group_id)
    assert (egress["IpProtocol"], "FromPort" in egress) == ("-1", False)
    with refused("InvalidPermission.Duplicate"):
        aws.ec2.authorize_security_group_ingress(GroupId=nfs, IpPermissions=tcp(22) + tcp(2049))
    with refused("InvalidPermission.NotFound"):
        aws.ec2.revoke_security_group_ingress(GroupId=nfs, IpPermissions=tcp(22))
    with refused("DependencyViolation"):
        aws.ec2.delete_security_group(GroupId=aws.group_id)
    aws.ec2.revoke_security_group_ingress(**from_nodes)
    aws.ec2.delete_security_group(GroupId=aws.group_id)


def test_rule_can_be_revoked_by_id(aws):
    mine = [{"Name": "group-id", "Values": [aws.group_id]}]
    (rule,) = aws.ec2.describe_security_group_rules(Filters=mine)["SecurityGroupRules"]
    ids = [rule["SecurityGroupRuleId"]]
    aws.ec2.revoke_security_group_egress(GroupId=aws.group_id, SecurityGroupRuleIds=ids)
    assert aws.ec2.describe_security_group_rules(Filters=mine)["SecurityGroupRules"] == []


def test_template_tokens_names_and_user_data_are_checked(aws):
    key = aws.template(ClientToken="t")
    assert aws.template(ClientToken="t") == key
    with refused("InvalidLaunchTemplateName.AlreadyExistsException"):
        aws.template()
    with refused("InvalidLaunchTemplateName.MalformedException"):
        aws.template("a b c")
    with refused("InvalidUserData.Malformed"):
        aws.template("big", "x" * 16385)
    aws.ec2.delete_launch_template(LaunchTemplateName="nodes")
    with refused("InvalidLaunchTemplateName.NotFoundException"):
        aws.ec2.describe_launch_templates(LaunchTemplateNames=["nodes"])


def test_template_version_is_made_once_per_token_and_is_not_the_default(aws):
    named = {"LaunchTemplateId": aws.template()}
    data = {"UserData": b64("two"), "MetadataOptions": {"HttpTokens": "required"}}
    for _ in range(2):
        aws.ec2.create_launch_template_version(**named, LaunchTemplateData=data, ClientToken="v")
    found = aws.ec2.describe_launch_template_versions(**named, Versions=["$Latest", "$Default"])
    latest, default = found["LaunchTemplateVersions"]
    assert (latest["VersionNumber"], latest["LaunchTemplateData"]) == (2, data)
    assert default["VersionNumber"] == 1
    result = aws.ec2.delete_launch_template_versions(**named, Versions=["1", "2"])
    assert result["UnsuccessfullyDeletedLaunchTemplateVersions"][0]["VersionNumber"] == 1
    with refused("InvalidLaunchTemplateId.VersionNotFound"):
        aws.ec2.describe_launch_template_versions(**named, Versions=["2"])


def test_placement_group_is_unique_and_pinned_by_instances(aws):
    aws.settled(aws.ec2.create_placement_group(GroupName="mpi", Strategy="cluster"))
    with refused("InvalidPlacementGroup.Duplicate"):
        aws.ec2.create_placement_group(GroupName="mpi", Strategy="cluster")
    aws.profile().environment(placementGroup="mpi", minvCpus=16)
    aws.change(state="DISABLED")
    with refused("InvalidPlacementGroup.InUse"):
        aws.ec2.delete_placement_group(GroupName="mpi")
    aws.settled(aws.batch.delete_compute_environment(computeEnvironment="env"), 45)
    aws.ec2.delete_placement_group(GroupName="mpi")
    with refused("InvalidPlacementGroup.Unknown"):
        aws.ec2.describe_placement_groups(GroupNames=["mpi"])


@pytest.mark.parametrize(
    ("name", "vcpus", "architecture", "efa"),
    [
        ("c5.4xlarge", 16, "x86_64", False),
        ("m6i.large", 2, "x86_64", False),
        ("g4dn.xlarge", 4, "x86_64", False),
        ("p4d.24xlarge", 96, "x86_64", True),
        ("p5.48xlarge", 192, "x86_64", True),
        ("hpc6a.48xlarge", 96, "x86_64", True),
        ("c7g.16xlarge", 64, "arm64", True),
    ],
)
def test_instance_type_is_described(local, name, vcpus, architecture, efa):
    ohio = local.cloud.client("ec2", "us-east-2")
    (found,) = ohio.describe_instance_types(InstanceTypes=[name])["InstanceTypes"]
    assert found["VCpuInfo"]["DefaultVCpus"] == vcpus
    assert found["ProcessorInfo"]["SupportedArchitectures"] == [architecture]
    assert found["NetworkInfo"]["EfaSupported"] is efa


def test_offerings_differ_by_region_and_zone(aws):
    with refused("InvalidInstanceType"):
        aws.ec2.describe_instance_types(InstanceTypes=["hpc6a.48xlarge"])
    pages = aws.ec2.get_paginator("describe_instance_type_offerings").paginate(
        LocationType="availability-zone", Filters=[{"Name": "instance-type", "Values": ["c5.4x*"]}]
    )
    zones = {
        each["ZoneName"] for each in aws.ec2.describe_availability_zones()["AvailabilityZones"]
    }
    assert zones - set(pages.search("InstanceTypeOfferings[].Location")) == {"us-east-1e"}
    (gpu,) = aws.ec2.describe_instance_types(InstanceTypes=["p4d.24xlarge"])["InstanceTypes"]
    assert gpu["GpuInfo"]["Gpus"][0]["Count"] == 8
