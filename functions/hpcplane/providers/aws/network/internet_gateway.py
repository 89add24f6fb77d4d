"""An internet gateway. Properties: vpc (what it is attached to), tags."""

from hpcplane.engine.kind import Created, Observed, Target
from hpcplane.model.base import Json
from hpcplane.providers.aws import ec2
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.network import users

_STALE = frozenset({"Resource.AlreadyAssociated", "Gateway.NotAttached"})


class InternetGateway(ec2.Ec2Kind):
    name = "aws.internet_gateway"
    repeatable_create = False
    exclusive = True  # A VPC takes one.

    resource_type = "internet-gateway"
    describe_operation = "describe_internet_gateways"
    items_field = "InternetGateways"
    id_field = "InternetGatewayId"
    id_filter = "internet-gateway-id"

    def read(self, cloud: Aws, target: Target, item: Json) -> Observed:
        attached = (a["VpcId"] for a in item.get("Attachments", []) if a["State"] != "detached")
        return Observed(item["InternetGatewayId"], properties={"vpc": next(attached, None)})

    def create(self, cloud: Aws, target: Target) -> Created:
        answer = self.make(cloud, target, "create_internet_gateway")
        return Created(answer["InternetGateway"]["InternetGatewayId"])

    def change(
        self, cloud: Aws, target: Target, observed: Observed, changed: frozenset[str]
    ) -> None:
        if observed.properties["vpc"]:
            _link(cloud, "detach_internet_gateway", observed.id, observed.properties["vpc"])
        _link(cloud, "attach_internet_gateway", observed.id, target.properties["vpc"])

    def delete(self, cloud: Aws, target: Target, observed: Observed) -> bool:
        if vpc_id := observed.properties["vpc"]:
            with users.naming(observed.id, users.of_internet_gateway(cloud, vpc_id)):
                _link(cloud, "detach_internet_gateway", observed.id, vpc_id)
            return False
        ec2.call(cloud, "delete_internet_gateway", InternetGatewayId=observed.id)
        return True


def _link(cloud: Aws, operation: str, gateway_id: str, vpc_id: str) -> None:
    ec2.call(cloud, operation, retry_on=_STALE, InternetGatewayId=gateway_id, VpcId=vpc_id)
