"""What a Batch cluster is billed for, and how large it can grow."""

import math
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import ClassVar

from hpcplane.engine.design import Design, MachineGroup
from hpcplane.engine.footprint import Charges, Size, queue_of
from hpcplane.model.base import Json
from hpcplane.model.footprint import Footprint
from hpcplane.providers.aws.batch.sizing import environment_limits
from hpcplane.providers.aws.batch.stored import BatchChoices, BatchQueue
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.footprint import CHARGES, AwsEstimator


def _minimum(properties: Json) -> str | None:
    return f"a minimum of {vcpus} vCPUs" if (vcpus := properties["min_vcpus"]) else None


def _has_gpus(chosen: BatchQueue) -> bool:
    return any(shape.gpus for shape in chosen.shapes)


class BatchEstimator(AwsEstimator):
    charges: ClassVar[Charges] = {**CHARGES, "aws.compute_environment": _minimum}

    def sizes(self, cloud: Aws, design: Design, types: Collection[str]) -> Mapping[str, Size]:
        """Needed only to count GPUs."""
        with_gpus = filter(_has_gpus, design.chosen(BatchChoices).queues.values())
        return super().sizes(cloud, design, {t for q in with_gpus for t in q.instance_types})

    def reach(self, design: Design, group: MachineGroup, sizes: Mapping[str, Size]) -> Size:
        """Batch limits vCPUs, and may fill them with the type that has most GPUs for each."""
        name = queue_of(group) or ""
        chosen = design.chosen(BatchChoices).queues[name]
        limits = environment_limits(design, name)
        filled = [
            sum(math.ceil(limit / vcpus) for limit in limits) * (gpus or 0)
            for type_, (vcpus, gpus) in sizes.items()
            if vcpus and any(fnmatchcase(type_, pattern) for pattern in group.types)
        ]
        most_gpus = max(filled, default=None) if _has_gpus(chosen) else 0
        return Size(sum(limits), most_gpus)

    def qualify(self, design: Design, footprint: Footprint) -> None:
        if footprint.max_vcpus:
            footprint.notes.append("Batch may go over each limit by one node.")


def machine_groups(design: Design) -> Iterator[MachineGroup]:
    """Batch limits vCPUs, and may fill them with the smallest type."""
    for name in design.spec.queues:
        chosen = design.chosen(BatchChoices).queues[name]
        types = tuple(each if "." in each else f"{each}.*" for each in chosen.instance_types)
        limits = environment_limits(design, name)
        most = sum(math.ceil(limit / chosen.smallest_vcpus) for limit in limits)
        yield MachineGroup(f"spec.queues.{name}", types, most)
