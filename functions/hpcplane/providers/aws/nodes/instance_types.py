"""What EC2 says of instance types and families."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from hpcplane.model.base import Json
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.ec2 import FILTER_VALUES


@dataclass(frozen=True)
class InstanceType:
    name: str
    architecture: str
    vcpus: int
    nvidia: bool
    # The zones that offer it.
    zones: frozenset[str]
    cores: int
    memory_mib: int
    gpus: int
    # The indexes of the network cards that take an EFA interface.
    efa_cards: tuple[int, ...]
    local_nvme: bool
    spot: bool
    # It can be started with one thread on each core.
    single_threading: bool

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]


def look_up_instance_types(aws: Aws, names: Collection[str]) -> list[InstanceType]:
    """The types that the Region has, of those named and of the families named."""
    patterns = {name if "." in name else f"{name}.*" for name in names}
    described = {
        found["InstanceType"]: found
        for found in _describe(aws, "describe_instance_types", "InstanceTypes", patterns)
    }
    zones = defaultdict(set)
    for offering in _describe(
        aws,
        "describe_instance_type_offerings",
        "InstanceTypeOfferings",
        described,
        LocationType="availability-zone",
    ):
        zones[offering["InstanceType"]].add(offering["Location"])
    return [_read(found, zones[name]) for name, found in sorted(described.items())]


def _read(found: Json, zones: Collection[str]) -> InstanceType:
    cpu, gpus = found["VCpuInfo"], found.get("GpuInfo", {}).get("Gpus", [])
    return InstanceType(
        name=found["InstanceType"],
        # Old x86_64 types list i386 too, which sorts first.
        architecture=max(found["ProcessorInfo"]["SupportedArchitectures"]),
        vcpus=cpu["DefaultVCpus"],
        nvidia=any(gpu["Manufacturer"] == "NVIDIA" for gpu in gpus),
        zones=frozenset(zones),
        cores=cpu.get("DefaultCores", cpu["DefaultVCpus"]),
        memory_mib=found["MemoryInfo"]["SizeInMiB"],
        gpus=sum(gpu.get("Count", 0) for gpu in gpus if gpu["Manufacturer"] == "NVIDIA"),
        efa_cards=_efa_cards(found.get("NetworkInfo", {})),
        local_nvme=found.get("InstanceStorageInfo", {}).get("NvmeSupport", "unsupported")
        != "unsupported",
        spot="spot" in found.get("SupportedUsageClasses", ()),
        single_threading=1 in cpu.get("ValidThreadsPerCore", ()),
    )


def _efa_cards(network: Json) -> tuple[int, ...]:
    if not network.get("EfaSupported"):
        return ()
    cards = network.get("MaximumNetworkCards", 1)
    count = min(cards, network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 1))
    # Where one card takes no EFA, as on p6-b300, it is the first.
    first = 1 if cards == count + 1 else 0
    return tuple(range(first, first + count))


def _describe(
    aws: Aws, operation: str, items: str, names: Collection[str], **parameters: Any
) -> Iterator[Json]:
    # A filter passes over unknown names, where a list of types would fail on the first.
    ordered = sorted(names)
    for start in range(0, len(ordered), FILTER_VALUES):
        filters = [{"Name": "instance-type", "Values": ordered[start : start + FILTER_VALUES]}]
        yield from aws.pages("ec2", operation, items, Filters=filters, **parameters)
