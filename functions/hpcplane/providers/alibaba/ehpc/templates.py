"""Node templates, in one form whether they come from a spec or from the service."""

from collections.abc import Sequence

from hpcplane.model.base import Json
from hpcplane.model.nodes import Capacity, DataDisk, Disk
from hpcplane.model.vendors.ehpc import NodeConfiguration

_ESSD = "cloud_essd"
_LEAST_GIB = 40


def template(
    instance_type: str,
    image: str,
    root_disk: Disk | None,
    data_disks: Sequence[DataDisk],
    *,
    hyper_threading: bool = True,
    capacity: Capacity | None = None,
) -> Json:
    strategy, price = "NoSpot", None
    if capacity and capacity.type == "spot":
        price = capacity.max_price
        strategy = "SpotWithPriceLimit" if price else "SpotAsPriceGo"
    return normalised(
        {
            "InstanceType": instance_type,
            "ImageId": image,
            "EnableHT": hyper_threading,
            "SpotStrategy": strategy,
            "SpotPriceLimit": price,
            "SystemDisk": _disk(root_disk or Disk()),
            "DataDisks": [{**_disk(disk), "MountDir": disk.path} for disk in data_disks],
        }
    )


def _disk(disk: Disk) -> Json:
    level = disk.performance_level or "PL0"
    return {"Category": disk.type, "Size": disk.size_gib, "Level": level}


def normalised(node: Json) -> Json:
    """The fields that we manage, with the service's defaults filled in."""
    strategy = node.get("SpotStrategy") or "NoSpot"
    limited = {"SpotPriceLimit": node["SpotPriceLimit"]} if "Limit" in strategy else {}
    return {
        "InstanceType": node.get("InstanceType"),
        "ImageId": node.get("ImageId"),
        "InstanceChargeType": node.get("InstanceChargeType") or "PostPaid",
        "EnableHT": node.get("EnableHT", node.get("EnableHt", True)),
        "SpotStrategy": strategy,
        **limited,
        "SystemDisk": _normalised_disk(node.get("SystemDisk") or {}),
        "DataDisks": [_normalised_disk(disk) for disk in node.get("DataDisks") or ()],
    }


def _normalised_disk(disk: Json) -> Json:
    category = disk.get("Category") or _ESSD
    return {
        "Category": category,
        "Size": disk.get("Size") or _LEAST_GIB,
        **({"Level": disk.get("Level") or "PL1"} if category == _ESSD else {}),
        **({"MountDir": disk["MountDir"]} if disk.get("MountDir") else {}),
    }


def templates_of(configuration: NodeConfiguration, image: str) -> list[Json]:
    """The one asked for, then the one to fall back on."""
    capacity = configuration.capacity
    return [
        template(
            configuration.instance_type,
            image,
            configuration.root_disk,
            configuration.data_disks,
            hyper_threading=configuration.hyper_threading,
            capacity=each,
        )
        for each in ([capacity, None] if capacity.on_demand_fallback else [capacity])
    ]


def machine_fields(node: Json) -> Json:
    """The reverse of `template`, for import: the fields that every kind of node has in a spec."""
    node = normalised(node)
    return {
        "instance_type": node["InstanceType"],
        "image": node["ImageId"],
        "root_disk": _disk_fields(node["SystemDisk"]),
        "data_disks": [_disk_fields(disk) for disk in node["DataDisks"]],
    }


def _disk_fields(disk: Json) -> Json:
    names = {"Category": "type", "Size": "size_gib", "Level": "performance_level"}
    return {(names | {"MountDir": "path"})[key]: value for key, value in disk.items()}
