"""An existing network. It must give nodes what the network that we make gives them."""

import re
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Network

from hpcplane.engine.blueprint import Ref
from hpcplane.engine.design import Design
from hpcplane.engine.prerequisites import Prerequisite, Problem, gone, singly
from hpcplane.model.backends.aws import docker
from hpcplane.model.spec import Network
from hpcplane.providers.aws.brought import groups
from hpcplane.providers.aws.brought.users import Users, making, path_of, starting
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.network import reach
from hpcplane.providers.aws.network.parts import PROXY_ENDPOINT, VPC
from hpcplane.providers.aws.network.subnet import Subnet
from hpcplane.providers.aws.network.vpc import DNS_SETTINGS, Vpc, dns_setting

_PATH = "spec.network.existing"


def prerequisites(design: Design, users: Users, services: Sequence[str]) -> Iterator[Prerequisite]:
    spec, network = design.spec, design.spec.network
    if name := network.proxy_service:
        needs = starting(users.own) | making([PROXY_ENDPOINT], "subnets")
        yield Prerequisite(name, "spec.network.proxy_service", _proxy_service, needs)
    if not (existing := network.existing):
        return
    vpc, path, on_pcs = existing.vpc_id, f"{_PATH}.vpc_id", spec.scheduler_type == "slurm"
    yield users.existing(VPC.address, Vpc, path, "Delete the cluster, and create it in another.")
    if with_docker := not on_pcs or _has_default_image(design):
        # Its DNS server is in its first range.
        yield Prerequisite(vpc, path, _beside_docker, arguments=(Vpc, "VPC"), once=True)
    if on_pcs:  # [PCS guide: working-with_networking_vpc-requirements]
        yield Prerequisite(vpc, path, _tenancy, once=True)
        yield Prerequisite(vpc, path, _dns, arguments=(*DNS_SETTINGS,), once=True)
    elif network.check_endpoints and not network.proxy:
        yield Prerequisite(vpc, path, _dns, arguments=("dns_support",), once=True)
    for name, storage in spec.storage.items():
        if not storage.server:
            needs = users.of(f"storage.{name}.file_system")
            yield Prerequisite(vpc, f"spec.storage.{name}", _dns, needs, (*DNS_SETTINGS,))
    # Batch can use a Local Zone, but PCS's controller and EFS's mount targets cannot.
    with_efs = any(each.type == "nfs" and not each.server for each in spec.storage.values())
    for index, id_ in enumerate(existing.subnet_ids):
        path, remedy = f"{_PATH}.subnet_ids.{index}", "Keep each queue off it with subnet_ids."
        yield users.existing(f"network.subnets.{id_}", Subnet, path, remedy)
        yield Prerequisite(id_, path, _free_addresses, once=True)
        if with_docker:
            yield Prerequisite(id_, path, _beside_docker, arguments=(Subnet, "subnet"), once=True)
        if with_efs or (on_pcs and index == 0):
            yield Prerequisite(id_, path, _zones, once=True)
    yield from groups.prerequisites(design, users)
    if network.check_endpoints:
        yield from _routes(design, users, services)


def _routes(design: Design, users: Users, services: Sequence[str]) -> Iterator[Prerequisite]:
    spec, network = design.spec, design.spec.network
    for launcher in users.own:
        path = path_of(launcher)
        name, needs = path.removeprefix("spec.queues."), starting([launcher])
        public = path == "spec.login" and spec.login and spec.login.public_address
        role = ("compute", name) if name in spec.queues else ("login", None)
        mounted = {entry for entry, _ in spec.mounts_of(role[1], role[0])}
        for subnet in launcher.properties["subnets"]:
            id_ = _id_of(subnet)
            yield Prerequisite(id_, _PATH, _way_out, needs, (network, services, public or None))
            if name in spec.queues and spec.queues[name].interconnect == "rdma":
                how = (network, services, False)
                yield Prerequisite(id_, f"{path}.interconnect", _way_out, {}, how, once=True)
            for entry in sorted(mounted):
                if server := spec.storage[entry].server:
                    route, at = f"{id_} to {server}", f"spec.storage.{entry}.server"
                    yield Prerequisite(route, at, _way_to, {}, (network,), once=True)


def _id_of(subnet: Ref) -> str:
    return subnet.address.rpartition(".")[2]


def _way_out(
    aws: Aws, ids: Sequence[str], network: Network, services: Sequence[str], public: bool | None
) -> dict[str, Problem]:
    found = reach.problems(aws, network, ids, services, public=public)
    return {id_: Problem(message) for id_, message in found.items()}


@singly
def _way_to(aws: Aws, route: str, network: Network) -> Problem | None:
    subnet, _, host = route.partition(" to ")
    cut_off = reach.without_route(aws, network, [subnet], host)
    return Problem(reach.no_route(cut_off, host)) if cut_off else None


@singly
def _proxy_service(aws: Aws, name: str) -> Problem | None:
    remedy = "Ask its owner to allow this account, or name another."
    return None if reach.describe_service(aws, name) else gone(f"For this account, {name}", remedy)


@singly
def _dns(aws: Aws, id_: str, *settings: str) -> Problem | None:
    if not Vpc().describe_ids(aws, [id_]):  # The VPC's own resource reports that.
        return None
    if off := [DNS_SETTINGS[name] for name in settings if not dns_setting(aws, id_, name)]:
        return Problem(
            f"Nodes find their scheduler and storage by DNS names, which {id_} cannot resolve. "
            f"Turn on {' and '.join(off)} for that VPC."
        )
    return None


def _tenancy(aws: Aws, ids: Sequence[str]) -> dict[str, Problem]:
    return {
        id_: Problem(f"PCS cannot use {id_}, whose tenancy is dedicated. Change it to default.")
        for id_, found in Vpc().describe_ids(aws, ids).items()
        if found.get("InstanceTenancy", "default") != "default"
    }


def _free_addresses(aws: Aws, ids: Sequence[str]) -> dict[str, Problem]:
    return {
        id_: Problem(f"{id_} has no free address. Choose another subnet.")
        for id_, found in Subnet().describe_ids(aws, ids).items()
        if found.get("AvailableIpAddressCount") == 0
    }


def _has_default_image(design: Design) -> bool:
    """By PCS's choices, since the spec names no image for imported nodes either."""
    machines = (design.choices["login"], *design.choices["queues"].values())
    return any((image := each.get("image")) and image["source"] != image["id"] for each in machines)


def _beside_docker(
    aws: Aws, ids: Sequence[str], kind: type[Vpc | Subnet], noun: str
) -> dict[str, Problem]:
    return {
        id_: Problem(
            f"{id_} has {found['CidrBlock']}, and Docker uses {docker.RANGE} on the nodes. Choose "
            f"another {noun} or, on PCS, give every node an image without Docker."
        )
        for id_, found in kind().describe_ids(aws, ids).items()
        if IPv4Network(found["CidrBlock"]).overlaps(docker.RANGE)
    }


def _zones(aws: Aws, ids: Sequence[str]) -> dict[str, Problem]:
    return {
        id_: Problem(
            f"{id_} is in a Local Zone, a Wavelength Zone or an Outpost, where neither PCS's "
            "controller nor EFS can be. Choose a subnet in an Availability Zone."
        )
        for id_, found in Subnet().describe_ids(aws, ids).items()
        if found.get("OutpostArn")
        or not re.fullmatch(f"{aws.region}[a-z]", found["AvailabilityZone"])
    }
