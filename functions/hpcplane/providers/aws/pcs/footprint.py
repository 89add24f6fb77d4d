"""What a PCS cluster is billed for, and how large it can grow."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from hpcplane.engine.design import Design, MachineGroup
from hpcplane.engine.footprint import NO_SIZE, Charges, Size, combined, nodes, queue_of, times
from hpcplane.model.base import Json
from hpcplane.model.nodes import Login
from hpcplane.providers.aws.footprint import CHARGES, AwsEstimator
from hpcplane.providers.aws.pcs.stored import PcsChoices


def _controller(properties: Json) -> str:
    accounting = ", with accounting" if properties["accounting"] else ""
    return f"Slurm controller ({properties['size'].lower()}){accounting}"


class PcsEstimator(AwsEstimator):
    charges: ClassVar[Charges] = {
        **CHARGES,
        "aws.pcs_cluster": _controller,
        "aws.pcs_login_group": lambda p: nodes(p["min_nodes"], "login", p["instance_types"]),
        "aws.pcs_node_group": lambda p: nodes(p["min_nodes"], "minimum", p["instance_types"]),
    }

    def reach(self, design: Design, group: MachineGroup, sizes: Mapping[str, Size]) -> Size:
        """Each node group of a queue has a maximum of its own."""
        if not (name := queue_of(group)):
            return super().reach(design, group, sizes)
        parts = []
        for each in design.chosen(PcsChoices).queues[name].groups:
            largest = combined(max, (sizes.get(type_, NO_SIZE) for type_ in each.instance_types))
            parts.append(times(each.max_nodes, largest))
        return combined(sum, parts)


def machine_groups(design: Design) -> Iterator[MachineGroup]:
    login = design.spec.login or Login()
    yield MachineGroup("spec.login", (design.chosen(PcsChoices).login.instance_type,), login.count)
    for name in design.spec.queues:
        groups = design.chosen(PcsChoices).queues[name].groups
        types = tuple(type_ for group in groups for type_ in group.instance_types)
        yield MachineGroup(f"spec.queues.{name}", types, sum(g.max_nodes for g in groups))
