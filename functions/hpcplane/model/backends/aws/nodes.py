"""Offline rules for disks, capacity, scripts and access, which hold on every AWS back end."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network

from hpcplane.model.backends.aws import mounts
from hpcplane.model.backends.aws.docker import is_within
from hpcplane.model.backends.aws.paths import check_mount_point
from hpcplane.model.errors import Error, invalid
from hpcplane.model.nodes import Capacity, Disk, Login, Script
from hpcplane.model.people import Access
from hpcplane.model.spec import Queue, Spec

_DISK_FIELDS = ("type", "size_gib", "iops", "throughput_mibps")
_QUEUE_FIELDS = (
    *("zones", "subnet_ids", "image", "scratch", "hyper_threading", "interconnect"),
    *("pre_install", "post_install", "applications", "capacity.type", "capacity.reservation"),
    *(f"root_disk.{field}" for field in _DISK_FIELDS),
    *(f"data_disks.*.{field}" for field in (*_DISK_FIELDS, "path")),
)
NODE_FIELDS = frozenset(
    {"pre_install", "post_install", "applications"}
    | {f"queues.*.{field}" for field in _QUEUE_FIELDS}
)

S3_PREFIX = re.compile(r"s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/.*)?")
_S3_OBJECT = re.compile(r"s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]/[ -~]*(?<!/)")  # IAM needs ASCII.
_HTTPS = re.compile(r"https://(?P<host>[A-Za-z0-9.-]+)(:\d+)?(/\S*)?")
_S3_HOST = re.compile(r"(.+\.)?s3([.-].+)?\.amazonaws\.com(\.cn)?")
_PACKAGE_WORD = re.compile(r"[A-Za-z0-9._+:-]+")
_REPOSITORY = re.compile(
    r"(arn:aws[a-z-]*:ecr:[a-z0-9-]+:\d{12}:repository/)?[a-z0-9]+([._/-]+[a-z0-9]+)*"
)
_RESERVATION = re.compile(
    r"cr-[0-9a-f]{8,40}|arn:aws[a-z-]*:resource-groups:[a-z0-9-]+:\d{12}:group/.+"
)
_OWN_RANGES = tuple(map(IPv4Network, ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16")))
_GP3_MIBPS = range(125, 2001)


@dataclass(frozen=True)
class _VolumeType:
    sizes_gib: range
    iops: range = range(0)
    iops_per_gib: int = 0


_VOLUME_TYPES = {
    "gp3": _VolumeType(range(1, 65_537), range(3_000, 80_001), 500),
    "gp2": _VolumeType(range(1, 16_385)),
    "io1": _VolumeType(range(4, 16_385), range(100, 64_001), 50),
    "io2": _VolumeType(range(4, 65_537), range(100, 256_001), 1_000),
    "st1": _VolumeType(range(125, 16_385)),
    "sc1": _VolumeType(range(125, 16_385)),
}


def check(spec: Spec) -> Iterator[Error]:
    yield from mounts.check(spec)
    yield from _check_servers(spec)
    yield from _check_packages(spec)
    yield from _check_software(spec, spec, "spec")
    for name, queue in spec.queues.items():
        path = f"spec.queues.{name}"
        yield from _check_machine(queue, [m.path for _, m in spec.mounts_of(name)], path)
        yield from _check_capacity(queue.capacity, f"{path}.capacity")
        yield from _check_place(spec, queue, path)
        yield from _check_software(spec, queue, path)
    if spec.login:
        mounted = [mount.path for _, mount in spec.mounts_of(None, "login")]
        yield from _check_machine(spec.login, mounted, "spec.login")
    if spec.access:
        yield from _check_access(spec.access)


def _check_servers(spec: Spec) -> Iterator[Error]:
    for name, storage in spec.storage.items():
        server = storage.server or ""
        if server == "localhost" or any(is_within(server, each) for each in _OWN_RANGES):
            message = f"{server} never leads off a node. Give the server's own address."
            yield invalid(f"spec.storage.{name}.server", message)


def _check_machine(machine: Queue | Login, taken: list[str], path: str) -> Iterator[Error]:
    if machine.image and not re.fullmatch(r"ami-[0-9a-f]{8,17}", machine.image):
        message = f"{machine.image} is not an image's id. Write it like ami-0123456789abcdef0."
        yield invalid(f"{path}.image", message)
    if root := machine.root_disk:
        if root.type in ("st1", "sc1"):
            yield invalid(f"{path}.root_disk.type", f"No node can boot from {root.type}. Use gp3.")
        else:
            yield from _check_disk(root, f"{path}.root_disk")
    points = {f"{path}.scratch": machine.scratch if isinstance(machine, Queue) else None}
    for index, disk in enumerate(machine.data_disks):
        at = f"{path}.data_disks.{index}"
        if disk.size_gib is None:
            yield invalid(f"{at}.size_gib", "A data disk has no default size. Give one.")
        yield from _check_disk(disk, at)
        points[f"{at}.path"] = disk.path
    for at, point in points.items():
        if point in taken:
            yield invalid(at, "Something else is mounted there. Choose another path.")
        elif point:
            yield from check_mount_point(point, at)
            taken.append(point)


def _check_disk(disk: Disk, path: str) -> Iterator[Error]:
    name = disk.type or "gp3"
    if (type_ := _VOLUME_TYPES.get(name)) is None:
        yield invalid(f"{path}.type", f"EBS has no type {name}. Use {', '.join(_VOLUME_TYPES)}.")
        return
    if disk.size_gib and disk.size_gib not in type_.sizes_gib:
        yield invalid(f"{path}.size_gib", f"{name} takes {_span(type_.sizes_gib)} GiB. Change it.")
    if disk.iops is None:
        if name.startswith("io"):
            yield invalid(f"{path}.iops", f"{name} has no default. Give {_span(type_.iops)}.")
    elif not type_.iops:
        yield invalid(f"{path}.iops", f"{name} has no setting for this. Remove it, or use gp3.")
    elif disk.iops not in type_.iops:
        yield invalid(f"{path}.iops", f"{name} takes {_span(type_.iops)}. Change it.")
    elif disk.size_gib and disk.iops > max(disk.size_gib * type_.iops_per_gib, type_.iops[0]):
        message = f"{name} gives at most {type_.iops_per_gib} for each GiB. Make the disk larger."
        yield invalid(f"{path}.iops", message)
    if mibps := disk.throughput_mibps:
        at = f"{path}.throughput_mibps"
        if name != "gp3":
            yield invalid(at, f"{name} has no setting for this. Remove it, or use gp3.")
        elif mibps not in _GP3_MIBPS:
            yield invalid(at, f"gp3 takes {_span(_GP3_MIBPS)}. Change it.")
        elif 4 * mibps > (disk.iops or type_.iops[0]):
            yield invalid(at, f"gp3 needs {4 * mibps} IOPS for this. Raise iops.")


def _span(allowed: range) -> str:
    return f"{allowed[0]:,} to {allowed[-1]:,}"


def _check_capacity(capacity: Capacity, path: str) -> Iterator[Error]:
    if capacity.on_demand_fallback and capacity.type != "spot":
        yield invalid(f"{path}.on_demand_fallback", "This goes with `type: spot` only. Remove it.")
    if capacity.reservation is None:
        return
    if capacity.type not in ("reserved", "capacity_block"):
        message = f"{capacity.type} capacity has none. Remove it, or give `type: reserved`."
        yield invalid(f"{path}.reservation", message)
    elif not _RESERVATION.fullmatch(capacity.reservation):
        yield invalid(
            f"{path}.reservation",
            "This is neither a reservation's id nor the ARN of a resource group of them. "
            "Write it like cr-0123456789abcdef0.",
        )


def _check_place(spec: Spec, queue: Queue, path: str) -> Iterator[Error]:
    existing = spec.network.existing
    if queue.zones and queue.subnet_ids:
        yield invalid(f"{path}.subnet_ids", "zones is given too. Keep one of the two.")
    for index, id_ in enumerate(queue.subnet_ids):
        if not existing or id_ not in existing.subnet_ids:
            message = f"{id_} is not in network.existing.subnet_ids. Add it there, or give zones."
            yield invalid(f"{path}.subnet_ids.{index}", message)
    for field in ("zones", "subnet_ids"):
        places = getattr(queue, field)
        if len(set(places)) < len(places):
            yield invalid(f"{path}.{field}", "One is listed twice. Remove it.")
        elif queue.interconnect == "rdma" and len(places) > 1:
            yield invalid(f"{path}.{field}", "Nodes with rdma share one subnet. Name one.")


def _is_closed(spec: Spec) -> bool:
    return spec.network.internet == "none" and not spec.network.proxy


def _check_packages(spec: Spec) -> Iterator[Error]:
    """Batch's image has its packages in S3, and PCS's on the internet. Another image, or a
    pre_install script, may name a mirror."""
    if spec.scheduler_type == "batch" or not _is_closed(spec):
        return
    machines: list[tuple[str, str, Queue | Login]] = [("login", "", spec.login or Login())]
    machines += [("compute", f"spec.queues.{name}", each) for name, each in spec.queues.items()]
    for role, path, machine in machines:
        owners = {"spec": spec} | ({path: machine} if isinstance(machine, Queue) else {})
        early = (script for owner in owners.values() for script in owner.pre_install)
        if machine.image or any(not script.roles or role in script.roles for script in early):
            continue
        needs = ["spec.directory"] if spec.directory else []
        for at, owner in owners.items():
            if any(not each.roles or role in each.roles for each in owner.applications):
                needs.append(f"{at}.applications")
        for at in needs:
            message = "Nodes install packages for this, and have no internet."
            yield invalid(at, f"{message} Give a network.proxy, or an image that has them.")


def _check_scripts(spec: Spec, scripts: Sequence[Script], path: str) -> Iterator[Error]:
    for index, script in enumerate(scripts):
        at, web = f"{path}.{index}.url", _HTTPS.fullmatch(script.url)
        if not web and not _S3_OBJECT.fullmatch(script.url):
            message = "Write https://host/path, with no password, or s3://bucket/key in ASCII."
            yield invalid(at, f"Nodes cannot fetch this address. {message}")
        elif web and _is_closed(spec) and not _S3_HOST.fullmatch(web["host"]):
            yield invalid(at, "With no internet, nodes cannot reach this host. Put it in S3.")


def _check_software(spec: Spec, owner: Spec | Queue, path: str) -> Iterator[Error]:
    yield from _check_scripts(spec, owner.pre_install, f"{path}.pre_install")
    yield from _check_scripts(spec, owner.post_install, f"{path}.post_install")
    for index, application in enumerate(owner.applications):
        for field in ("name", "version"):
            if (word := getattr(application, field)) and not _PACKAGE_WORD.fullmatch(word):
                message = f"{word} is not a package's {field}. Install it in a post_install script."
                yield invalid(f"{path}.applications.{index}.{field}", message)


def _check_access(access: Access) -> Iterator[Error]:
    for index, each in enumerate(access.s3):
        if not S3_PREFIX.fullmatch(each.prefix) or "*" in each.prefix:
            message = "Write it like s3://bucket/folder/, with no *: it covers all below it."
            yield invalid(f"spec.access.s3.{index}.prefix", f"This is not an S3 prefix. {message}")
        elif not each.prefix.isascii():
            message = "IAM policies take ASCII only. Name a folder above this one."
            yield invalid(f"spec.access.s3.{index}.prefix", message)
    for index, repository in enumerate(access.ecr):
        if not _REPOSITORY.fullmatch(repository) or ".dkr.ecr." in repository:
            message = f"{repository} is not a repository. Give its name, with no tag, or its ARN."
            yield invalid(f"spec.access.ecr.{index}", message)
