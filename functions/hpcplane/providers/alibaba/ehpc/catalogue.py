"""What a Region offers: instance types by zone, images and software. Each is asked for once."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from hpcplane.engine.faults import DeniedError
from hpcplane.model.base import Json
from hpcplane.model.offers import NodeSize
from hpcplane.providers.alibaba.cloud import Alibaba, dig
from hpcplane.providers.alibaba.ehpc import api
from hpcplane.providers.alibaba.ehpc.application import PACKAGES

_NO_SUCH_TYPE = ("InvalidInstanceType", "Invalid.Param", "InvalidParameter.InstanceType")


def instance_types(cloud: Alibaba) -> Iterator[Json]:
    items = "InstanceTypes.InstanceType"
    return cloud.token_pages("ecs", "DescribeInstanceTypes", items, MaxResults=1600)


def shapes(cloud: Alibaba, names: set[str], known: dict[str, NodeSize]) -> dict[str, NodeSize]:
    """The size of each type. If the role may not read sizes, only those already `known`."""
    if names - known.keys():
        with suppress(DeniedError):
            known = {each["InstanceTypeId"]: _size(each) for each in instance_types(cloud)}
    return {name: known[name] for name in sorted(names) if name in known}


def _size(found: Json) -> NodeSize:
    memory_mib, gpus = int(found["MemorySize"] * 1024), found.get("GPUAmount") or 0
    return NodeSize(vcpus=found["CpuCoreCount"], memory_mib=memory_mib, gpus=gpus)


def offerings(cloud: Alibaba, instance_type: str | None = None) -> dict[str, list[str]]:
    """The zones of each type, or of one. A type that is merely sold out counts."""
    found = cloud.call(
        "ecs",
        "DescribeAvailableResource",
        ignore=_NO_SUCH_TYPE,
        DestinationResource="InstanceType",
        InstanceType=instance_type,
    )
    zones: dict[str, list[str]] = {}
    for zone in dig(found, "AvailableZones.AvailableZone") or ():
        for resource in dig(zone, "AvailableResources.AvailableResource") or ():
            for each in dig(resource, "SupportedResources.SupportedResource") or ():
                if each.get("StatusCategory") != "ClosedWithoutStock":
                    zones.setdefault(each["Value"], []).append(zone["ZoneId"])
    return zones


@dataclass
class Catalogue:
    cloud: Alibaba
    # As CreateCluster's `Manager` has them.
    scheduler: Json
    directory_service: Json
    # Starts with what earlier requests found.
    known_zones: dict[str, list[str]]
    _images: dict[str, list[str]] = field(default_factory=dict)

    def zones(self, instance_type: str, *, afresh: bool = False) -> list[str]:
        if afresh or instance_type not in self.known_zones:
            found = offerings(self.cloud, instance_type).get(instance_type, [])
            self.known_zones[instance_type] = sorted(found)
        return self.known_zones[instance_type]

    def images(self, instance_type: str) -> list[str]:
        if instance_type not in self._images:
            found = api.pages(
                self.cloud,
                "ListAvailableImages",
                "Images",
                ImageOwnerAlias="system",
                InstanceType=instance_type,
                Scheduler=self.scheduler,
                DirectoryService=self.directory_service,
            )
            self._images[instance_type] = [image["ImageId"] for image in found]
        return self._images[instance_type]

    def software(self) -> dict[str, list[str]]:
        """The versions of each program, the latest first."""
        return {
            package["Name"]: [
                version["Version"]
                for version in sorted(
                    dig(package, "Versions.VersionInfos") or (),
                    key=lambda version: str(version.get("Latest")).lower() != "true",
                )
            ]
            for package in api.pages(self.cloud, "ListSoftwares", PACKAGES, size="50")
        }
