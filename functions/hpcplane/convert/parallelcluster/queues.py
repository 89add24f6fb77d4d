"""ParallelCluster's queues and their compute resources."""

import re
from collections.abc import Iterator

from hpcplane.convert.draft import Choices, Draft, IfAllowed, distinct, name_from, origins, plain
from hpcplane.convert.parallelcluster import nodes
from hpcplane.convert.partitions import Group, as_queues, bounded
from hpcplane.convert.source import MOST_ENTRIES, Carried, Field, bare
from hpcplane.model.backends.aws.pcs.rules import SIZES, partition_name

# ParallelCluster's own defaults.
_MAX_COUNT = _MAX_VCPUS = 10
_SCRATCH = "/scratch"
# AWS's default quota for a PCS cluster. The login nodes are one.
_NODE_GROUPS = 10

_CAPACITIES = {"ondemand": "on_demand", "spot": "spot", "capacityblock": "capacity_block"}
# EC2's names show this: a `d` after the generation, or a family that always has such disks.
_LOCAL_NVME = re.compile(
    r"(?:[cmrxz]|hpc)\d[a-z]*d[a-z]*\.|(?:g4dn|g4ad|g5|gr?6e?f?|p3dn|p4de?|p5e?n?|p6-b200)\."
    r"|(?:i[34-8][a-z]*|im4gn|is4gen|trn[12]n?|dl1|f[12])\."
)


def has_local_nvme(instance_type: str) -> bool:
    return _LOCAL_NVME.match(instance_type) is not None


def of_slurm(listed: list[Field], choices: Choices) -> Draft:
    queues: Draft = {}
    every: list[Group] = []
    found = {queue: bounded(_groups(queue, choices), every) for queue in listed}
    _fit_quota([group.queue["instance_types"] for group in every])
    for queue, groups in found.items():
        made = as_queues(queue["Name"], groups, queues)
        if (partition := partition_name(first := next(iter(made)))) != first:
            queue["Name"].note(f"PCS cannot use this name, so the partition is {partition}.")
        queues |= {name: group.queue for name, group in made.items()}
    _note_limits(listed[-1], list(plain(queues).values()))
    return queues


def _groups(queue: Field, choices: Choices) -> Iterator[Group]:
    for each in list(queue["ComputeResources"]) or [queue["ComputeResources"]]:
        yield Group(each["Name"], _nodes(queue, each, choices), [each])


def _fit_quota(alternatives: list[list[Carried]]) -> None:
    """Each instance type is a node group. The longest list of alternatives loses its last."""
    while sum(map(len, alternatives)) >= _NODE_GROUPS > len(alternatives):
        for field in max(alternatives, key=len).pop().fields:
            field.leave(
                f"Each instance type of a queue is a node group, and PCS allows {_NODE_GROUPS}, "
                "one of them for login nodes. Add this type if AWS has raised your quota."
            )


def _note_limits(last: Field, queues: list[Draft]) -> None:
    groups = 1 + sum(len(queue.get("instance_types", [None])) for queue in queues)
    if groups > _NODE_GROUPS:
        last.note(
            f"The login nodes and each instance type of each queue make {groups} node groups. "
            f"PCS allows {_NODE_GROUPS}: remove some, or ask AWS for more."
        )
    most = 1 + sum(count for queue in queues if isinstance(count := queue["max_nodes"], int))
    if most > SIZES["LARGE"]:
        last.note(f"That makes {most} nodes, and PCS allows {SIZES['LARGE']}. Lower max_nodes.")


def _nodes(queue: Field, resource: Field, choices: Choices) -> Draft:
    named = [*resource["InstanceType"], *(each["InstanceType"] for each in resource["Instances"])]
    types = distinct([each.carry() for each in named])
    least = resource["MinCount"].number()
    most = resource["MaxCount"].number() or max(_MAX_COUNT, resource["MinCount"].integer or 0)
    if isinstance(count := plain(most), int) and 0 < count < len(types):
        for field in origins(types[count:]):
            field.leave("Each instance type gets a part of the maximum, and none is left for this.")
        types = types[:count]
    if len(types) > 1:
        resource["Instances"].note("The instance types share the maximum evenly.")
    efa = resource["Efa.Enabled"]
    if efa.is_true:
        # rdma brings these with it.
        for field in (part["Networking.PlacementGroup.Enabled"] for part in (queue, resource)):
            if field.is_true:
                field.accept()
        resource["Efa.GdrSupport"].accept()
    disks = queue["ComputeSettings.LocalStorage"]
    return {
        "instance_types": types,
        "min_nodes": least,
        "max_nodes": most,
        "capacity": _capacity(queue, resource, choices),
        "interconnect": efa.flag("rdma", None),
        "subnet_ids": _subnets(queue, choices, only_one=efa.is_true),
        "root_disk": nodes.root_disk(disks["RootVolume"]),
        "scratch": _scratch(disks["EphemeralVolume.MountDir"], plain(types) or []),
        **nodes.scripts(queue),
    }


def _capacity(queue: Field, resource: Field, choices: Choices) -> Draft | None:
    kind = queue["CapacityType"]
    target = resource["CapacityReservationTarget"] or queue["CapacityReservationTarget"]
    reservation = target["CapacityReservationId"] or target["CapacityReservationResourceGroupArn"]
    meaning = _CAPACITIES.get(bare(kind.word or "ondemand"))
    if choices.new_network and (reservation or meaning == "capacity_block"):
        for field in (kind, target):
            field.leave("--new-network uses nothing that exists already. Nodes are on demand.")
        if meaning != "spot":
            return None
    if meaning == "spot":
        target.leave("Spot nodes use no reservation.")
    if not reservation.word or meaning == "spot":
        return {"type": kind.choice(_CAPACITIES)}
    reserved = kind.choice(_CAPACITIES | {"ondemand": "reserved"}) or "reserved"
    return {"type": reserved, "reservation": reservation.carry()}


def _subnets(queue: Field, choices: Choices, *, only_one: bool = False) -> list[Carried]:
    subnets = distinct([each.carry() for each in queue["Networking.SubnetIds"]])
    if choices.new_network:
        return []
    if only_one and len(subnets) > 1:
        queue["Networking.SubnetIds"].note("Nodes with EFA share one subnet: the first.")
    return subnets[:1] if only_one else subnets


def _scratch(folder: Field, types: list[str]) -> IfAllowed | None:
    if types and all(map(has_local_nvme, types)):
        return IfAllowed(folder.carry(lambda path: f"/{path.lstrip('/')}") or _SCRATCH)
    folder.leave("By their names, not all of the instance types have local NVMe disks.")
    return None


def of_batch(listed: list[Field], choices: Choices) -> Draft:
    queues: Draft = {}
    for queue in listed:
        resource, *others = list(queue["ComputeResources"]) or [queue["ComputeResources"]]
        for other in others:
            other.leave("A Batch queue has one compute resource: the first.")
        resource["Name"].accept()
        types = distinct(
            [
                each.gives(name.strip() or None)
                for each in resource["InstanceTypes"]
                for name in each.word.split(",", MOST_ENTRIES)
            ]
        )
        queues[name_from(queue["Name"], "queue", queues)] = {
            "instance_types": types,
            "min_nodes": _nodes_for(resource["MinvCpus"], plain(types) or []),
            "max_vcpus": resource["MaxvCpus"].number() or _MAX_VCPUS,
            "capacity": {"type": queue["CapacityType"].choice(_CAPACITIES)},
            "subnet_ids": _subnets(queue, choices),
        }
    return queues


def _nodes_for(vcpus: Field, types: list[str]) -> Carried | None:
    """On Batch, min_nodes counts nodes of the smallest type."""
    if not vcpus.integer:
        return vcpus.number()
    sizes = [re.fullmatch(r"[a-z0-9-]+\.(?:(\d{0,3})(x))?large", name) for name in types]
    if not sizes or not all(sizes):
        vcpus.leave("The minimum is in nodes, whose size is not known here. Give min_nodes.")
        return None
    smallest = min(4 * int(size[1] or 1) if size[2] else 2 for size in sizes if size) or 1
    count = -(-vcpus.integer // smallest)
    vcpus.note(f"The minimum is in nodes: {count} of {smallest} vCPUs, going by the type's name.")
    return vcpus.gives(count)
