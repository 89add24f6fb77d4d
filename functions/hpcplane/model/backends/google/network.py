"""Google Cluster Director's offline rules for the network, and the form of its names."""

import re
from collections.abc import Iterator
from ipaddress import IPv4Network

from hpcplane.model.errors import Error, invalid
from hpcplane.model.spec import ExistingNetwork, Spec

# Patterns. Any value that goes into the URL path of an API call must match one of them.
NAME = r"[a-z](?:[a-z0-9-]{0,61}[a-z0-9])?"
PROJECT = r"projects/[a-z0-9][a-z0-9.:-]*"
REGION = r"[a-z]+-[a-z]+[0-9]+"

# The service's own network uses these, and is peered with the cluster's.
RESERVED_RANGES = tuple(
    map(IPv4Network, ("10.0.0.0/17", "10.20.1.0/28", "192.168.64.0/18", "192.168.128.0/18"))
)
_NO_SUBNET = tuple(map(IPv4Network, ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4")))
_LARGEST_PREFIX, _SMALLEST_PREFIX = 8, 28


def subnet_range(cidr: str) -> str | None:
    """The largest block of the range that the service allows: 10.0.128.0/17 of 10.0.0.0/16."""
    blocks = [IPv4Network(cidr)]
    for reserved in (*RESERVED_RANGES, *_NO_SUBNET):
        blocks = [
            part
            for block in blocks
            if not block.subnet_of(reserved)
            for part in (block.address_exclude(reserved) if block.overlaps(reserved) else [block])
        ]
    best = min(blocks, key=lambda block: (block.prefixlen, block), default=None)
    return str(best) if best and best.prefixlen <= _SMALLEST_PREFIX else None


def check(spec: Spec) -> Iterator[Error]:
    network = spec.network
    if not re.fullmatch(REGION, spec.region or ""):
        yield invalid("spec.region", "Give a Google Cloud Region, such as us-central1.")
    if network.existing:
        yield from _check_existing(network.existing)
        if spec.login and spec.login.services:
            yield invalid(
                "spec.login.services",
                "An existing network's firewall is not ours to change. "
                "Open the ports there, and remove this.",
            )
        return
    if IPv4Network(network.cidr).prefixlen < _LARGEST_PREFIX or not subnet_range(network.cidr):
        reserved = ", ".join(map(str, RESERVED_RANGES))
        yield invalid(
            "spec.network.cidr",
            f"{network.cidr} gives no subnet from /{_LARGEST_PREFIX} to /{_SMALLEST_PREFIX} that "
            f"Cluster Director allows; it keeps {reserved} for itself. "
            "Use a range such as 10.1.0.0/16.",
        )
    if network.internet == "public":
        yield invalid(
            "spec.network.internet",
            "Cluster Director gives compute nodes no public address. Use nat or none, and "
            "login.public_address for the login nodes.",
        )
    for index, zone in enumerate(network.zones):
        if spec.region and not re.fullmatch(f"{spec.region}-[a-z]", zone):
            yield invalid(
                f"spec.network.zones.{index}",
                f"{zone} is not a zone of {spec.region}. Write it like {spec.region}-a.",
            )


def _check_existing(existing: ExistingNetwork) -> Iterator[Error]:
    path = "spec.network.existing"
    if not re.fullmatch(f"({PROJECT}/global/networks/)?{NAME}", existing.vpc_id):
        yield invalid(f"{path}.vpc_id", "Give its name, or projects/PROJECT/global/networks/NAME.")
    if len(existing.subnet_ids) > 1:
        yield invalid(f"{path}.subnet_ids", "Cluster Director uses one subnet. Keep one.")
    if not re.fullmatch(
        f"({PROJECT}/regions/{REGION}/subnetworks/)?{NAME}", existing.subnet_ids[0]
    ):
        yield invalid(
            f"{path}.subnet_ids.0",
            "Give its name, or projects/PROJECT/regions/REGION/subnetworks/NAME.",
        )
