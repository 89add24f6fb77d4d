"""What a Lingjun cluster is billed for, and how large it is."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import ClassVar

from hpcplane.engine.design import Design, MachineGroup
from hpcplane.engine.footprint import Charges, FootprintEstimator, Size, nodes
from hpcplane.model.backends.alibaba.lingjun.rules import block_of_queue
from hpcplane.model.base import Json
from hpcplane.providers.alibaba.cloud import Alibaba
from hpcplane.providers.alibaba.lingjun import api
from hpcplane.providers.alibaba.lingjun.stored import LingjunChoices
from hpcplane.providers.alibaba.provider import CHARGES


def _gpus(machine_type: Json) -> int | None:
    """If the service gives no count, read it from a description such as `8x 80GB GPU`."""
    if (count := (machine_type.get("GpuInfoDetail") or {}).get("GpuCount")) is not None:
        return int(count)
    if not (words := machine_type.get("GpuInfo")):
        return 0
    counted = re.match(r"\s*(\d+)\s*[x*]", words)
    return int(counted[1]) if counted else None


class LingjunEstimator(FootprintEstimator[Alibaba]):
    charges: ClassVar[Charges] = {
        **CHARGES,
        "lingjun_node_group": lambda p: nodes(len(p["nodes"]), "dedicated", [p["machine_type"]]),
    }

    def sizes(self, cloud: Alibaba, design: Design, types: Collection[str]) -> Mapping[str, Size]:
        known = api.machine_types(cloud)
        return {name: Size(each.get("TotalCpuCore"), _gpus(each)) for name, each in known.items()}


def machine_groups(design: Design) -> Iterator[MachineGroup]:
    for name, queue in design.spec.queues.items():
        types = (design.chosen(LingjunChoices).queues[name].machine_type,)
        yield MachineGroup(f"spec.queues.{name}", types, len(block_of_queue(queue).nodes))
