"""Slurm on AWS PCS: the fields that it honours, and its rules that need no cloud."""

import hashlib
import re
from collections.abc import Iterator

from hpcplane.model.backends.aws import common
from hpcplane.model.backends.aws.pcs import jobs, settings, shares, users
from hpcplane.model.backends.backend import Backend
from hpcplane.model.errors import Error, invalid
from hpcplane.model.nodes import Login
from hpcplane.model.spec import Queue, Scheduler, Spec
from hpcplane.model.times import parse_duration

# How many nodes each size of controller takes, login nodes included.
SIZES = {"SMALL": 32, "MEDIUM": 512, "LARGE": 2048}
# The image keeps Slurm and PCS's agent below this folder.
IMAGE_SOFTWARE = "/opt"

_MOST_IDLE_SECONDS = 10_000_000
_INSTANCE_TYPE = re.compile(r"[a-z][a-z0-9-]*\.[a-z0-9-]+")
# The NAT gateway's subnet has eleven addresses, and the gateway takes one.
_MOST_PUBLIC_LOGINS = 10
_MOST_RULES = 60
_DISK = ("type", "size_gib", "iops", "throughput_mibps")

_FIELDS = {
    *("scheduler", "users", "directory", "access"),
    *(f"login.{field}" for field in ("count", "instance_type", "image", "public_address")),
    "login.services",
    *(f"login.root_disk.{field}" for field in _DISK),
    *(f"login.data_disks.*.{field}" for field in (*_DISK, "path")),
    *(f"queues.*.{field}" for field in ("instance_types", "min_nodes", "max_nodes", "max_vcpus")),
    *(f"queues.*.{field}" for field in ("fair_share", "priority")),
}


def partition_name(queue: str) -> str:
    """PCS takes names of 3 to 25 characters, and slurm.conf keeps `default` for itself."""
    if len(queue) < 3 or queue == "default":
        return f"{queue}-queue"
    if len(queue) > 25:
        return f"{queue[:18].rstrip('-')}-{hashlib.sha256(queue.encode()).hexdigest()[:6]}"
    return queue


def check(spec: Spec) -> Iterator[Error]:
    for rules in (common, jobs, users, shares):
        yield from rules.check(spec)
    yield from _check_scheduler(spec.scheduler)
    yield from _check_login(spec, spec.login or Login())
    yield from _check_mounts(spec)
    partitions: dict[str, str] = {}
    for name, queue in spec.queues.items():
        path, partition = f"spec.queues.{name}", partition_name(name)
        yield from _check_queue(queue, path)
        if queue.interconnect == "rdma" and spec.network.internet == "public":
            message = "Nodes with EFA may get no public address. Use `network.internet: nat`."
            yield invalid(f"{path}.interconnect", message)
        if (first := partitions.setdefault(partition, name)) != name:
            yield invalid(path, f"It and {first} would both be {partition} in Slurm. Rename one.")


def _check_scheduler(scheduler: Scheduler) -> Iterator[Error]:
    path = "spec.scheduler"
    if scheduler.version not in (None, *settings.VERSIONS):
        newest = max(settings.VERSIONS)
        message = f"This release knows no Slurm {scheduler.version} on PCS. Use {newest}."
        yield invalid(f"{path}.version", message)
    if scheduler.idle_time and parse_duration(scheduler.idle_time) > _MOST_IDLE_SECONDS:
        yield invalid(f"{path}.idle_time", "PCS allows up to 115 days. Use min_nodes instead.")
    yield from settings.check(
        scheduler, scheduler.version, scheduler.size and scheduler.size.upper()
    )


def _check_type(name: str, path: str) -> Iterator[Error]:
    if not _INSTANCE_TYPE.fullmatch(name):
        message = f"PCS takes whole instance types, not families. Write {name} like c5.4xlarge."
        yield invalid(path, message)


def _check_queue(queue: Queue, path: str) -> Iterator[Error]:
    for index, name in enumerate(queue.instance_types):
        yield from _check_type(name, f"{path}.instance_types.{index}")
    if queue.max_nodes and queue.max_nodes < len(queue.instance_types):
        yield invalid(
            f"{path}.max_nodes",
            f"Each of the {len(queue.instance_types)} instance types gets a part of max_nodes. "
            "Raise it, or name fewer types.",
        )


def _check_login(spec: Spec, login: Login) -> Iterator[Error]:
    path, network = "spec.login", spec.network
    if login.instance_type:
        yield from _check_type(login.instance_type, f"{path}.instance_type")
    if sum(len(service.source_cidrs) for service in login.services) > _MOST_RULES:
        message = f"A security group takes {_MOST_RULES} rules. Name fewer, wider ranges."
        yield invalid(f"{path}.services", message)
    if not login.public_address or network.existing:
        return
    if network.internet == "none":
        message = "The network has no internet. Remove this, or change network.internet."
        yield invalid(f"{path}.public_address", message)
    elif network.internet == "nat" and login.count > _MOST_PUBLIC_LOGINS:
        message = f"The public subnet has room for {_MOST_PUBLIC_LOGINS} login nodes. Lower it."
        yield invalid(f"{path}.count", message)


def _check_mounts(spec: Spec) -> Iterator[Error]:
    """With a shared file system at /opt, the image's folders are mounted again on top of it."""
    hiding = f"This would hide Slurm, which the image keeps in {IMAGE_SOFTWARE}/aws."
    points: dict[str, str | None] = {}
    for name, storage in spec.storage.items():
        for index, mount in enumerate(storage.mounts):
            path = f"spec.storage.{name}.mounts.{index}"
            if mount.path != IMAGE_SOFTWARE:
                points[f"{path}.path"] = mount.path
            elif mount.read_only:
                remedy = f"Make it writable, or mount it at {IMAGE_SOFTWARE}/apps."
                yield invalid(f"{path}.read_only", f"{hiding} {remedy}")
    machines: dict[str, Queue | Login] = {f"spec.queues.{k}": q for k, q in spec.queues.items()}
    for path, machine in (machines | {"spec.login": spec.login or Login()}).items():
        points |= {f"{path}.data_disks.{i}.path": d.path for i, d in enumerate(machine.data_disks)}
        points[f"{path}.scratch"] = machine.scratch if isinstance(machine, Queue) else None
    for path, point in points.items():
        if point and re.fullmatch(rf"{IMAGE_SOFTWARE}(/aws(/pcs(/.*)?)?)?", point):
            yield invalid(path, f"{hiding} Choose another path.")


BACKEND = Backend(
    name="aws-pcs",
    title="Slurm on AWS PCS",
    provider="aws",
    schedulers=("slurm",),
    fields=common.FIELDS | common.NODE_FIELDS | jobs.FIELDS | _FIELDS,
    check=check,
    implementation="hpcplane.providers.aws.pcs.provider:PROVIDER",
)
