"""Private services access, by which Managed Lustre joins a network: a range and a peering."""

from ipaddress import IPv4Network

from hpcplane.engine.kind import Observed, Ownership, Target
from hpcplane.model.base import Json
from hpcplane.providers.google.cloud import COMPUTE, LUSTRE, Google, Operation, last_part
from hpcplane.providers.google.kind import GoogleKind, Started
from hpcplane.providers.google.network import ComputeKind, needed_by_storage, write

PEERING = "servicenetworking-googleapis-com"


def service_peering(network: Json) -> Json | None:
    return next((found for found in network.get("peerings", []) if found["name"] == PEERING), None)


class ServiceRange(ComputeKind):
    name = "google.service_range"
    collection = "global/addresses"
    replace_on = frozenset({"network", "cidr"})
    exclusive = True

    def body(self, properties: Json) -> Json:
        block = IPv4Network(properties["cidr"])
        return {
            "purpose": "VPC_PEERING",
            "addressType": "INTERNAL",
            "address": str(block.network_address),
            "prefixLength": block.prefixlen,
        }

    def properties_of(self, found: Json) -> Json:
        return {"cidr": f"{found['address']}/{found['prefixLength']}"}

    def must_stay(self, cloud: Google, target: Target, observed: Observed) -> str | None:
        return needed_by_storage(cloud, target.properties["network"], LUSTRE)


class ServicePeering(GoogleKind):
    """Made by Service Networking, and read and removed as a peering of the network.

    That service's own delete can be refused for days after the last instance has gone.
    """

    name = "google.service_peering"
    service = "servicenetworking"
    replace_on = frozenset({"network", "range"})
    write_only = frozenset({"range"})
    exclusive = True
    typical_seconds = 45

    def id_for(self, google: Google, target: Target) -> str:
        return f"{target.properties['network']}/peerings/{PEERING}"

    def read(self, google: Google, id_: str) -> Json | None:
        return service_peering(google.get(COMPUTE, _network(id_)) or {})

    def describe(self, target: Target, id_: str, found: Json) -> Observed:
        return Observed(id_, properties={"network": _network(id_)})

    def made_for(self, target: Target, found: Json) -> bool:
        return True  # It belongs to whoever owns the network.

    def ownership(self, target: Target, found: Json) -> Ownership | None:
        return None

    def insert(self, google: Google, target: Target, id_: str) -> Started:
        # This API knows projects by their numbers.
        project = google.rest("cloudresourcemanager", "GET", f"projects/{google.project}")
        network = last_part(target.properties["network"])
        connection = {
            "network": f"projects/{project['projectNumber']}/global/networks/{network}",
            "reservedPeeringRanges": [last_part(target.properties["range"])],
        }
        path = "services/servicenetworking.googleapis.com/connections"
        return str(google.rest(self.service, "POST", path, connection)["name"])

    def remove(self, google: Google, target: Target, observed: Observed) -> Started:
        path = f"{_network(observed.id)}/removePeering"
        return write(google, target, "POST", path, {"name": PEERING})

    def operation(self, google: Google, name: str) -> Operation:
        return google.operation(COMPUTE if name.startswith("projects/") else self.service, name)

    def must_stay(self, cloud: Google, target: Target, observed: Observed) -> str | None:
        return needed_by_storage(cloud, _network(observed.id), LUSTRE)


def _network(id_: str) -> str:
    return id_.partition("/peerings/")[0]
