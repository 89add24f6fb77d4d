"""The resources that a Batch cluster is made of."""

from dataclasses import dataclass

from hpcplane.engine.blueprint import Blueprint, Ref, Resource, Stage
from hpcplane.engine.kind import Kind, Owner
from hpcplane.engine.provider import Design
from hpcplane.model.backends.aws_batch import weight_factor
from hpcplane.model.base import Json
from hpcplane.model.spec import FairShare
from hpcplane.providers.aws import nodes, tags
from hpcplane.providers.aws.batch.compute_environment import UNSET, ComputeEnvironment
from hpcplane.providers.aws.batch.job_queue import JobQueue
from hpcplane.providers.aws.batch.scheduling_policy import SchedulingPolicy
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.network import NetworkParts, network_parts
from hpcplane.providers.aws.nodes import identity
from hpcplane.providers.aws.nodes.launch_template import (
    VERSION,
    LaunchTemplate,
)
from hpcplane.providers.aws.storage import StorageParts, storage_parts

AGENT = "ecs"

# What a node must reach to join its ECS cluster, pull from ECR and write its jobs' logs.
_ENDPOINTS = ("ecs", "ecs-agent", "ecs-telemetry", "ecr.api", "ecr.dkr", "logs")
NODE_ACTIONS = (
    "ec2:DescribeTags",
    "ecr:BatchCheckLayerAvailability",
    "ecr:BatchGetImage",
    "ecr:GetAuthorizationToken",
    "ecr:GetDownloadUrlForLayer",
    "ecs:DeregisterContainerInstance",
    "ecs:DiscoverPollEndpoint",
    "ecs:ListTagsForResource",
    "ecs:Poll",
    "ecs:RegisterContainerInstance",
    "ecs:StartTelemetrySession",
    "ecs:SubmitAttachmentStateChanges",
    "ecs:SubmitContainerStateChange",
    "ecs:SubmitTaskStateChange",
    "ecs:TagResource",
    "ecs:UpdateContainerInstancesState",
    "logs:CreateLogStream",
    "logs:PutLogEvents",
)
_ROOT_DEVICE = "/dev/xvda"  # In the ECS-optimized Amazon Linux images.
_PURCHASES = {
    "on_demand": {"type": "EC2", "allocation_strategy": "BEST_FIT_PROGRESSIVE"},
    "spot": {"type": "SPOT", "allocation_strategy": "SPOT_PRICE_CAPACITY_OPTIMIZED"},
}


def job_queue_name(owner: Owner, queue: str) -> str:
    return f"{owner.cluster}_{queue}"


def blueprint(design: Design) -> Blueprint:
    network = network_parts(design, endpoints=_ENDPOINTS)
    storage = storage_parts(design, network)
    resources = [*network.resources, *storage.resources]
    outputs: Json = {"queues": {}, "network": network.outputs, "storage": storage.outputs}
    chosen = design.choices["queues"]
    # Imported queues bring their own role.
    if not chosen or not all("imported" in queue for queue in chosen.values()):
        boundary = design.choices["node_boundary"]
        resources += identity.identity_resources(design, boundary, NODE_ACTIONS)
        outputs["roles"] = {
            "node": Ref(identity.ROLE, "arn"),
            "instance_profile": Ref(identity.PROFILE, "arn"),
        }
    for name in design.spec.queues:
        queue = _QueueParts(design, network, storage, name, resources)
        outputs["queues"][name] = queue.add_all()
    return Blueprint.of(resources, outputs)


@dataclass(frozen=True)
class _QueueParts:
    design: Design
    network: NetworkParts
    storage: StorageParts
    name: str
    resources: list[Resource]

    @property
    def chosen(self) -> Json:
        chosen: Json = self.design.choices["queues"][self.name]
        return chosen

    def add_all(self) -> Json:
        """Add the queue's resources, and return its outputs."""
        fair_share = self.design.spec.queues[self.name].fair_share
        properties = {
            "name": job_queue_name(self.design.owner, self.name),
            "state": "ENABLED",
            "priority": 1,
            "environments": [self._add_environment()],
            "scheduling_policy": self._add_policy(fair_share) if fair_share else None,
            **self.chosen.get("imported", {}).get("job_queue", {}),
        }
        queue = self._add("job_queue", JobQueue, properties)
        return {"name": Ref(queue.address, "name"), "arn": queue}

    def _add(
        self, part: str, kind: type[Kind[Aws]], properties: Json, after: tuple[str, ...] = ()
    ) -> Ref:
        address = f"queues.{self.name}.{part}"
        properties = properties | {"tags": tags.desired_tags(self.design, address)}
        self.resources.append(Resource(address, kind.name, Stage.QUEUES, properties, after))
        return Ref(address)

    def _add_policy(self, fair_share: FairShare) -> Ref:
        properties = {
            "decay_seconds": fair_share.decay_seconds,
            "compute_reservation": fair_share.compute_reservation,
            "weights": {name: weight_factor(share) for name, share in fair_share.shares.items()},
        }
        return self._add("scheduling_policy", SchedulingPolicy, properties)

    def _add_environment(self) -> Ref:
        settings = self._imported_settings() if "imported" in self.chosen else self._own_settings()
        settings |= {key: self.chosen[key] for key in ("instance_types", "min_vcpus", "max_vcpus")}
        mounted = {storage for storage, _ in self.design.spec.mounts_of(self.name)}
        ready = [address for storage in sorted(mounted) for address in self.storage.ready[storage]]
        after = (*self.network.egress, *ready)
        properties = settings | {"state": "ENABLED"}
        return self._add("compute_environment", ComputeEnvironment, properties, after)

    def _own_settings(self) -> Json:
        by_zone = self.network.subnets
        return {
            **UNSET,
            **self._purchase(),
            "subnets": [subnet for zone in self.chosen["zones"] for subnet in by_zone[zone]],
            "security_groups": self.network.node_groups,
            "instance_profile": Ref(identity.PROFILE, "arn"),
            "launch_template": self._add_template(),
            "images": dict.fromkeys(self.chosen["image_types"], ""),
            "instance_tags": self._instance_tags(),
        }

    def _imported_settings(self) -> Json:
        """The hand-made environment's own settings, but for what the spec has changed since."""
        settings: Json = dict(self.chosen["imported"]["environment"])
        if settings["type"] != self._purchase()["type"]:
            settings |= self._purchase() | {"bid_percentage": None, "spot_fleet_role": None}
        if set(settings["instance_types"]) != set(self.chosen["instance_types"]):
            own = {kind: image for kind, image in settings["images"].items() if image}
            settings["images"] = own or dict.fromkeys(self.chosen["image_types"], "")
        if self.design.spec.mounts_of(self.name):  # `choose` has seen that it had no template.
            settings["launch_template"] = self._add_template()
        return settings | {"instance_tags": settings["instance_tags"] | self.design.spec.labels}

    def _purchase(self) -> dict[str, str]:
        return _PURCHASES[self.design.spec.queues[self.name].capacity.type]

    def _add_template(self) -> Json:
        node = nodes.Node.compute(self.design.spec, self.name)
        properties = nodes.template_properties(
            node,
            {},
            root_device=_ROOT_DEVICE,
            user_data=nodes.user_data(node, self.storage.sources, agent=AGENT),
            instance_tags=self._instance_tags(),
        )
        template = self._add("launch_template", LaunchTemplate, properties)
        return {"launchTemplateId": template, "version": VERSION}

    def _instance_tags(self) -> tags.Tags:
        return tags.desired_tags(self.design, f"queues.{self.name}")
