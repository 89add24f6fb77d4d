"""A VPC endpoint. Properties: vpc, service, type, tags; for a Gateway, route_tables; for an
Interface, subnets, security_groups and private_dns."""

import re
from functools import cache

from botocore.loaders import create_loader

from hpcplane.engine.faults import DeniedError, ForbiddenError, NotYetError
from hpcplane.engine.kind import Created, Observed, Phase, Target
from hpcplane.model.base import Json
from hpcplane.providers.aws import ec2
from hpcplane.providers.aws.cloud import Aws

_LISTS = {
    "route_tables": "RouteTableIds",
    "subnets": "SubnetIds",
    "security_groups": "SecurityGroupIds",
}
_PARAMETERS = {
    "vpc": "VpcId",
    "service": "ServiceName",
    "type": "VpcEndpointType",
    "private_dns": "PrivateDnsEnabled",
    **_LISTS,
}


@cache
def domain(region: str) -> str:
    """Of its partition, such as amazonaws.eu."""
    partitions = create_loader().load_data("partitions")["partitions"]
    found = (p["outputs"]["dnsSuffix"] for p in partitions if re.match(p["regionRegex"], region))
    return next(found, "amazonaws.com")


def service_name(service: str, region: str) -> str:
    # Of the services that nodes need, only these are named after their partition's domain.
    # [aws-cdk: aws-ec2/lib/vpc-endpoint.ts]
    in_china = service in ("batch", "sts") and region.startswith("cn-")
    local = in_china or service in ("ecr.api", "ecr.dkr")
    prefix = ".".join(reversed(domain(region).split("."))) if local else "com.amazonaws"
    return f"{prefix}.{region}.{service}"


class Endpoint(ec2.Ec2Kind):
    name = "aws.vpc_endpoint"
    replace_on = frozenset({"vpc", "service", "type"})
    sets = frozenset(_LISTS)
    exclusive = True  # Only one can hold a service's DNS name, or its route in a table.
    typical_seconds = 45

    resource_type = "vpc-endpoint"
    describe_operation = "describe_vpc_endpoints"
    items_field = "VpcEndpoints"
    id_field = "VpcEndpointId"
    id_filter = "vpc-endpoint-id"

    def read(self, cloud: Aws, target: Target, item: Json) -> Observed:
        properties = {
            "vpc": item["VpcId"],
            "service": item["ServiceName"],
            "type": item["VpcEndpointType"],
            "private_dns": item.get("PrivateDnsEnabled", False),
            "route_tables": item.get("RouteTableIds", []),
            "subnets": item.get("SubnetIds", []),
            "security_groups": [group["GroupId"] for group in item.get("Groups", [])],
        }
        phase, message = self.phase(item), ""
        if phase is Phase.FAILED:
            cause = item.get("LastError", {}).get("Message") or self.state(item)
            message = f"The endpoint is unusable ({cause}). Send repair_cluster to replace it."
        return Observed(item["VpcEndpointId"], phase, properties, message=message)

    def create(self, cloud: Aws, target: Target) -> Created:
        given = target.properties
        answer = self.make(
            cloud,
            target,
            "create_vpc_endpoint",
            ClientToken=target.token,
            **{field: given[name] for name, field in _PARAMETERS.items() if name in given},
        )
        return Created(answer["VpcEndpoint"]["VpcEndpointId"])

    def change(
        self, cloud: Aws, target: Target, observed: Observed, changed: frozenset[str]
    ) -> None:
        changes: Json = {}
        if "private_dns" in changed:
            changes["PrivateDnsEnabled"] = target.properties["private_dns"]
        for name in changed & _LISTS.keys():
            wanted, actual = set(target.properties[name]), set(observed.properties[name])
            for verb, ids in (("Add", wanted - actual), ("Remove", actual - wanted)):
                if ids:
                    changes[verb + _LISTS[name]] = sorted(ids)
        ec2.call(cloud, "modify_vpc_endpoint", VpcEndpointId=observed.id, **changes)

    def delete(self, cloud: Aws, target: Target, observed: Observed) -> bool:
        if observed.phase is Phase.DELETING:
            return True
        answer = ec2.call(cloud, "delete_vpc_endpoints", VpcEndpointIds=[observed.id])
        # This call reports its failures in a successful answer.
        for failure in answer.get("Unsuccessful", []):
            code, text = failure["Error"]["Code"], failure["Error"].get("Message", "")
            final = ForbiddenError if code == "UnauthorizedOperation" else DeniedError
            fault = NotYetError if code in ec2.NOT_YET else final
            raise fault(f"ec2:DeleteVpcEndpoints answered {code}: {text}", code=code)
        return True
