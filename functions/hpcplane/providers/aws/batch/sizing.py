"""A queue's instance types, checked and turned into Batch's terms: vCPUs and image types."""

import operator
from collections.abc import Collection, Iterator, Mapping

from hpcplane.engine.design import Design
from hpcplane.model import old_defaults
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, invalid
from hpcplane.model.fallback import shared_limit
from hpcplane.model.spec import Queue
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.nodes.instance_types import InstanceType, look_up_instance_types

# The types that each entry of a queue's `instance_types` stands for.
Entries = dict[str, list[InstanceType]]

DEFAULT_MAX_VCPUS = 256

# A queue that names no types gets the first of these generations that the Region has.
_DEFAULT_FAMILIES = (("c6i", "m6i", "r6i"), ("c7i", "m7i", "r7i"), ("c5", "m5", "r5"))
# Batch's own names for groups of families.
_BUNDLES = {
    "optimal": ("c6i", "m6i", "r6i", "c7i"),
    "default_x86_64": ("c6i", "m6i", "r6i", "c7i"),
    "default_arm64": ("c6g", "m6g", "r6g", "c7g"),
}


def look_up_entries(aws: Aws, asked: Mapping[str, list[str]]) -> dict[str, Entries]:
    """The entries of each queue, from one look-up for them all."""
    defaults = [family for generation in _DEFAULT_FAMILIES for family in generation]
    names = {name for entries in asked.values() for name in entries or defaults}
    known = look_up_instance_types(aws, {part for name in names for part in _parts(name)})
    meaning = {
        name: [type_ for type_ in known if {type_.name, type_.family} & _parts(name)]
        for name in names
    }
    present = ([name for name in names if meaning.get(name)] for names in _DEFAULT_FAMILIES)
    default = next(filter(None, present), list(_DEFAULT_FAMILIES[0]))
    return {
        queue: {name: meaning[name] for name in entries or default}
        for queue, entries in asked.items()
    }


def zones_of(types: Collection[InstanceType]) -> set[str]:
    return {zone for type_ in types for zone in type_.zones}


def types_of(entries: Entries) -> list[InstanceType]:
    return list({type_.name: type_ for types in entries.values() for type_ in types}.values())


def shapes(types: Collection[InstanceType], hardware: Json) -> list[Json]:
    """What one node can give a job, for each type that no other equals or exceeds in all."""
    by_size: dict[tuple[int, ...], str] = {}
    for type_ in sorted(types, key=lambda each: each.name):
        vcpus, efa = hardware.get("cores", type_.vcpus), len(hardware.get("efa_cards", ()))
        by_size.setdefault((vcpus, type_.memory_mib, type_.gpus, efa), type_.name)
    return [
        {
            "type": name,
            **dict(zip(("vcpus", "memory_mib", "gpus", "efa_interfaces"), size, strict=True)),
        }
        for size, name in sorted(by_size.items())
        if not any(other != size and all(map(operator.ge, other, size)) for other in by_size)
    ]


def check_entries(
    entries: Entries, region: str, zones: list[str] | None, path: str
) -> Iterator[Error]:
    """`path` is the queue's `instance_types`. `zones` is None where they are not known."""
    architectures: dict[str, str] = {}
    for index, (name, types) in enumerate(entries.items()):
        offered = zones_of(types)
        if not offered:
            yield invalid(
                f"{path}.{index}",
                f"{region} has no instance type or family {name}. "
                "Check the spelling, or choose another.",
            )
        elif zones is not None and offered.isdisjoint(zones):
            yield invalid(
                f"{path}.{index}",
                f"{name} is offered in {', '.join(sorted(offered))}, not in {', '.join(zones)}. "
                "Give the network and the queue one of its zones, or choose another type.",
            )
        elif types[0].architecture not in ("x86_64", "arm64"):
            yield invalid(f"{path}.{index}", f"Batch cannot run on {name}. Choose another type.")
        else:
            architectures.setdefault(types[0].architecture, name)
    if len(architectures) > 1:
        mixed = " and ".join(f"{name} is {kind}" for kind, name in architectures.items())
        yield invalid(path, f"A queue has one CPU architecture, but {mixed}. Use two queues.")


def describe_entries(entries: Entries) -> Json:
    """What is stored of a queue's types. A size that AWS adds to a family later changes nothing."""
    types = types_of(entries)
    return {
        "instance_types": list(entries),
        "architecture": types[0].architecture,
        "image_types": sorted({"ECS_AL2023_NVIDIA" if t.nvidia else "ECS_AL2023" for t in types}),
        "smallest_vcpus": min(type_.vcpus for type_ in types),
        "largest_vcpus": max(type_.vcpus for type_ in types),
    }


def vcpu_limits(queue: Queue, chosen: Json) -> Json:
    """Idle nodes cost money, so the minimum counts the smallest type."""
    least = queue.min_nodes * chosen["smallest_vcpus"]
    by_nodes = queue.max_nodes and queue.max_nodes * chosen["largest_vcpus"]
    default = max(DEFAULT_MAX_VCPUS, least, chosen["smallest_vcpus"])
    return {"min_vcpus": least, "max_vcpus": queue.max_vcpus or by_nodes or default}


def environment_limits(design: Design, queue: str) -> list[int]:
    """The most vCPUs of the queue's compute environment, and of its fallback if it has one."""
    chosen = design.choices["queues"][queue]
    if not design.spec.queues[queue].capacity.on_demand_fallback:
        return [chosen["max_vcpus"]]
    if not old_defaults.is_new(design.choices, old_defaults.fallback_of(queue)):
        return [chosen["max_vcpus"]] * 2
    return list(shared_limit(chosen))


def _parts(name: str) -> set[str]:
    return set(_BUNDLES.get(name, [name]))
