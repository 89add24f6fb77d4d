"""How a VPC's range is divided.

It is cut into sixteen equal blocks. Zones take them from the front, the NAT gateway's subnet
is the tail of the last, and the rest is free for queues with subnets of their own.
"""

from collections.abc import Iterable, Mapping
from ipaddress import IPv4Network

from hpcplane.model.backends.aws.common import BLOCK_BITS, SMALLEST_SUBNET_PREFIX


def zone_ranges(cidr: str, zones: Iterable[str], earlier: Mapping[str, str]) -> dict[str, str]:
    """A block for each zone. A removed zone keeps its own, since nodes may still drain there."""
    ranges = dict(earlier)
    *blocks, _ = map(str, IPv4Network(cidr).subnets(BLOCK_BITS))
    free = [block for block in blocks if block not in ranges.values()]
    for zone in sorted(set(zones) - ranges.keys()):
        ranges[zone] = free.pop(0)
    return ranges


def gateway_range(cidr: str) -> str:
    last_address = IPv4Network(cidr).broadcast_address
    return str(IPv4Network((last_address, SMALLEST_SUBNET_PREFIX), strict=False))
