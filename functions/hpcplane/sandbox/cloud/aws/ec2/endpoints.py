"""VPC endpoints, of the gateway and interface types."""

import json

from hpcplane.sandbox.cloud.aws.ec2 import catalog, common, security_groups, vpcs
from hpcplane.sandbox.cloud.aws.ec2.common import find, shown
from hpcplane.sandbox.cloud.calls import ApiError, Json, pick
from hpcplane.sandbox.cloud.registry import operation
from hpcplane.sandbox.cloud.world import BRIEF_SECONDS, Region, Resource

_SECONDS = {"Gateway": BRIEF_SECONDS, "Interface": 60.0}  # [unconfirmed]
_PREFIX_LISTS = {"s3": "pl-63a5400a", "dynamodb": "pl-02cd2c6b"}
# [docs] "AWS services that integrate with AWS PrivateLink": those that a cluster may need.
_SERVICES = (
    *_PREFIX_LISTS,
    *("batch", "ec2", "ec2messages", "ecr.api", "ecr.dkr", "ecs", "ecs-agent", "ecs-telemetry"),
    *("elasticfilesystem", "events", "fsx", "kms", "logs", "monitoring", "pcs", "secretsmanager"),
    *("guardduty-data", "sns", "sqs", "ssm", "ssmmessages", "sts"),
)
# [aws-cdk: aws-ec2/lib/vpc-endpoint.ts] In China, these names start with `cn.`.
_PREFIXED_IN_CHINA = (
    *("batch", "ec2", "ecr.api", "ecr.dkr", "elasticfilesystem", "fsx", "monitoring"),
    *("sqs", "sts"),
)
# Every Region has this PrivateLink service, so that examples with a proxy need no set-up.
_SAMPLE_SERVICE, _SAMPLE_HOST = "vpce-svc-0123456789abcdef0", "proxy.example.com"
_OPEN_POLICY = {
    "Version": "2008-10-17",
    "Statement": [{"Effect": "Allow", "Principal": "*", "Action": "*", "Resource": "*"}],
}


def _full_name(region: Region, short: str) -> str:
    if region.name == "eusc-de-east-1" and short in ("ecr.api", "ecr.dkr"):
        return f"eu.amazonaws.{region.name}.{short}"  # [aws-cdk: aws-ec2/lib/vpc-endpoint.ts]
    prefix = "cn." if region.name.startswith("cn-") and short in _PREFIXED_IN_CHINA else ""
    return f"{prefix}com.amazonaws.{region.name}.{short}"


def _short_name(region: Region, service_name: str) -> str:
    if service_name == f"com.amazonaws.vpce.{region.name}.{_SAMPLE_SERVICE}":
        return _SAMPLE_SERVICE
    short = service_name.partition(f".{region.name}.")[2]
    if short not in _SERVICES or service_name != _full_name(region, short):
        message = f"The Vpc Endpoint Service '{service_name}' does not exist"
        raise ApiError("InvalidServiceName", message)  # [docs] Error codes
    return short


def _members(region: Region, kind: str, ids: list[str], vpc_id: str) -> list[Resource]:
    found = [find(region, kind, key) for key in ids]
    if any(each.data["VpcId"] != vpc_id for each in found):  # [unconfirmed]
        raise ApiError("InvalidParameter", f"Every {kind} must belong to {vpc_id}.")
    return found


def _check_wiring(region: Region, data: Json, own_id: str | None = None) -> list[Resource]:
    """Check an endpoint's tables, groups and subnets, and return the subnets."""
    vpc_id = data["VpcId"]
    foreign = ["SubnetIds", "Groups", "PrivateDnsEnabled"]
    if any(
        data[key]
        for key in (foreign if data["VpcEndpointType"] == "Gateway" else ["RouteTableIds"])
    ):
        # [model]
        raise ApiError("InvalidParameter", "A parameter does not apply to this endpoint type.")
    _members(region, "route_table", data["RouteTableIds"], vpc_id)
    _members(region, "security_group", [each["GroupId"] for each in data["Groups"]], vpc_id)
    subnets = _members(region, "subnet", data["SubnetIds"], vpc_id)
    if len({each.data["AvailabilityZone"] for each in subnets}) < len(subnets):  # [model]
        raise ApiError("DuplicateSubnetsInSameZone", "Found another subnet in the same zone.")
    vpc = region.listed("vpc")[vpc_id].notes
    if data["PrivateDnsEnabled"] and not (vpc["EnableDnsSupport"] and vpc["EnableDnsHostnames"]):
        message = "Private DNS requires both enableDnsSupport and enableDnsHostnames"
        raise ApiError("InvalidParameter", message)  # [model]
    for other in region.all("vpc_endpoint", VpcId=vpc_id, ServiceName=data["ServiceName"]):
        if other.id == own_id:
            continue
        if set(other.data["RouteTableIds"]) & set(data["RouteTableIds"]):  # [issue]
            raise ApiError("RouteAlreadyExists", "The table already has a route to the service.")
        if other.data["PrivateDnsEnabled"] and data["PrivateDnsEnabled"]:  # [issue]
            raise ApiError("InvalidParameter", "There is already a conflicting DNS domain.")
    return subnets


def _plug_in(region: Region, endpoint: Resource, subnets: list[Resource]) -> None:
    vpcs.release_interfaces(region, endpoint)
    groups = [each["GroupId"] for each in endpoint.data["Groups"]]
    endpoint.data["NetworkInterfaceIds"] = [
        vpcs.add_interface(region, endpoint, each, groups, "vpc_endpoint").id for each in subnets
    ]


def _make(region: Region, params: Json) -> Resource:
    vpc = find(region, "vpc", params["VpcId"])
    short = _short_name(region, common.required(params, "ServiceName"))  # [unconfirmed]
    kind = params.get("VpcEndpointType", "Gateway")
    if kind not in _SECONDS or (kind == "Gateway" and short not in _PREFIX_LISTS):
        # [cdk-preflight: pf-ec2-vpce-gateway-service]
        raise ApiError("InvalidParameter", f"Endpoint type ({kind}) does not match the service.")
    groups = params.get("SecurityGroupIds", [])
    if kind == "Gateway":
        error = ApiError("VpcEndpointLimitExceeded", "The maximum number of endpoints was reached.")
        used = len(region.all("vpc_endpoint", VpcEndpointType=kind))
        region.check_quota("gateway_endpoints", used, error)  # [docs] Error codes
    elif not groups:  # [model]
        groups = [security_groups.default_group(region, vpc.id).id]
    data = {
        "VpcId": vpc.id,
        "ServiceName": params["ServiceName"],
        "VpcEndpointType": kind,
        "State": "pending",
        "RouteTableIds": params.get("RouteTableIds", []),
        "SubnetIds": params.get("SubnetIds", []),
        "Groups": [{"GroupId": key} for key in groups],
        "PrivateDnsEnabled": params.get("PrivateDnsEnabled", kind == "Interface"),
        "PolicyDocument": params.get("PolicyDocument", json.dumps(_OPEN_POLICY)),
        "CreationTimestamp": region.timestamp,
        "OwnerId": region.account,
    }
    subnets = _check_wiring(region, data)
    endpoint = common.create(region, "vpc_endpoint", params, data)
    endpoint.notes["prefix_list"] = _PREFIX_LISTS.get(short)
    _plug_in(region, endpoint, subnets)
    region.settle(endpoint, _SECONDS[kind], State="available")
    return endpoint


@operation("ec2", "CreateVpcEndpoint")
def create_vpc_endpoint(region: Region, params: Json) -> Json:
    endpoint = common.once(region, "vpc_endpoint", params, lambda: _make(region, params))
    return {"VpcEndpoint": shown(endpoint), **pick(params, "ClientToken")}


@operation("ec2", "DescribeVpcEndpoints")
def describe_vpc_endpoints(region: Region, params: Json) -> Json:
    fields = {
        "vpc-endpoint-id": "VpcEndpointId",
        "vpc-id": "VpcId",
        "service-name": "ServiceName",
        "vpc-endpoint-state": "State",
        "vpc-endpoint-type": "VpcEndpointType",
    }
    return common.describe(region, "vpc_endpoint", params, "VpcEndpoints", fields)


@operation("ec2", "ModifyVpcEndpoint")
def modify_vpc_endpoint(region: Region, params: Json) -> Json:
    endpoint = find(region, "vpc_endpoint", params["VpcEndpointId"])

    def edited(current: list[str], name: str) -> list[str]:
        both = dict.fromkeys(current + params.get(f"Add{name}", []))
        return [key for key in both if key not in params.get(f"Remove{name}", [])]

    data = endpoint.data | pick(params, "PolicyDocument", "PrivateDnsEnabled")
    if params.get("ResetPolicy"):
        data["PolicyDocument"] = json.dumps(_OPEN_POLICY)
    data["RouteTableIds"] = edited(data["RouteTableIds"], "RouteTableIds")
    data["SubnetIds"] = edited(data["SubnetIds"], "SubnetIds")
    groups = edited([each["GroupId"] for each in data["Groups"]], "SecurityGroupIds")
    data["Groups"] = [{"GroupId": key} for key in groups]
    subnets = _check_wiring(region, data, endpoint.id)
    endpoint.data = data
    _plug_in(region, endpoint, subnets)
    return {"Return": True}


def _delete(region: Region, endpoint: Resource) -> None:
    def finish() -> None:
        vpcs.release_interfaces(region, endpoint)
        region.remove(endpoint)

    endpoint.data["State"] = "deleting"
    region.after(_SECONDS[endpoint.data["VpcEndpointType"]], finish)


@operation("ec2", "DeleteVpcEndpoints")
def delete_vpc_endpoints(region: Region, params: Json) -> Json:
    failures = []  # [model] Failures are reported in the response, not raised.
    for key in params["VpcEndpointIds"]:
        try:
            _delete(region, find(region, "vpc_endpoint", key))
        except ApiError as error:
            details = {"Code": "InvalidVpcEndpoint.NotFound", "Message": error.message}  # [tf]
            failures.append({"ResourceId": key, "Error": details})
    return {"Unsuccessful": failures}


@operation("ec2", "DescribeVpcEndpointServices")
def describe_vpc_endpoint_services(region: Region, params: Json) -> Json:
    names = params.get("ServiceNames") or [_full_name(region, short) for short in _SERVICES]
    fields = {"service-name": "ServiceName", "service-type": "ServiceType.ServiceType"}
    matches = common.matcher(params, fields)
    rows = [
        {
            "ServiceName": name,
            "ServiceType": [{"ServiceType": kind}],
            "AvailabilityZones": list(catalog.zones(region.name)),
            "AcceptanceRequired": False,
            **({"PrivateDnsName": _SAMPLE_HOST} if name.endswith(_SAMPLE_SERVICE) else {}),
        }
        for name in names
        for kind in _SECONDS
        if _short_name(region, name) in _PREFIX_LISTS or kind == "Interface"
    ]
    found = [row for row in rows if matches(row, {})]
    return {"ServiceDetails": found, "ServiceNames": [row["ServiceName"] for row in found]}
