"""What a PCS cluster is billed for, and how large it can grow."""

from collections.abc import Mapping
from typing import ClassVar

from hpcplane.engine.meter import NO_SIZE, Charges, Size, combined, nodes, queue_of, times
from hpcplane.engine.provider import Design, MachineGroup
from hpcplane.model.base import Json
from hpcplane.providers.aws.meter import CHARGES, AwsMeter


def _controller(properties: Json) -> str:
    accounting = ", with accounting" if properties["accounting"] else ""
    return f"Slurm controller ({properties['size'].lower()}){accounting}"


class PcsMeter(AwsMeter):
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
        for each in design.choices["queues"][name]["groups"]:
            largest = combined(max, (sizes.get(type_, NO_SIZE) for type_ in each["instance_types"]))
            parts.append(times(each["max_nodes"], largest))
        return combined(sum, parts)
