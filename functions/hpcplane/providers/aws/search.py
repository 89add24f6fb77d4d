"""What EC2 holds, for `hpcplane find` on any AWS back end."""

from collections import defaultdict
from collections.abc import Iterator

from hpcplane.model.search import Found, Search
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.ec2 import tags_of
from hpcplane.providers.aws.network.subnet import Subnet
from hpcplane.providers.aws.network.vpc import Vpc
from hpcplane.providers.aws.nodes.instance_types import look_up_instance_types


def search_ec2(aws: Aws, search: Search) -> Iterator[Found]:
    """Networks, subnets and machine types. Nothing for any other sort."""
    if search.what == "networks":
        yield from _networks(aws)
    elif search.what == "subnets":
        yield from _subnets(aws)
    elif search.what == "machine_types":
        yield from _machine_types(aws, search.ids or ["*"])


def _networks(aws: Aws) -> Iterator[Found]:
    zones = defaultdict(set)
    for subnet in Subnet().describe(aws, {}):
        zones[subnet["VpcId"]].add(subnet["AvailabilityZone"])
    for vpc in Vpc().describe(aws, {}):
        id_, labels = vpc["VpcId"], tags_of(vpc)
        yield Found(
            id=id_,
            name=labels.get("Name", ""),
            status=vpc["State"],
            zones=sorted(zones[id_]),
            network=id_,
            details={
                "cidr": vpc["CidrBlock"],
                "default": vpc.get("IsDefault", False),
                "labels": labels,
            },
        )


def _subnets(aws: Aws) -> Iterator[Found]:
    for subnet in Subnet().describe(aws, {}):
        labels = tags_of(subnet)
        yield Found(
            id=subnet["SubnetId"],
            name=labels.get("Name", ""),
            status=subnet["State"],
            zones=[subnet["AvailabilityZone"]],
            network=subnet["VpcId"],
            details={
                "cidr": subnet.get("CidrBlock"),
                "free_addresses": subnet.get("AvailableIpAddressCount"),
                "public_addresses": subnet.get("MapPublicIpOnLaunch", False),
                "labels": labels,
            },
        )


def _machine_types(aws: Aws, names: list[str]) -> Iterator[Found]:
    for type_ in look_up_instance_types(aws, names):
        yield Found(
            id=type_.name,
            name=type_.name,
            status="available" if type_.zones else "unavailable",
            zones=sorted(type_.zones),
            details={
                "architecture": type_.architecture,
                "vcpus": type_.vcpus,
                "cores": type_.cores,
                "memory_mib": type_.memory_mib,
                "gpus": type_.gpus,
                "efa_interfaces": len(type_.efa_cards),
                "local_nvme": type_.local_nvme,
                "spot": type_.spot,
            },
        )
