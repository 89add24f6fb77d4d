"""A NAT gateway. Properties: subnet, elastic_ip, tags."""

from hpcplane.engine.kind import Created, Observed, Phase, Target
from hpcplane.model.base import Json
from hpcplane.providers.aws import ec2
from hpcplane.providers.aws.cloud import Aws


class NatGateway(ec2.Ec2Kind):
    name = "aws.nat_gateway"
    replace_on = frozenset({"subnet", "elastic_ip"})
    exclusive = True  # Only one can hold the address.
    typical_seconds = 100

    resource_type = "natgateway"
    describe_operation = "describe_nat_gateways"
    items_field = "NatGateways"
    id_field = "NatGatewayId"
    id_filter = "nat-gateway-id"
    filters_parameter = "Filter"

    def read(self, cloud: Aws, target: Target, item: Json) -> Observed:
        primary = (a for a in item.get("NatGatewayAddresses", []) if a.get("IsPrimary", True))
        properties = {
            "subnet": item.get("SubnetId"),
            "elastic_ip": next((address.get("AllocationId") for address in primary), None),
        }
        phase, message = self.phase(item), ""
        if phase is Phase.FAILED:
            message = (
                f"{item.get('FailureCode')}: {item.get('FailureMessage', '').rstrip('.')}. "
                "Send the request again under a new key, which makes a new gateway."
            )
        return Observed(item["NatGatewayId"], phase, properties, message=message)

    def create(self, cloud: Aws, target: Target) -> Created:
        answer = self.make(
            cloud,
            target,
            "create_nat_gateway",
            ClientToken=target.token,
            SubnetId=target.properties["subnet"],
            AllocationId=target.properties["elastic_ip"],
        )
        return Created(answer["NatGateway"]["NatGatewayId"])

    def delete(self, cloud: Aws, target: Target, observed: Observed) -> bool:
        if observed.phase is not Phase.DELETING:
            ec2.call(cloud, "delete_nat_gateway", NatGatewayId=observed.id)
        return True
