"""What a spec says of one sort of node."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hpcplane.model.nodes import Application, Capacity, DataDisk, Disk, Login, Script
from hpcplane.model.spec import Mount, Queue, Spec

_DATA_DEVICES = "fghijklmnopqrstu"


@dataclass(frozen=True)
class Node:
    role: str
    # Where the spec describes it, for errors.
    path: str
    image: str | None
    root_disk: Disk | None
    data_disks: Sequence[DataDisk]
    # The storage entry's name and type, and the mount.
    mounts: Sequence[tuple[str, str, Mount]]
    applications: Sequence[Application]
    scripts: Sequence[Script]
    early_scripts: Sequence[Script]
    # As the spec gives them. The blueprint has them resolved.
    kms_key: str | None
    proxy: Sequence[str]
    ca_bundle: str | None
    scratch: str | None = None
    capacity: Capacity = field(default_factory=Capacity)
    hyper_threading: bool = True
    rdma: bool = False
    public_address: bool = False

    @classmethod
    def compute(cls, spec: Spec, name: str) -> "Node":
        queue = spec.queues[name]
        return cls(
            path=f"spec.queues.{name}",
            scratch=queue.scratch,
            capacity=queue.capacity,
            hyper_threading=queue.hyper_threading,
            rdma=queue.interconnect == "rdma",
            **_shared(spec, "compute", name, queue),
        )

    @classmethod
    def login(cls, spec: Spec) -> "Node":
        login = spec.login or Login()
        shared = _shared(spec, "login", None, login)
        return cls(path="spec.login", public_address=login.public_address, **shared)

    @property
    def is_customised(self) -> bool:
        """Whether it needs more than the scheduler's own image and settings."""
        disks = self.root_disk or self.data_disks or self.scratch
        software = self.mounts or self.applications or self.scripts or self.early_scripts
        corporate = self.kms_key or self.proxy or self.ca_bundle
        reserved = self.capacity.type in ("reserved", "capacity_block")
        hardware = reserved or self.rdma or not self.hyper_threading
        return bool(disks or software or corporate or hardware)

    @property
    def devices(self) -> dict[str, DataDisk]:
        """The data disks, by the name under which they are attached."""
        letters = zip(_DATA_DEVICES, self.data_disks, strict=False)
        return {f"/dev/sd{letter}": disk for letter, disk in letters}


def _shared(spec: Spec, role: str, queue: str | None, machine: Queue | Login) -> dict[str, Any]:
    applications, scripts = list(spec.applications), list(spec.post_install)
    early, network = list(spec.pre_install), spec.network
    if isinstance(machine, Queue):
        early += machine.pre_install
        applications += machine.applications
        scripts += machine.post_install
    return {
        "role": role,
        "image": machine.image,
        "root_disk": machine.root_disk,
        "data_disks": machine.data_disks,
        "mounts": [(name, spec.storage[name].type, m) for name, m in spec.mounts_of(queue, role)],
        "applications": [each for each in applications if not each.roles or role in each.roles],
        "scripts": [each for each in scripts if not each.roles or role in each.roles],
        "early_scripts": [each for each in early if not each.roles or role in each.roles],
        "kms_key": spec.kms_key,
        "proxy": [network.proxy, *network.no_proxy] if network.proxy else [],
        "ca_bundle": network.ca_bundle,
    }
