"""What a Cluster Director cluster is billed for, and how large it can grow."""

from collections.abc import Collection, Iterator, Mapping
from typing import ClassVar

from hpcplane.engine.design import Design, MachineGroup
from hpcplane.engine.footprint import (
    NO_SIZE,
    Charges,
    FootprintEstimator,
    Size,
    combined,
    nodes,
    queue_of,
    times,
)
from hpcplane.model.base import Json
from hpcplane.model.nodes import Login
from hpcplane.providers.google.cloud import COMPUTE, Google


def _login(properties: Json) -> str | None:
    return nodes(properties["login"]["count"], "login", [properties["login"]["machine_type"]])


def _static_nodes(properties: Json) -> str | None:
    counts = properties["static_nodes"]
    sets = zip(properties["machines"], counts, strict=True)
    types = (machine.get("machine_type", "reserved") for machine, count in sets if count)
    return nodes(sum(counts), "minimum", types)


def _source(machine: Json) -> str:
    """A reservation's name stands for the type that it holds."""
    return str(machine.get("machine_type") or machine["reservation"])


class ClusterDirectorEstimator(FootprintEstimator[Google]):
    charges: ClassVar[Charges] = {
        "google.router": "Cloud NAT",
        "google.filestore": lambda p: f"Filestore, {p['size_gib']} GiB",
        "google.lustre": lambda p: f"Managed Lustre, {p['size_gib']} GiB",
        "google.bucket": "bucket, by what it holds",
        "google.cluster": _login,
        "google.partition": _static_nodes,
    }

    def sizes(self, cloud: Google, design: Design, types: Collection[str]) -> Mapping[str, Size]:
        machines = [m for queue in design.choices["queues"].values() for m in queue["machines"]]
        if "host" not in design.choices:
            machines.append(design.choices["login"])
        sizes = {}
        for source in sorted(set(map(_source, machines))):
            name = source
            if "/" in source:
                held = (cloud.get(COMPUTE, source) or {}).get("specificReservation", {})
                name = held.get("instanceProperties", {}).get("machineType")
            path = cloud.path(f"zones/{design.choices['zone']}/machineTypes/{name}")
            if name and (found := cloud.get(COMPUTE, path)):
                gpus = sum(each["guestAcceleratorCount"] for each in found.get("accelerators", ()))
                sizes[source] = Size(found["guestCpus"], gpus)
        return sizes

    def reach(self, design: Design, group: MachineGroup, sizes: Mapping[str, Size]) -> Size:
        """Each node set of a queue has a maximum of its own."""
        if not (name := queue_of(group)):
            return super().reach(design, group, sizes)
        chosen = design.choices["queues"][name]
        sets = zip(chosen["machines"], chosen["static_nodes"], chosen["dynamic_nodes"], strict=True)
        parts = (times(a + b, sizes.get(_source(machine), NO_SIZE)) for machine, a, b in sets)
        return combined(sum, parts)


def machine_groups(design: Design) -> Iterator[MachineGroup]:
    if "host" not in design.choices:
        login = design.spec.login or Login()
        yield MachineGroup("spec.login", (design.choices["login"]["machine_type"],), login.count)
    for name, queue in design.spec.queues.items():
        chosen = design.choices["queues"][name]
        # A reservation has its own type, which is known here only if the spec names it.
        unknown = [*queue.instance_types, "a reservation's type"][0]
        types = tuple(machine.get("machine_type", unknown) for machine in chosen["machines"])
        most = sum(chosen["static_nodes"]) + sum(chosen["dynamic_nodes"])
        yield MachineGroup(f"spec.queues.{name}", types, most)
