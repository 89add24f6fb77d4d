"""The checks of a network that need the cloud, and the choices made for it."""

from collections.abc import Iterator, Sequence

from hpcplane.engine.design import Design
from hpcplane.model import old_defaults, old_lustre
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Errors, Reason, RefusedError, invalid
from hpcplane.model.spec import ExistingNetwork, Network, Spec
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.network import carving
from hpcplane.providers.aws.network.reach import public_subnets
from hpcplane.providers.aws.network.security_group import SecurityGroup
from hpcplane.providers.aws.network.subnet import Subnet
from hpcplane.providers.aws.network.vpc import Vpc
from hpcplane.providers.aws.stored import AwsChoices, GatewaySubnet, NetworkChoices

DEFAULT_ZONE_COUNT = 2
_EXISTING = "spec.network.existing"


def choose_network(
    aws: Aws,
    spec: Spec,
    before: Design | None,
    preferred_zones: Sequence[str] = (),
    needed_zones: Sequence[str] = (),
) -> NetworkChoices:
    """`cidr` and `existing` are fixed while a cluster lives, so `before` still fits them.

    A new network that names no zones gets the `needed_zones`, and preferred ones to make two.
    """
    network, kept = spec.network, before.chosen(AwsChoices).network if before else None
    if network.existing:
        return _with_servers(kept or _check_existing(aws, spec, network.existing), spec, before)
    earlier = kept or NetworkChoices(zones=[], ranges={})
    zones = _zones(aws, network, earlier.zones, preferred_zones, needed_zones)
    blocks = {zone: block for zone, (block,) in earlier.ranges.items()}
    ranges = carving.zone_ranges(network.cidr, zones, blocks)
    # The gateway stays when its zone is removed: moving it would cut every open connection.
    gateway = GatewaySubnet(zone=zones[0], cidr=carving.gateway_range(network.cidr))
    chosen = NetworkChoices(
        zones=sorted(zones),
        ranges={zone: [block] for zone, block in ranges.items()},
        gateway=earlier.gateway or gateway,
    )
    return _with_servers(chosen, spec, before)


def _with_servers(chosen: NetworkChoices, spec: Spec, before: Design | None) -> NetworkChoices:
    """Other clusters join the nodes' group to mount retained Lustre, which must call them back."""
    if not before:
        return chosen
    earlier = before.chosen(AwsChoices)
    closed = old_defaults.is_new(before.choices, old_lustre.ACCESS)
    servers = {
        each.cidr
        for name, each in earlier.storage.items()
        if each.size_gib and (closed or each.by_group) and before.spec.storage[name].retain
        if not (now := spec.storage.get(name))
        or now.type != "lustre"
        or now.existing_id not in (None, each.own_id)
    }.union(earlier.network.former_servers)
    return chosen.model_copy(update={"former_servers": sorted(servers)}) if servers else chosen


def _zones(
    aws: Aws, network: Network, earlier: list[str], preferred: Sequence[str], needed: Sequence[str]
) -> list[str]:
    if earlier and set(network.zones) <= set(earlier):
        return network.zones or earlier
    available = sorted(
        zone["ZoneName"]
        for zone in aws.call("ec2", "describe_availability_zones")["AvailabilityZones"]
        if zone["State"] == "available"
        and zone.get("ZoneType", "availability-zone") == "availability-zone"
    )
    if not available:
        message = f"This account has no available zone in {aws.region}. Choose another Region."
        raise RefusedError(invalid("spec.region", message))
    if not network.zones:
        ranked = [zone for zone in dict.fromkeys([*needed, *preferred]) if zone in available]
        return (ranked or available)[: max(DEFAULT_ZONE_COUNT, len({*needed} & {*available}))]
    Errors(
        invalid(
            f"spec.network.zones.{index}",
            f"This account has no available zone {zone} in {aws.region}. "
            f"Choose from {', '.join(available)}.",
        )
        for index, zone in enumerate(network.zones)
        if zone not in available and zone not in earlier
    ).raise_any()
    return network.zones


def _check_existing(aws: Aws, spec: Spec, existing: ExistingNetwork) -> NetworkChoices:
    subnets = Subnet().describe_ids(aws, existing.subnet_ids)
    groups = SecurityGroup().describe_ids(aws, existing.security_group_ids)
    errors = Errors()
    if existing.vpc_id not in Vpc().describe_ids(aws, [existing.vpc_id]):
        errors.append(not_found(aws, existing.vpc_id, f"{_EXISTING}.vpc_id"))
    errors += _check_members(aws, existing, "subnet_ids", subnets)
    errors += _check_members(aws, existing, "security_group_ids", groups)
    errors.raise_any()
    ids: dict[str, list[str]] = {}
    for subnet_id in existing.subnet_ids:
        ids.setdefault(subnets[subnet_id]["AvailabilityZone"], []).append(subnet_id)
    ranges = {zone: [subnets[id_]["CidrBlock"] for id_ in ids[zone]] for zone in ids}
    chosen = NetworkChoices(
        zones=sorted(ids), ranges=ranges, vpc_id=existing.vpc_id, subnet_ids=ids
    )
    first, *others = existing.subnet_ids
    for_login = spec.login and spec.login.public_address and (others or not spec.queues)
    no_addresses = not subnets[first].get("MapPublicIpOnLaunch")
    if for_login and no_addresses and first in public_subnets(aws, existing):
        chosen.login_subnet = first
    return chosen


def _check_members(
    aws: Aws, existing: ExistingNetwork, field: str, found: dict[str, Json]
) -> Iterator[Error]:
    for index, id_ in enumerate(getattr(existing, field)):
        path = f"{_EXISTING}.{field}.{index}"
        if id_ not in found:
            yield not_found(aws, id_, path)
        elif (vpc_id := found[id_].get("VpcId")) != existing.vpc_id:
            yield invalid(path, f"{id_} is in {vpc_id}. Choose one in {existing.vpc_id}.")
        elif found[id_].get("Ipv6Native"):
            yield invalid(path, f"{id_} has no IPv4 range. Choose a subnet that has one.")


def not_found(aws: Aws, id_: str, path: str) -> Error:
    message = f"Account {aws.account} has no {id_} in {aws.region}. Check the id and the Region."
    return Error(reason=Reason.NOT_FOUND, message=message, path=path)
