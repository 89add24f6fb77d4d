"""A Cluster Director cluster's nodes, as the deployment's rules count them."""

from collections.abc import Iterator

from hpcplane.engine.provider import Design, MachineGroup
from hpcplane.model.nodes import Login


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
