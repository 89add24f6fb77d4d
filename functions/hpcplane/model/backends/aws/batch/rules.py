"""AWS Batch: the fields that it honours, and its rules that need no cloud."""

import math
import re
from collections.abc import Iterator, Sequence

from hpcplane.model.backends.aws import common
from hpcplane.model.backends.aws.batch import jobs
from hpcplane.model.backends.backend import Backend
from hpcplane.model.errors import Error, invalid
from hpcplane.model.nodes import Application, Script
from hpcplane.model.spec import FairShare, Mount, Queue, Spec
from hpcplane.model.times import parse_duration

# Batch takes weight factors from 0.0001 to 999.9999, and a share is the inverse of one.
_LEAST_WEIGHT, _MOST_WEIGHT = 0.0001, 999.9999
_MOST_SHARE = 10_000
_SHARE_IDENTIFIER = re.compile(r"[A-Za-z0-9]{1,254}[A-Za-z0-9*]?")
_INSTANCE_TYPE = re.compile(r"[a-z][a-z0-9_-]*(\.[a-z0-9-]+)?")
_BURSTABLE = re.compile(r"t[0-9]")

_IDLE_MINUTES = range(20, 10_081)

_QUEUE_FIELDS = (
    *("instance_types", "min_nodes", "max_nodes", "max_vcpus", "initial_nodes"),
    *("scale_out", "scale_in", "capacity.on_demand_fallback", "fair_share", "priority"),
)
# Why Batch cannot honour a field, by the last word of its path.
_BECAUSE = {
    "hostname_prefix": "it names neither its nodes nor their containers",
    "hostname_suffix": "it names neither its nodes nor their containers",
    "max_price": "it takes no price in money, and never pays more than the On-Demand price",
    "max_duration": "its nodes live as long as they have jobs",
    "performance_level": "EBS has no levels, but iops and throughput_mibps",
    "login": "it has compute nodes only",
}


def idle_minutes(spec: Spec) -> int | None:
    idle = spec.scheduler.idle_time
    return math.ceil(parse_duration(idle) / 60) if idle else None


def weight_factor(share: float) -> float:
    """To seven digits, which is what Batch's single-precision numbers keep."""
    return float(f"{1 / share:.7g}")


def check(spec: Spec) -> Iterator[Error]:
    yield from common.check(spec)
    yield from jobs.check(spec)
    if spec.scheduler.idle_time and idle_minutes(spec) not in _IDLE_MINUTES:
        message = (
            "Batch keeps an idle node for 20 minutes to 7 days. Without this, it goes at once."
        )
        yield invalid("spec.scheduler.idle_time", message)
    for name, queue in spec.queues.items():
        for index, instance_type in enumerate(queue.instance_types):
            if not _INSTANCE_TYPE.fullmatch(instance_type):
                yield invalid(
                    f"spec.queues.{name}.instance_types.{index}",
                    f"{instance_type} is not an instance type or family. "
                    "Write it in lower case, like c5.4xlarge or m6i.",
                )
            elif _BURSTABLE.match(instance_type):
                yield invalid(
                    f"spec.queues.{name}.instance_types.{index}",
                    f"Batch takes no burstable types, such as {instance_type}. "
                    "For small nodes, use c6i.large or c6g.medium.",
                )
        yield from _check_queue(spec, queue, f"spec.queues.{name}")
        if queue.fair_share:
            yield from _check_shares(queue.fair_share, f"spec.queues.{name}.fair_share.shares")
    yield from _check_roles(spec)


def _check_queue(spec: Spec, queue: Queue, path: str) -> Iterator[Error]:
    if queue.initial_nodes not in (None, queue.min_nodes):
        message = "Batch releases idle nodes above min_nodes at once. Give this as min_nodes."
        yield invalid(f"{path}.initial_nodes", message)
    if not queue.scale_out and not queue.min_nodes:
        message = "The queue would never have a node. Give min_nodes, or let it scale out."
        yield invalid(f"{path}.scale_out", message)
    if not queue.scale_out and queue.capacity.on_demand_fallback:
        message = "Batch turns to on-demand nodes only by scaling out. Remove one of the two."
        yield invalid(f"{path}.scale_out", message)
    if not queue.scale_in and queue.scale_out and queue.min_nodes != queue.max_nodes:
        message = (
            "Batch always releases idle nodes above min_nodes. "
            "Raise min_nodes, or give scheduler.idle_time, up to 7 days."
        )
        yield invalid(f"{path}.scale_in", message)
    if queue.interconnect == "rdma" and spec.network.internet == "public":
        message = "Multi-node jobs get no public address, so they need `network.internet: nat`."
        yield invalid(f"{path}.interconnect", message)


def _check_roles(spec: Spec) -> Iterator[Error]:
    lists: dict[str, Sequence[Mount | Script | Application]] = {
        f"spec.storage.{name}.mounts": storage.mounts for name, storage in spec.storage.items()
    }
    owners: dict[str, Spec | Queue] = {f"spec.queues.{n}": q for n, q in spec.queues.items()}
    for path, owner in {"spec": spec, **owners}.items():
        lists[f"{path}.pre_install"] = owner.pre_install
        lists[f"{path}.post_install"] = owner.post_install
        lists[f"{path}.applications"] = owner.applications
    for path, entries in lists.items():
        for index, entry in enumerate(entries):
            if entry.roles is not None and "compute" not in entry.roles:
                yield invalid(
                    f"{path}.{index}.roles",
                    "AWS Batch has compute nodes only, so no node would get this. "
                    "Add compute, or remove the entry.",
                )


def _check_shares(fair_share: FairShare, path: str) -> Iterator[Error]:
    prefixes = [name for name in fair_share.shares if name.endswith("*")]
    for name, share in fair_share.shares.items():
        if not _SHARE_IDENTIFIER.fullmatch(name):
            yield invalid(
                f"{path}.{name}",
                "Batch takes 1 to 255 letters and digits as a share's name, with no hyphen or "
                "underscore. After the first, the last may be *. Rename it.",
            )
        elif wider := next((p for p in prefixes if p != name and name.startswith(p[:-1])), None):
            yield invalid(
                f"{path}.{name}",
                f"{wider} covers {name} too, and Batch lets no shares overlap. Rename one.",
            )
        if share > _MOST_SHARE or not _LEAST_WEIGHT <= weight_factor(share) <= _MOST_WEIGHT:
            yield invalid(
                f"{path}.{name}",
                f"Batch takes shares above 0.001 and up to {_MOST_SHARE}. "
                "Scale all the shares into that range.",
            )


class _Batch(Backend):
    def unsupported(self, spec: Spec) -> Iterator[Error]:
        for error in super().unsupported(spec):
            path = error.path or ""
            because = _BECAUSE.get(path.rpartition(".")[2])
            message = f"{self.title} cannot honour this field: {because}. Remove it."
            yield invalid(path, message) if because else error


BACKEND = _Batch(
    name="aws-batch",
    title="AWS Batch",
    provider="aws",
    schedulers=("batch",),
    fields=common.FIELDS
    | common.NODE_FIELDS
    | jobs.FIELDS
    | {"access", "scheduler.idle_time"}
    | {f"queues.*.{field}" for field in _QUEUE_FIELDS},
    check=check,
    implementation="hpcplane.providers.aws.batch.provider:PROVIDER",
)
