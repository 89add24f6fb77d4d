"""What a queue leaves open, and whether the account has the machines that it names."""

from collections.abc import Iterator
from functools import cached_property

from hpcplane.engine.design import Design
from hpcplane.engine.kind import Owner
from hpcplane.model.backends.alibaba.lingjun.addresses import Machine, bond_subnets
from hpcplane.model.backends.alibaba.lingjun.rules import block_of, block_of_queue
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Reason, RefusedError, invalid
from hpcplane.model.hints import suggestion
from hpcplane.model.spec import Queue
from hpcplane.model.vendors.lingjun import VpdSubnet
from hpcplane.providers.alibaba import tags
from hpcplane.providers.alibaba.cloud import Alibaba
from hpcplane.providers.alibaba.lingjun import api


class Account:
    """What the account holds. Each thing is read at most once, and only if it is needed."""

    def __init__(self, cloud: Alibaba, owner: Owner) -> None:
        self.cloud = cloud
        self._owner = owner
        self._described: dict[str, Json] = {}

    @cached_property
    def machine_types(self) -> dict[str, Json]:
        return api.machine_types(self.cloud)

    @cached_property
    def images(self) -> list[Json]:
        return self.cloud.call(api.CONTROLLER, "ListImages").get("Images") or []

    @cached_property
    def free_nodes(self) -> dict[str, Json]:
        return {node["NodeId"]: node for node in api.free_nodes(self.cloud)}

    @cached_property
    def own_clusters(self) -> set[str]:
        return {c["ClusterId"] for c in api.clusters(self.cloud, {tags.UID: self._owner.uid})}

    def node(self, id_: str) -> Json:
        """Empty if the account has no such machine."""
        if id_ not in self._described:
            self._described[id_] = self.free_nodes.get(id_) or self.cloud.call(
                api.CONTROLLER, "DescribeNode", ignore=[api.NOT_FOUND], NodeId=id_
            )
        return self._described[id_]


def choose_queue(
    account: Account, name: str, queue: Queue, earlier: Json, zones: list[str]
) -> Json:
    """`zones` are the network's, as far as the spec names them."""
    path, nodes = f"spec.queues.{name}", block_of_queue(queue).nodes

    def like_its_machines(key: str, field: str) -> str | None:
        # An empty queue keeps what it had, and one that gets its first nodes follows them.
        if earlier and (not nodes or earlier.get("first_node") in nodes):
            return str(earlier[key])
        for node in filter(None, map(account.node, nodes)):
            return str(node[field])
        return next((n[field] for n in account.free_nodes.values() if fits(n)), None)

    def fits(node: Json) -> bool:
        wanted = ((queue.instance_types, "MachineType"), (queue.zones or zones, "ZoneId"))
        return all(not allowed or node[field] in allowed for allowed, field in wanted)

    machine_type = [*queue.instance_types, None][0] or like_its_machines(
        "machine_type", "MachineType"
    )
    zone = [*queue.zones, None][0] or like_its_machines("zone", "ZoneId")
    if machine_type is None or zone is None:
        message = "The account has no free machine to go by. Give instance_types and zones."
        raise RefusedError(invalid(path, message))
    chosen = {**earlier, "machine_type": machine_type, "zone": zone}
    chosen["first_node"] = next(iter(nodes), None)
    if machine_type != earlier.get("machine_type"):
        described = machine_type_named(account, machine_type, f"{path}.instance_types")
        chosen["bond_count"] = described.get("BondNum")
    if not earlier or queue.image not in (None, earlier["image"]):
        chosen["image"] = _image(account, queue.image, f"{path}.image")
    if block_of_queue(queue).user_data is not None:
        chosen.pop("foreign_user_data", None)
    return chosen


def machine_type_named(account: Account, name: str, path: str) -> Json:
    if name not in account.machine_types:
        advice = suggestion(name.lower(), account.machine_types)
        raise RefusedError(invalid(path, f"Lingjun has no machine type {name} here. {advice}"))
    return account.machine_types[name]


def _image(account: Account, wanted: str | None, path: str) -> str:
    if wanted is None and account.images:
        return str(max(account.images, key=lambda image: image.get("NodeCount") or 0)["ImageId"])
    if wanted is None or all(image["ImageId"] != wanted for image in account.images):
        known = ", ".join(f"{i['ImageId']} ({i.get('ImageName')})" for i in account.images[:10])
        raise RefusedError(invalid(path, f"Lingjun has no such image here. Use one of: {known}."))
    return wanted


def subnets_of(design: Design) -> dict[str, VpdSubnet]:
    """With the range, zone and type of existing ones filled in."""
    vpd, known = block_of(design.spec).vpd, design.choices["vpd_subnets"]
    return {
        name: subnet.model_copy(update=known.get(subnet.existing_id, {}))
        for name, subnet in (vpd.subnets if vpd else {}).items()
    }


def machines_of(design: Design) -> list[Machine]:
    return [
        Machine(node, name, chosen["machine_type"], chosen["zone"], chosen["bond_count"])
        for name, chosen in design.choices["queues"].items()
        for node in block_of_queue(design.spec.queues[name]).nodes
    ]


def placements(design: Design | None) -> dict[Machine, Json]:
    """All that is settled when a node joins."""
    if design is None:
        return {}
    allocation, subnets = block_of(design.spec).ip_allocation, subnets_of(design)
    return {
        machine: {
            "hostname": _hostname(design, machine),
            "bonds": bond_subnets(allocation, subnets, machine) if subnets else {},
        }
        for machine in machines_of(design)
    }


def _hostname(design: Design, machine: Machine) -> str:
    node = block_of_queue(design.spec.queues[machine.queue]).nodes[machine.id]
    return node.hostname or machine.id


def check_node(
    account: Account, design: Design, machine: Machine, wanted: Json, earlier: Json | None
) -> Iterator[Error]:
    """Whether a node that is new to its queue, or placed otherwise than before, can be had."""
    path = f"spec.queues.{machine.queue}.alibaba.lingjun.nodes.{machine.id}"
    if not (found := account.node(machine.id)):
        message = (
            f"The account has no machine {machine.id} in {account.cloud.region}. "
            "`hpcplane find machine-types --provider alibaba` lists the free ones."
        )
        yield Error(reason=Reason.NOT_FOUND, path=path, message=message)
        return
    needs = {
        "MachineType": machine.type,
        "ZoneId": machine.zone,
        "HpnZone": design.choices["hpn_zone"],
    }
    for field, needed in needs.items():
        if needed and found.get(field) not in (None, needed):
            message = f"Its {field} is {found[field]}, and this queue's is {needed}. Use another."
            yield invalid(path, message)
    if not (cluster_id := found.get("ClusterId")):
        return
    ours = cluster_id in (block_of(design.spec).existing_cluster_id, *account.own_clusters)
    group = design.choices["queues"][machine.queue].get("name", machine.queue)
    if not ours or found.get("NodeGroupName") != group:
        yield Error(
            reason=Reason.NOT_ALLOWED,
            path=path,
            message=f"{machine.id} is in node group {found.get('NodeGroupName')} of cluster "
            f"{cluster_id}. Take it out there first, in a request of its own.",
        )
    elif found.get("Hostname") != wanted["hostname"] or (
        earlier and earlier["bonds"] != wanted["bonds"]
    ):
        yield Error(
            reason=Reason.IMMUTABLE_FIELD,
            path=path,
            message=f"A node keeps the hostname ({found.get('Hostname')}) and the subnets that it "
            "joined with. Keep to them, or take it out and add it again, which wipes it.",
        )
