from tests.sandbox.cloud.helpers import refused


def only(name, value):
    return [{"Name": name, "Values": [value]}]


def test_each_vpc_has_a_default_acl_with_its_subnets(aws):
    vpc = aws.vpc()
    subnet = aws.subnet(vpc)
    (acl,) = aws.ec2.describe_network_acls(Filters=only("vpc-id", vpc))["NetworkAcls"]
    assert acl["IsDefault"]
    assert [each["SubnetId"] for each in acl["Associations"]] == [subnet]
    with refused("InvalidNetworkAclID.NotFound"):
        aws.ec2.describe_network_acls(NetworkAclIds=["acl-0"])


def test_a_prefix_list_is_found_by_its_service(aws):
    name = "com.amazonaws.us-east-1.s3"
    (found,) = aws.ec2.describe_prefix_lists(Filters=only("prefix-list-name", name))["PrefixLists"]
    assert found["PrefixListId"] == "pl-63a5400a"


def test_a_nat_gateway_keeps_its_address_until_it_has_gone(aws):
    ec2, vpc = aws.ec2, aws.vpc()
    gateway = aws.settled(ec2.create_internet_gateway())["InternetGateway"]["InternetGatewayId"]
    ec2.attach_internet_gateway(InternetGatewayId=gateway, VpcId=vpc)
    key = aws.settled(ec2.allocate_address())["AllocationId"]
    nat = aws.settled(ec2.create_nat_gateway(SubnetId=aws.subnet(vpc), AllocationId=key), 130)
    (address,) = ec2.describe_addresses()["Addresses"]
    assert ec2.describe_addresses_attribute(AllocationIds=[key])["Addresses"] == [
        {"AllocationId": key, "PublicIp": address["PublicIp"]}
    ]
    with refused("AuthFailure"):
        ec2.disassociate_address(AssociationId=address["AssociationId"])
    aws.settled(ec2.delete_nat_gateway(NatGatewayId=nat["NatGateway"]["NatGatewayId"]), 70)
    with refused("InvalidAssociationID.NotFound"):
        ec2.disassociate_address(AssociationId=address["AssociationId"])
