"""A Lingjun cluster's nodes, as the deployment's rules count them."""

from collections.abc import Iterator

from hpcplane.engine.provider import Design, MachineGroup
from hpcplane.model.backends.alibaba_lingjun import block_of_queue


def machine_groups(design: Design) -> Iterator[MachineGroup]:
    for name, queue in design.spec.queues.items():
        types = (design.choices["queues"][name]["machine_type"],)
        yield MachineGroup(f"spec.queues.{name}", types, len(block_of_queue(queue).nodes))
