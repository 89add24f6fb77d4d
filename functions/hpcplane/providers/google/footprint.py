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
from hpcplane.providers.google.cloud import Google
from hpcplane.providers.google.machine_choices import Machines
from hpcplane.providers.google.stored import GoogleChoices, Machine


def _static_nodes(properties: Json) -> str | None:
    counts = properties["static_nodes"]
    sets = zip(properties["machines"], counts, strict=True)
    types = (machine.get("machine_type", "reserved") for machine, count in sets if count)
    return nodes(sum(counts), "minimum", types)


def _source(machine: Machine) -> str:
    """A reservation's name stands for the type that it holds."""
    return machine.machine_type or machine.reservation


class ClusterDirectorEstimator(FootprintEstimator[Google]):
    charges: ClassVar[Charges] = {
        "google.router": "Cloud NAT",
        "google.filestore": lambda p: f"Filestore, {p['size_gib']} GiB",
        "google.lustre": lambda p: f"Managed Lustre, {p['size_gib']} GiB",
        "google.bucket": "bucket, by what it holds",
        "google.cluster": lambda p: nodes(
            p["login"]["count"], "login", [p["login"]["machine_type"]]
        ),
        "google.partition": _static_nodes,
    }

    def sizes(self, cloud: Google, design: Design, types: Collection[str]) -> Mapping[str, Size]:
        choices = design.chosen(GoogleChoices)
        machines = {_source(m): m for queue in choices.queues.values() for m in queue.machines}
        if not choices.host:
            login = choices.login.machine_type
            machines[login] = Machine(capacity="on_demand", machine_type=login)
        shapes = {name: Machines(cloud, choices.zone).shape(m) for name, m in machines.items()}
        return {name: Size(each["vcpus"], each["gpus"]) for name, each in shapes.items() if each}

    def reach(self, design: Design, group: MachineGroup, sizes: Mapping[str, Size]) -> Size:
        """Each node set of a queue has a maximum of its own."""
        if not (name := queue_of(group)):
            return super().reach(design, group, sizes)
        chosen = design.chosen(GoogleChoices).queues[name]
        sets = zip(chosen.machines, chosen.static_nodes, chosen.dynamic_nodes, strict=True)
        parts = (times(a + b, sizes.get(_source(machine), NO_SIZE)) for machine, a, b in sets)
        return combined(sum, parts)


def machine_groups(design: Design) -> Iterator[MachineGroup]:
    choices = design.chosen(GoogleChoices)
    if not choices.host:
        login = design.spec.login or Login()
        yield MachineGroup("spec.login", (choices.login.machine_type,), login.count)
    for name, queue in design.spec.queues.items():
        chosen = choices.queues[name]
        # A reservation has its own type, which is known here only if the spec names it.
        unknown = [*queue.instance_types, "a reservation's type"][0]
        types = tuple(machine.machine_type or unknown for machine in chosen.machines)
        most = sum(chosen.static_nodes) + sum(chosen.dynamic_nodes)
        yield MachineGroup(f"spec.queues.{name}", types, most)
