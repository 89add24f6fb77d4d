import pytest
from botocore.exceptions import ClientError, ParamValidationError

from hpcplane.sandbox.cloud import ApiError, Faults, throttling_error
from tests.sandbox.cloud.helpers import Account, refused, tagged


def test_new_cloud_is_empty_including_what_moto_holds(local):
    local.vpc()
    local.cloud.client("ssm").put_parameter(Name="/p", Value="v", Type="String")
    fresh = Account()
    assert fresh.cloud.inventory() == []
    assert fresh.ec2.describe_vpcs()["Vpcs"] == []
    with pytest.raises(fresh.cloud.client("ssm").exceptions.ParameterNotFound):
        fresh.cloud.client("ssm").get_parameter(Name="/p")


def test_accounts_and_regions_are_apart(local):
    local.vpc()
    assert local.cloud.client("ec2", "us-west-2").describe_vpcs()["Vpcs"] == []
    assert local.cloud.client("ec2", account="1" * 12).describe_vpcs()["Vpcs"] == []
    assert local.cloud.client("sts", account="1" * 12).get_caller_identity()["Account"] == "1" * 12


def test_client_validates_parameters_before_any_call(local):
    with pytest.raises(ParamValidationError):
        local.ec2.create_vpc(Cidr="10.0.0.0/16")
    assert local.cloud.calls == []


def test_calls_are_recorded_with_filled_in_tokens(local):
    local.ec2.create_route_table(VpcId=local.vpc())
    local.ec2.describe_vpcs()
    assert [call.writes for call in local.cloud.calls] == [True, True, False]
    assert local.cloud.calls[1].params["ClientToken"]


def test_death_after_a_call_reaches_the_caller_and_keeps_the_effect(local):
    def die(call, proceed):
        proceed()
        raise KeyboardInterrupt

    local.cloud.interceptors.append(die)
    with pytest.raises(KeyboardInterrupt):
        local.vpc()
    assert local.types() == ["vpc"]


def test_held_call_can_arrive_during_a_later_one(local):
    held = []

    def delay(call, proceed):
        if call.writes:
            held.append(proceed)
            raise ApiError("RequestTimeout", "late", 408)
        held.pop()()
        return proceed()

    local.cloud.interceptors.append(delay)
    with refused("RequestTimeout"):
        local.vpc()
    assert local.types() == []
    local.ec2.describe_vpcs()
    assert local.types() == ["vpc"]


def test_editing_a_response_leaves_the_cloud_alone(local):
    local.vpc()
    local.ec2.describe_vpcs()["Vpcs"][0]["CidrBlockAssociationSet"].clear()
    assert local.ec2.describe_vpcs()["Vpcs"][0]["CidrBlockAssociationSet"]


def test_operation_without_rules_says_so(aws):
    with refused("NotImplemented", "ec2:DescribeVpcPeeringConnections"):
        aws.ec2.describe_vpc_peering_connections()


def test_durations_follow_time_scale_and_seeded_jitter():
    def seconds_to_available(**options):
        aws = Account(**options)
        aws.ec2.create_vpc(CidrBlock="10.0.0.0/16")
        start = aws.now
        while aws.cloud.inventory()[0].data["State"] == "pending":
            aws.wait(1)
        return aws.now - start

    assert seconds_to_available(time_scale=50) == 100
    varied = [seconds_to_available(time_scale=50, jitter=0.5, seed=s) for s in (1, 1, 2)]
    assert varied[0] == varied[1] != varied[2]
    assert all(50 <= seconds <= 150 for seconds in varied)


def test_pages_are_small_whatever_is_asked(aws):
    made = {aws.subnet_id, aws.subnet(aws.vpc_id, 1), aws.subnet(aws.vpc_id, 2)}
    assert len(aws.ec2.describe_subnets(MaxResults=100)["Subnets"]) == 2
    assert (
        set(aws.ec2.get_paginator("describe_subnets").paginate().search("Subnets[].SubnetId"))
        == made
    )
    aws.cloud.faults.page_size = None
    assert len(aws.ec2.describe_subnets()["Subnets"]) == 3


def test_bucket_empties_refills_and_can_be_switched_off(aws):
    def spend(count):
        for _ in range(count):
            aws.ec2.delete_vpc_endpoints(VpcEndpointIds=["vpce-1"])

    spend(4)
    with refused("RequestLimitExceeded"):
        spend(1)
    aws.wait(4)
    spend(1)
    with refused("RequestLimitExceeded"):
        spend(1)
    aws.cloud.faults.rate_limits = False
    spend(5)


@pytest.mark.parametrize(
    ("service", "verb"),
    [
        ("ec2", "describe_vpcs"),
        ("iam", "list_roles"),
        ("efs", "describe_file_systems"),
        ("fsx", "describe_file_systems"),
        ("batch", "describe_job_queues"),
    ],
)
def test_throttle_fault_gives_the_services_own_error(aws, service, verb):
    aws.cloud.set_faults(Faults(throttle_share=1))
    with pytest.raises(ClientError) as caught:
        getattr(getattr(aws, service), verb)()
    expected = throttling_error(service)
    assert caught.value.response["Error"]["Code"] == expected.code
    assert caught.value.response["ResponseMetadata"]["HTTPStatusCode"] == expected.status


def test_lost_response_fault_hides_a_write_that_took_effect(aws):
    aws.cloud.set_faults(Faults(lose_response_share=1))
    with refused("InternalError"):
        aws.ec2.allocate_address()
    assert "address" in aws.types()


@pytest.mark.parametrize(
    ("quota", "code", "make"),
    [
        ("vpcs", "VpcLimitExceeded", lambda a: a.vpc()),
        ("subnets_per_vpc", "SubnetLimitExceeded", lambda a: a.subnet(a.vpc_id, 1)),
        ("addresses", "AddressLimitExceeded", lambda a: a.ec2.allocate_address()),
        ("security_groups", "SecurityGroupLimitExceeded", lambda a: a.group(a.vpc_id, "b")),
        ("launch_templates", "LaunchTemplateLimitExceeded", lambda a: a.template()),
        ("roles", "LimitExceeded", lambda a: a.profile()),
        ("file_systems", "FileSystemLimitExceeded", lambda a: a.efs.create_file_system()),
        ("compute_environments", "ClientException", lambda a: a.environment()),
        ("job_queues", "ClientException", lambda a: (a.profile().environment(), a.queue())),
        (
            "internet_gateways",
            "InternetGatewayLimitExceeded",
            lambda a: a.ec2.create_internet_gateway(),
        ),
    ],
)
def test_quota_refuses_a_create(local, quota, code, make):
    local.network().cloud.quotas[quota] = 0
    with refused(code, "(?i)limit"):
        make(local)


def test_tag_search_spans_services_and_misses_what_is_new(local, server):
    labels = [{"Key": "team", "Value": "a"}]
    system = local.efs.create_file_system(Tags=labels)["FileSystemArn"]
    local.ec2.create_vpc(CidrBlock="10.0.0.0/16", **tagged("vpc", team="a"))
    tagging = server.client("resourcegroupstaggingapi")
    server.serve(local)

    def search(value="a", **more):
        found = tagging.get_resources(TagFilters=[{"Key": "team", "Values": [value]}], **more)
        return [each["ResourceARN"] for each in found["ResourceTagMappingList"]]

    assert search() == [system]
    local.wait()
    assert [len(search()), len(search("b")), len(search(ResourceTypeFilters=["ec2:vpc"]))] == [
        2,
        0,
        1,
    ]
