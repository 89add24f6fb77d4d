"""A PCS cluster's nodes, as the deployment's rules count them."""

from collections.abc import Iterator

from hpcplane.engine.provider import Design, MachineGroup
from hpcplane.model.nodes import Login


def machine_groups(design: Design) -> Iterator[MachineGroup]:
    login = design.spec.login or Login()
    yield MachineGroup("spec.login", (design.choices["login"]["instance_type"],), login.count)
    for name in design.spec.queues:
        groups = design.choices["queues"][name]["groups"]
        types = tuple(type_ for group in groups for type_ in group["instance_types"])
        yield MachineGroup(f"spec.queues.{name}", types, sum(g["max_nodes"] for g in groups))
