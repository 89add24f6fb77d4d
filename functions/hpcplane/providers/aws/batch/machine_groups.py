"""A Batch cluster's nodes, as the deployment's rules count them."""

import math
from collections.abc import Iterator

from hpcplane.engine.provider import Design, MachineGroup


def machine_groups(design: Design) -> Iterator[MachineGroup]:
    """Batch limits vCPUs, and may fill them with the smallest type."""
    for name, queue in design.spec.queues.items():
        chosen = design.choices["queues"][name]
        types = tuple(each if "." in each else f"{each}.*" for each in chosen["instance_types"])
        environments = 2 if queue.capacity.on_demand_fallback else 1
        most = environments * math.ceil(chosen["max_vcpus"] / chosen["smallest_vcpus"])
        yield MachineGroup(f"spec.queues.{name}", types, most)
