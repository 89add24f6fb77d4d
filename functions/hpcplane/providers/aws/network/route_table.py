"""A route table. Properties: vpc, routes, subnets (those associated with it), tags."""

from collections.abc import Iterator

from hpcplane.engine.blueprint import Ref
from hpcplane.engine.kind import Created, Observed, Target
from hpcplane.model.base import Json
from hpcplane.providers.aws import ec2
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.network import users

_DESTINATIONS = ("DestinationCidrBlock", "DestinationIpv6CidrBlock", "DestinationPrefixListId")
_TARGETS = (
    *("NatGatewayId", "GatewayId", "TransitGatewayId", "VpcPeeringConnectionId"),
    *("EgressOnlyInternetGatewayId", "NetworkInterfaceId", "InstanceId", "LocalGatewayId"),
    *("CarrierGatewayId", "CoreNetworkArn", "OdbNetworkArn"),
)
# These errors mean that our last read was stale. The next read shows what is left to do.
_STALE = frozenset(
    {"RouteAlreadyExists", "InvalidRoute.NotFound", "Resource.AlreadyAssociated"}
    | {"InvalidAssociationID.NotFound", "Gateway.NotAttached", "belong to different networks"}
)


def default_route(gateway: Ref) -> Json:
    return {"destination": "0.0.0.0/0", "target": gateway}


class RouteTable(ec2.Ec2Kind):
    name = "aws.route_table"
    replace_on = frozenset({"vpc"})
    sets = frozenset({"routes", "subnets"})

    resource_type = "route-table"
    describe_operation = "describe_route_tables"
    items_field = "RouteTables"
    id_field = "RouteTableId"
    id_filter = "route-table-id"

    def read(self, cloud: Aws, target: Target, item: Json) -> Observed:
        associations = _associations(item)
        # The subnet of a removed zone keeps its routes while nodes drain there. Its association
        # goes when it is deleted, and until then is neither wanted nor drift.
        ours = {
            subnet
            for given in (target.properties, target.attributes, *target.earlier)
            for subnet in given.get("subnets", [])
        }
        leaving = ours - set(target.properties.get("subnets", []))
        properties = {
            "vpc": item["VpcId"],
            "routes": list(_routes(item)),
            "subnets": sorted(associations.keys() - leaving),
        }
        attributes = {"subnets": sorted(ours)}
        return Observed(
            item["RouteTableId"], properties=properties, attributes=attributes, raw=associations
        )

    def create(self, cloud: Aws, target: Target) -> Created:
        answer = self.make(
            cloud,
            target,
            "create_route_table",
            ClientToken=target.token,
            VpcId=target.properties["vpc"],
        )
        return Created(answer["RouteTable"]["RouteTableId"])

    def change(
        self, cloud: Aws, target: Target, observed: Observed, changed: frozenset[str]
    ) -> None:
        if "routes" in changed:
            _set_routes(cloud, observed, target.properties["routes"])
        if "subnets" in changed:
            wanted, actual = set(target.properties["subnets"]), set(observed.properties["subnets"])
            for subnet in sorted(wanted - actual):
                self._associate(cloud, observed.id, subnet)
            for subnet in sorted(actual - wanted):
                _write(cloud, "disassociate_route_table", AssociationId=observed.raw[subnet])

    def _associate(self, cloud: Aws, table_id: str, subnet: str) -> None:
        """Take the subnet over from whichever table has it."""
        for table in self.describe(cloud, {"association.subnet-id": [subnet]}):
            if held := _associations(table).get(subnet):
                if table["RouteTableId"] != table_id:
                    move: Json = {"AssociationId": held, "RouteTableId": table_id}
                    _write(cloud, "replace_route_table_association", **move)
                return
        _write(cloud, "associate_route_table", RouteTableId=table_id, SubnetId=subnet)

    def delete(self, cloud: Aws, target: Target, observed: Observed) -> bool:
        for association in observed.raw.values():
            _write(cloud, "disassociate_route_table", AssociationId=association)
        if not observed.raw:
            with users.naming(observed.id, users.of_route_table(cloud, observed.id)):
                ec2.call(cloud, "delete_route_table", RouteTableId=observed.id)
        return not observed.raw


def _associations(table: Json) -> dict[str, str]:
    """Association ids by subnet."""
    return {
        association["SubnetId"]: association["RouteTableAssociationId"]
        for association in table.get("Associations", [])
        if association.get("SubnetId")
        and association.get("AssociationState", {}).get("State") not in ("disassociated", "failed")
    }


def _routes(table: Json) -> Iterator[Json]:
    """The routes that someone added, leaving out local, propagated and endpoint routes."""
    for route in table.get("Routes", []):
        destination = next(route[field] for field in _DESTINATIONS if route.get(field))
        via = next((route[field] for field in _TARGETS if route.get(field)), "")
        of_endpoint = destination.startswith("pl-") and via.startswith("vpce-")
        if via == "local" or of_endpoint or route.get("Origin", "CreateRoute") != "CreateRoute":
            continue
        broken = {"state": "blackhole"} if route.get("State") == "blackhole" else {}
        yield {"destination": destination, "target": via, **broken}


def _set_routes(cloud: Aws, observed: Observed, wanted: list[Json]) -> None:
    actual = {route["destination"]: route for route in observed.properties["routes"]}
    for route in wanted:
        present = actual.pop(route["destination"], None)
        if present != route:
            via = "NatGatewayId" if route["target"].startswith("nat-") else "GatewayId"
            where = _route_key(observed.id, route["destination"]) | {via: route["target"]}
            _write(cloud, "replace_route" if present else "create_route", **where)
    for destination in actual:
        _write(cloud, "delete_route", **_route_key(observed.id, destination))


def _route_key(table_id: str, destination: str) -> Json:
    ipv4, ipv6, prefix_list = _DESTINATIONS
    field = prefix_list if destination.startswith("pl-") else ipv6 if ":" in destination else ipv4
    return {"RouteTableId": table_id, field: destination}


def _write(cloud: Aws, operation: str, **parameters: str) -> None:
    ec2.call(cloud, operation, retry_on=_STALE, **parameters)
