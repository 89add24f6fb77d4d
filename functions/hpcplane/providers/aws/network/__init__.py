"""The network that every AWS back end builds on."""

from hpcplane.engine.kind import Kind
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.network.choices import choose_network
from hpcplane.providers.aws.network.elastic_ip import ElasticIp
from hpcplane.providers.aws.network.endpoint import Endpoint
from hpcplane.providers.aws.network.internet_gateway import InternetGateway
from hpcplane.providers.aws.network.nat_gateway import NatGateway
from hpcplane.providers.aws.network.parts import NetworkParts, network_parts
from hpcplane.providers.aws.network.reach import choose_endpoints
from hpcplane.providers.aws.network.route_table import RouteTable
from hpcplane.providers.aws.network.security_group import SecurityGroup
from hpcplane.providers.aws.network.subnet import Subnet
from hpcplane.providers.aws.network.vpc import Vpc

__all__ = ["KINDS", "NetworkParts", "choose_endpoints", "choose_network", "network_parts"]

KINDS: list[Kind[Aws]] = [
    Vpc(),
    Subnet(),
    SecurityGroup(),
    InternetGateway(),
    ElasticIp(),
    NatGateway(),
    RouteTable(),
    Endpoint(),
]
