"""A cluster's VPC, vSwitches and security group, new or existing, and its way out."""

from hpcplane.engine.kind import Kind
from hpcplane.providers.alibaba.cloud import Alibaba
from hpcplane.providers.alibaba.network.choices import choose_network
from hpcplane.providers.alibaba.network.gateway import Address, NatGateway, SnatEntry
from hpcplane.providers.alibaba.network.parts import NetworkParts, gateway_parts, network_parts
from hpcplane.providers.alibaba.network.search import search_network
from hpcplane.providers.alibaba.network.security_group import SecurityGroup
from hpcplane.providers.alibaba.network.vpc import Vpc, VSwitch

__all__ = [
    "KINDS",
    "NetworkParts",
    "choose_network",
    "gateway_parts",
    "network_parts",
    "search_network",
]

KINDS: list[Kind[Alibaba]] = [
    Vpc(),
    VSwitch(),
    SecurityGroup(),
    NatGateway(),
    Address(),
    SnatEntry(),
]
