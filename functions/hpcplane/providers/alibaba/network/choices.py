"""Checking the network against the cloud, and choosing its zones and ranges.

The choices are `zones`, of which the first is the cluster's home, and `cidr`; with `ranges` by
zone for a new network, or with `vswitches`, each id's zone, and `vswitch_cidrs` for an
existing one.
"""

from collections.abc import Iterable, Iterator, Sequence
from ipaddress import IPv4Network

from hpcplane.model.backends.alibaba.common import BLOCK_BITS, LARGEST_VSWITCH_PREFIX
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Reason, RefusedError, invalid
from hpcplane.model.spec import ExistingNetwork, Spec
from hpcplane.providers.alibaba.cloud import Alibaba, dig
from hpcplane.providers.alibaba.network.security_group import SecurityGroup
from hpcplane.providers.alibaba.network.vpc import Vpc, VSwitch


def choose_network(
    cloud: Alibaba, spec: Spec, earlier: Json | None, default_zones: Sequence[str] = ()
) -> Json:
    """What goes in `choices["network"]`, given what was there. Raises RefusedError.

    `default_zones` serve a spec that names none. Without them it gets the Region's last zone.
    """
    earlier = earlier or {}
    if spec.network.existing:
        chosen = earlier or _survey(cloud, spec.network.existing)
        if "vswitch_cidrs" in chosen:
            return chosen
        # Release 0.1.0 did not note them.
        found = (VSwitch().get(cloud, id_) for id_ in chosen["vswitches"])
        return chosen | {"vswitch_cidrs": _cidrs(found)}
    zones = list(spec.network.zones or default_zones or earlier.get("zones", ()))
    if not zones or set(zones) - set(earlier.get("zones", ())):
        listed = dig(cloud.call("vpc", "DescribeZones"), "Zones.Zone")
        offered = sorted(zone["ZoneId"] for zone in listed)
        zones = zones or offered[-1:]
        unknown = [
            invalid(
                f"spec.network.zones.{index}",
                f"{cloud.region} has no zone {zone}. Use {', '.join(offered)}.",
            )
            for index, zone in enumerate(zones)
            if zone not in offered
        ]
        if unknown:
            raise RefusedError(*unknown)
    zones.sort(key=lambda zone: zone not in earlier.get("zones", ())[:1])
    ranges = _ranges(spec, zones, earlier.get("ranges", {}))
    return {"zones": zones, "cidr": spec.network.cidr, "ranges": ranges}


def _ranges(spec: Spec, zones: list[str], earlier: dict[str, str]) -> dict[str, str]:
    """A removed zone keeps its range, since nodes may still drain there."""
    ranges = dict(earlier)
    for zone, cidr in (spec.alibaba.vswitch_cidrs if spec.alibaba else {}).items():
        path = f"spec.alibaba.vswitch_cidrs.{zone}"
        if ranges.get(zone, cidr) != cidr:
            message = f"The vSwitch in {zone} has {ranges[zone]}, which cannot change. Put it back."
            raise RefusedError.because(Reason.IMMUTABLE_FIELD, message, path)
        if zone not in ranges and not _is_free(IPv4Network(cidr), ranges):
            taken = ", ".join(ranges.values())
            raise RefusedError(invalid(path, f"{cidr} is taken. Give a range outside {taken}."))
        ranges[zone] = cidr
    whole = IPv4Network(spec.network.cidr)
    prefix = max(whole.prefixlen + BLOCK_BITS, LARGEST_VSWITCH_PREFIX)
    for zone in (zone for zone in zones if zone not in ranges):
        block = next((b for b in whole.subnets(new_prefix=prefix) if _is_free(b, ranges)), None)
        if block is None:
            message = (
                f"{whole} has no free /{prefix} for {zone}. Give one in alibaba.vswitch_cidrs."
            )
            raise RefusedError(invalid("spec.network.zones", message))
        ranges[zone] = str(block)
    return ranges


def _is_free(block: IPv4Network, ranges: dict[str, str]) -> bool:
    return not any(block.overlaps(IPv4Network(taken)) for taken in ranges.values())


def not_found(cloud: Alibaba, what: str, path: str) -> Error:
    message = f"{cloud.region} has no {what}. Check it and the Region."
    return Error(reason=Reason.NOT_FOUND, message=message, path=path)


def _survey(cloud: Alibaba, existing: ExistingNetwork) -> Json:
    path = "spec.network.existing"
    if (vpc := Vpc().get(cloud, existing.vpc_id)) is None:
        raise RefusedError(not_found(cloud, existing.vpc_id, f"{path}.vpc_id"))
    vswitches = {id_: VSwitch().get(cloud, id_) for id_ in existing.subnet_ids}
    groups = {id_: SecurityGroup().get(cloud, id_) for id_ in existing.security_group_ids}

    def misplaced(found: dict[str, Json | None], field: str) -> Iterator[Error]:
        for index, (id_, item) in enumerate(found.items()):
            if item is None:
                yield not_found(cloud, id_, f"{path}.{field}.{index}")
            elif item.get("VpcId") != existing.vpc_id:
                message = f"{id_} is not in {existing.vpc_id}. Name one that is."
                yield invalid(f"{path}.{field}.{index}", message)

    if errors := [*misplaced(vswitches, "subnet_ids"), *misplaced(groups, "security_group_ids")]:
        raise RefusedError(*errors)
    zone_of = {id_: item["ZoneId"] for id_, item in vswitches.items() if item}
    return {
        "zones": list(dict.fromkeys(zone_of.values())),
        "cidr": vpc["CidrBlock"],
        "secondary_cidrs": dig(vpc, "SecondaryCidrBlocks.SecondaryCidrBlock") or [],
        "vswitches": zone_of,
        "vswitch_cidrs": _cidrs(vswitches.values()),
    }


def _cidrs(vswitches: Iterable[Json | None]) -> list[str]:
    return sorted(item["CidrBlock"] for item in vswitches if item)
