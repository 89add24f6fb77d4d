"""An E-HPC cluster's nodes, as the deployment's rules count them."""

from collections.abc import Iterator

from hpcplane.engine.provider import Design, MachineGroup
from hpcplane.model.backends.alibaba_ehpc import configurations_of


def machine_groups(design: Design) -> Iterator[MachineGroup]:
    spec, choices = design.spec, design.choices
    if manager := choices["cluster"].get("instance_type"):
        yield MachineGroup("spec.alibaba.ehpc.manager", (manager,), 1)
    if spec.login:
        yield MachineGroup("spec.login", (choices["login"]["instance_type"],), spec.login.count)
    for name, queue in spec.queues.items():
        chosen = choices["queues"][name]
        types = (each.instance_type for each in configurations_of(queue, chosen["default_types"]))
        yield MachineGroup(f"spec.queues.{name}", tuple(types), chosen["max_nodes"])
