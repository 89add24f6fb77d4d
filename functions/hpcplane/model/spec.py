"""The spec: what a cluster should be. Rules that span fields are in `checks`."""

from ipaddress import IPv4Network
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from hpcplane.model import limits
from hpcplane.model.base import (
    AbsolutePath,
    Choice,
    Count,
    Identifier,
    Input,
    Line,
    Name,
    NotBoolean,
    Positive,
)
from hpcplane.model.times import Duration, Moment


def _network_range(text: str) -> str:
    try:
        network = IPv4Network(text, strict=False)
    except ValueError:
        raise ValueError("This is not an IPv4 range. Write it like 10.0.0.0/16") from None
    if "/" not in text:
        raise ValueError("The range has no prefix length. Write it like 10.0.0.0/16")
    if text.partition("/")[0] != str(network.network_address):
        raise ValueError(f"The range does not start at its first address. Write {network}")
    return str(network)


Cidr = Annotated[str, AfterValidator(_network_range)]
Region = Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]{1,30}[a-z0-9]$")]
ProviderName = Choice[Literal["aws", "alibaba", "google"]]
RunningJobs = Choice[Literal["refuse", "drain", "end"]]
Share = Annotated[int | float, Field(gt=0), NotBoolean]


class Scheduler(Input):
    type: Choice[Literal["batch", "slurm", "lingjun"]] | None = None
    """Default: batch on AWS, slurm elsewhere."""
    version: Identifier | None = None


class IgnoreRule(Input):
    address: Line = "*"
    """A resource address; `*` matches any text."""
    field: Line = "*"
    """A field and everything below it; `*` matches any text."""


class DriftPolicy(Input):
    mode: Choice[Literal["report", "repair", "ignore"]] = "report"
    """What scheduled and triggered checks do about a finding. `ignore` skips those checks."""
    ignore: list[IgnoreRule] = Field(default=[], max_length=100)
    """Findings to leave out of reports and repairs."""


class Expiry(Input):
    at: Moment | None = None
    """Delete the cluster at this time."""
    after: Duration | None = None
    """Delete the cluster this long after it was first READY."""
    running_jobs: RunningJobs = "drain"
    """What the delete does about jobs."""
    warn_before: Duration = "1h"
    """How long before the delete the warning event is sent."""


class ExistingNetwork(Input):
    vpc_id: Identifier
    subnet_ids: list[Identifier] = Field(min_length=1, max_length=16)
    security_group_ids: list[Identifier] = Field(default=[], max_length=4)
    """Groups that the nodes join."""


class Network(Input):
    cidr: Cidr = "10.0.0.0/16"
    zones: list[Identifier] = Field(default=[], max_length=6)
    """Default: chosen where the instance types are offered."""
    internet: Choice[Literal["nat", "public", "none"]] = "nat"
    """How nodes reach the outside: a NAT gateway, public addresses, or private endpoints only."""
    existing: ExistingNetwork | None = None
    """A network to use as it is, in place of the other fields."""


class Mount(Input):
    path: AbsolutePath
    """Where nodes and jobs see it."""
    remote_path: AbsolutePath = "/"
    """The folder of the file system to mount. Created if absent."""
    options: Line | None = None
    """Mount options, separated by commas."""
    read_only: bool = False
    queues: list[Name] | None = Field(default=None, max_length=limits.QUEUES)
    """Default: every queue."""
    roles: list[Choice[Literal["compute", "login"]]] | None = Field(default=None, max_length=2)
    """Default: every kind of node."""


class Storage(Input):
    type: Choice[Literal["nfs", "lustre"]] = "nfs"
    retain: bool = True
    """Keep the file system when the entry or the cluster is removed."""
    existing_id: Identifier | None = None
    """Mount this file system instead of making one. It is never deleted."""
    size_gib: Count | None = None
    mounts: list[Mount] = Field(default=[], max_length=limits.MOUNTS_PER_STORAGE)


class Capacity(Input):
    type: Choice[Literal["on_demand", "spot"]] = "on_demand"


class FairShare(Input):
    shares: dict[Line, Share] = Field(default={}, max_length=500)
    """Relative entitlements. Larger gets more."""
    decay_seconds: Annotated[int, Field(ge=0, le=604_800), NotBoolean] = 0
    """How far back use is counted."""
    compute_reservation: Annotated[int, Field(ge=0, le=99), NotBoolean] = 0
    """Holds (value/100)^(active shares) of the queue back for shares that are not active."""


class Queue(Input):
    instance_types: list[Identifier] = Field(default=[], max_length=50)
    """On Batch, families such as m6i too. Default: the provider's choice."""
    min_nodes: Count = 0
    max_nodes: Positive | None = None
    """On Batch, times the vCPUs of the largest type. Default: the provider's choice."""
    max_vcpus: Positive | None = None
    """In place of max_nodes."""
    capacity: Capacity = Capacity()
    interconnect: Choice[Literal["standard", "rdma"]] = "standard"
    fair_share: FairShare | None = None


class Spec(Input):
    provider: ProviderName = "aws"
    region: Region | None = None
    """Default: the deployment's."""
    scheduler: Scheduler = Scheduler()
    description: Line = ""
    labels: dict[Line, Line] = Field(default={}, max_length=limits.LABELS)
    """Tags on every resource, instances and volumes too."""
    deletion_protection: bool = False
    drift: DriftPolicy = DriftPolicy()
    expiry: Expiry | None = None
    network: Network = Network()
    storage: dict[Name, Storage] = Field(default={}, max_length=limits.STORAGE_ENTRIES)
    queues: dict[Name, Queue] = Field(default={}, max_length=limits.QUEUES)

    @property
    def scheduler_type(self) -> str:
        return self.scheduler.type or ("batch" if self.provider == "aws" else "slurm")

    def mounts_of(self, queue: str | None, role: str = "compute") -> list[tuple[str, Mount]]:
        """The storage names and mounts that reach a node, outer paths before those inside them."""
        reaching = [
            (name, mount)
            for name, storage in self.storage.items()
            for mount in storage.mounts
            if (queue is None or mount.queues is None or queue in mount.queues)
            and (mount.roles is None or role in mount.roles)
        ]
        return sorted(reaching, key=lambda entry: entry[1].path)
