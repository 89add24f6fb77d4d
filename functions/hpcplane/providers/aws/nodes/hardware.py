"""What a node asks of its instance types, checked, and the choices stored for it.

cores             with hyper-threading off: the cores to start with one thread each
efa_cards         with rdma: the network cards that get an EFA interface
zone              with a reservation's id: the only zone in which it can be used
placement_group   with a reservation's id: the name of its own placement group, if it has one

A key that does not apply is left out, so `{}` is a plain node.
"""

from collections.abc import Sequence
from functools import partial

from hpcplane.model.base import Json
from hpcplane.model.errors import RefusedError, invalid
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.network.choices import not_found
from hpcplane.providers.aws.nodes.instance_types import InstanceType
from hpcplane.providers.aws.nodes.node import Node

_USABLE = ("active", "pending", "scheduled", "payment-pending", "assessing", "delayed")
_ABSENT = ("InvalidCapacityReservationId.NotFound", "InvalidCapacityReservationId.Malformed")
_NAMED = 4


def choose_hardware(aws: Aws, node: Node, types: Sequence[InstanceType]) -> Json:
    chosen: Json = {}
    errors = []
    for choose in (_cores, _efa_cards, _scratch, _spot, partial(_reservation, aws)):
        try:
            chosen |= choose(node, types)
        except RefusedError as refusal:
            errors.append(refusal.error)
    if errors:
        raise RefusedError(*errors)
    return chosen


def _cores(node: Node, types: Sequence[InstanceType]) -> Json:
    if node.hyper_threading or all(type_.cores == type_.vcpus for type_ in types):
        return {}
    path = f"{node.path}.hyper_threading"
    if fixed := [type_ for type_ in types if not type_.single_threading]:
        message = f"EC2 cannot set the threads of {_names(fixed)}. Name other instance types."
        raise RefusedError(invalid(path, message))
    if len({type_.cores for type_ in types}) > 1:
        message = (
            f"EC2 turns it off for one number of cores, and {_names(types)} differ in theirs. "
            "Name types of one size, or use a queue for each size."
        )
        raise RefusedError(invalid(path, message))
    return {"cores": types[0].cores}


def _efa_cards(node: Node, types: Sequence[InstanceType]) -> Json:
    if not node.rdma:
        return {}
    path = f"{node.path}.interconnect"
    if lacking := [type_ for type_ in types if not type_.efa_cards]:
        message = (
            f"There is no EFA on {_names(lacking)}. "
            "Name types that have it, such as c5n.18xlarge or p5.48xlarge."
        )
        raise RefusedError(invalid(path, message))
    if len({type_.efa_cards for type_ in types}) > 1:
        message = f"{_names(types)} differ in their network cards. Use a queue for each."
        raise RefusedError(invalid(path, message))
    return {"efa_cards": list(types[0].efa_cards)}


def _scratch(node: Node, types: Sequence[InstanceType]) -> Json:
    if node.scratch and (lacking := [type_ for type_ in types if not type_.local_nvme]):
        message = (
            f"There is no local NVMe disk on {_names(lacking)}. "
            "Name types that have one, such as m6id or g5, or use a data disk."
        )
        raise RefusedError(invalid(f"{node.path}.scratch", message))
    return {}


def _spot(node: Node, types: Sequence[InstanceType]) -> Json:
    if node.capacity.type == "spot" and not any(type_.spot for type_ in types):
        message = f"EC2 does not sell {_names(types)} as Spot. Use on_demand, or other types."
        raise RefusedError(invalid(f"{node.path}.capacity.type", message))
    return {}


def _reservation(aws: Aws, node: Node, types: Sequence[InstanceType]) -> Json:
    id_, path = node.capacity.reservation, f"{node.path}.capacity.reservation"
    if not id_ or id_.startswith("arn:"):  # A group's members come and go.
        return {}
    answer = aws.call(
        "ec2", "describe_capacity_reservations", ignore=_ABSENT, CapacityReservationIds=[id_]
    )
    if not answer.get("CapacityReservations"):
        raise RefusedError(not_found(aws, id_, path))
    found = answer["CapacityReservations"][0]
    sold_as = "capacity_block" if found.get("ReservationType") == "capacity-block" else "reserved"
    if found["State"] not in _USABLE:
        problem = f"{id_} is {found['State']}. Name another reservation."
    elif sold_as != node.capacity.type:
        problem = f"{id_} is capacity of the type {sold_as}. Give that type, or another id."
    elif [type_.name for type_ in types] != [found["InstanceType"]]:
        problem = f"{id_} holds {found['InstanceType']}. Make that the only instance type."
    else:
        group = found.get("PlacementGroupArn", "").partition("/")[2]
        return {"zone": found["AvailabilityZone"]} | ({"placement_group": group} if group else {})
    raise RefusedError(invalid(path, problem))


def _names(types: Sequence[InstanceType]) -> str:
    more = f" and {len(types) - _NAMED} more" if len(types) > _NAMED else ""
    return ", ".join(type_.name for type_ in types[:_NAMED]) + more
