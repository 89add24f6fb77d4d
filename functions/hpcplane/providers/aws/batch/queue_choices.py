"""The checks of one queue that need the cloud, and the choices stored for it.

instance_types, architecture, image_types, smallest_vcpus, largest_vcpus, shapes
                       what `sizing` found
hardware, image        what `nodes` chose
zones                  where its nodes start
min_vcpus, max_vcpus   its size in Batch's terms
imported               for a hand-made queue, the settings that it had
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from hpcplane.engine.design import Design
from hpcplane.model import old_defaults
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Reason, RefusedError, invalid
from hpcplane.model.fallback import shared_limit
from hpcplane.model.spec import Queue, Spec
from hpcplane.providers.aws import nodes
from hpcplane.providers.aws.batch import sizing
from hpcplane.providers.aws.cloud import Aws

_MOST_VCPUS = 2**31 - 1
_DEFAULT_IMAGE_GIB = 30
# The fields that are checked against the instance types.
_MACHINE_FIELDS = ("hyper_threading", "interconnect", "scratch", "capacity", "zones", "subnet_ids")
_NOT_FOR_IMPORTED = ("image", "interconnect", "zones", "subnet_ids")


@dataclass(frozen=True)
class QueueChoices:
    aws: Aws
    spec: Spec
    before: Design | None
    name: str

    @property
    def path(self) -> str:
        return f"spec.queues.{self.name}"

    @property
    def queue(self) -> Queue:
        return self.spec.queues[self.name]

    @property
    def was(self) -> Queue | None:
        return self.before.spec.queues.get(self.name) if self.before else None

    @property
    def kept(self) -> Json:
        kept: Json = self.before.choices["queues"].get(self.name, {}) if self.before else {}
        return kept

    @cached_property
    def node(self) -> nodes.Node:
        return nodes.Node.compute(self.spec, self.name)

    @property
    def same_types(self) -> bool:
        return self.was is not None and {*self.queue.instance_types} == {*self.was.instance_types}

    def types_to_look_up(self) -> list[str] | None:
        """None if nothing has changed that depends on them. Empty for the default types."""
        if not (self.before and self.same_types):
            return self.queue.instance_types
        moved = self.spec.network.zones != self.before.spec.network.zones
        if moved or any(getattr(self.queue, f) != getattr(self.was, f) for f in _MACHINE_FIELDS):
            return self.queue.instance_types or self.kept["instance_types"]
        return None

    def choose_machines(self, entries: sizing.Entries | None) -> Json:
        """What does not depend on the network, and may decide its zones."""
        _refuse(list(self._check_imported()))
        chosen = self.kept
        if entries is not None:
            _refuse(list(sizing.check_entries(entries, self.aws.region, None, self._types_path)))
            chosen = chosen if self.same_types else chosen | sizing.describe_entries(entries)
            self._keep_architecture(chosen["architecture"])
            types = sizing.types_of(entries)
            hardware = nodes.choose_hardware(self.aws, self.node, types)
            chosen = chosen | {"hardware": hardware, "shapes": sizing.shapes(types, hardware)}
        image = nodes.choose_image(
            self.aws, self.node, chosen["architecture"], before=chosen.get("image")
        )
        root = self.queue.root_disk
        if not image and root and root.size_gib and root.size_gib < _DEFAULT_IMAGE_GIB:
            message = f"Batch's images need {_DEFAULT_IMAGE_GIB} GiB. Give at least that."
            _refuse([invalid(f"{self.path}.root_disk.size_gib", message)])
        return chosen | {"image": image} | self._choose_size(chosen)

    def choose_place(
        self, chosen: Json, entries: sizing.Entries | None, network: Json, preferred: Sequence[str]
    ) -> Json:
        queue, hardware = self.queue, chosen["hardware"]
        if entries is not None:
            allowed = nodes.allowed_zones(queue, self.path, network, hardware)
            _refuse(list(sizing.check_entries(entries, self.aws.region, allowed, self._types_path)))
            offers = [sizing.zones_of(types) for types in entries.values()]
            # A queue with rdma stays in its zone while it can.
            stays = self.kept["zones"] if len(self.kept.get("zones", [])) == 1 else []
            zones = nodes.choose_zones(queue, self.path, allowed, offers, [*stays, *preferred])
            chosen = chosen | {"zones": zones}
        if chosen != self.kept and "imported" not in chosen:
            sized = queue.max_nodes or queue.max_vcpus
            most = math.ceil(chosen["max_vcpus"] / chosen["largest_vcpus"]) if sized else 0
            count = max(most, queue.min_nodes)
            _refuse(
                list(
                    nodes.check_addresses(
                        queue, self.path, network, chosen["zones"], hardware, count
                    )
                )
            )
        return chosen

    @property
    def _types_path(self) -> str:
        return f"{self.path}.instance_types"

    def _keep_architecture(self, architecture: str) -> None:
        if self.kept and architecture != self.kept["architecture"]:
            raise RefusedError.because(
                Reason.IMMUTABLE_FIELD,
                f"The queue is {self.kept['architecture']} and these types are {architecture}, "
                "on which its waiting jobs could not run. Add a new queue, then remove this one.",
                self._types_path,
            )

    def _choose_size(self, chosen: Json) -> Json:
        queue = self.queue
        size = sizing.vcpu_limits(queue, chosen)
        if self.was and self.same_types and queue.min_nodes == self.was.min_nodes:
            size["min_vcpus"] = chosen["min_vcpus"]  # An imported minimum need not be whole nodes.
        if size["max_vcpus"] > _MOST_VCPUS:
            message = f"This makes {size['max_vcpus']} vCPUs, which Batch cannot count. Lower it."
            _refuse([invalid(f"{self.path}.max_nodes", message)])
        if size["min_vcpus"] > size["max_vcpus"]:
            message = (
                f"min_nodes ({queue.min_nodes}) makes {size['min_vcpus']} vCPUs, which is above "
                f"max_vcpus ({size['max_vcpus']}). Lower the one or raise the other."
            )
            _refuse([invalid(f"{self.path}.min_nodes", message)])
        if queue.capacity.on_demand_fallback and not shared_limit(chosen | size)[1]:
            self._refuse_fallback(size["max_vcpus"])
        return size if queue.scale_out else size | {"max_vcpus": size["min_vcpus"]}

    def _refuse_fallback(self, limit: int) -> None:
        field, before = old_defaults.fallback_of(self.name), self.before
        if not (before and field in old_defaults.kept(before.spec, before.choices)):
            message = (
                f"Spot and on-demand nodes share the queue's {limit} vCPUs, which leaves no room "
                "for an on-demand one. Allow at least two nodes of the largest type, and one "
                "more than min_nodes."
            )
            _refuse([invalid(f"spec.{field}", message)])

    def _check_imported(self) -> Iterator[Error]:
        if not (settings := self.kept.get("imported", {}).get("environment")):
            return
        for field in _NOT_FOR_IMPORTED:
            if getattr(self.queue, field) != Queue.model_fields[field].default:
                message = "An imported queue keeps what it had. Add a new queue for this."
                yield invalid(f"{self.path}.{field}", message)
        if self.spec.iam.instance_profile or self.spec.iam.policies:
            message = (
                f"The imported queue {self.name} keeps its own role. Replace that queue first."
            )
            yield invalid("spec.iam", message)
        own = (
            settings["launch_template"] or settings["image_id"] or any(settings["images"].values())
        )
        if own and self.node.is_customised:
            mounts = self.node.mounts
            yield invalid(
                f"spec.storage.{mounts[0][0]}.mounts" if mounts else self.path,
                f"The imported queue {self.name} has a launch template or image of its own, to "
                "which no mount, disk, script or other setting of nodes can be added. Give those "
                "to other queues only; a mount takes a `queues` list.",
            )


def _refuse(errors: list[Error]) -> None:
    if errors:
        raise RefusedError(*errors)
