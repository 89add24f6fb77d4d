"""What EC2 says of instance types and families."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from hpcplane.model.base import Json
from hpcplane.providers.aws.cloud import Aws

_FILTER_VALUES = 200  # The most that EC2 takes in one call.


@dataclass(frozen=True)
class InstanceType:
    name: str
    architecture: str
    vcpus: int
    nvidia: bool
    # The zones that offer it.
    zones: frozenset[str]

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
    return [
        InstanceType(
            name=name,
            # Old x86_64 types list i386 too, which sorts first.
            architecture=max(found["ProcessorInfo"]["SupportedArchitectures"]),
            vcpus=found["VCpuInfo"]["DefaultVCpus"],
            nvidia=any(
                gpu["Manufacturer"] == "NVIDIA" for gpu in found.get("GpuInfo", {}).get("Gpus", [])
            ),
            zones=frozenset(zones[name]),
        )
        for name, found in sorted(described.items())
    ]


def _describe(
    aws: Aws, operation: str, items: str, names: Collection[str], **parameters: str
) -> Iterator[Json]:
    # A filter passes over unknown names, where a list of types would fail on the first.
    ordered = sorted(names)
    for start in range(0, len(ordered), _FILTER_VALUES):
        filters = [{"Name": "instance-type", "Values": ordered[start : start + _FILTER_VALUES]}]
        yield from aws.pages("ec2", operation, items, Filters=filters, **parameters)
