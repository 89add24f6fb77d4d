"""Hand-made job queues in our terms, for import. Nothing here writes."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import ValidationError

from hpcplane.engine.kind import Owner
from hpcplane.engine.provider import Discovery
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Errors, Reason, RefusedError, invalid
from hpcplane.model.requests import ImportSource
from hpcplane.model.spec import Spec
from hpcplane.providers.aws import tags
from hpcplane.providers.aws.batch import sizing
from hpcplane.providers.aws.batch.compute_environment import (
    UNSET,
    ComputeEnvironment,
    read_settings,
)
from hpcplane.providers.aws.batch.job_queue import JobQueue, environments_of
from hpcplane.providers.aws.batch.scheduling_policy import SchedulingPolicy, read_policy
from hpcplane.providers.aws.batch.stored import (
    BatchChoices,
    BatchQueue,
    ImportedJobQueue,
    ImportedQueue,
)
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.names import unused_key
from hpcplane.providers.aws.network import choose_network
from hpcplane.providers.aws.network.subnet import Subnet
from hpcplane.providers.aws.nodes.identity import choose_boundary
from hpcplane.providers.aws.stored import Hardware

_IDS = "source.ids"


@dataclass(frozen=True)
class _HandMade:
    """A job queue with its environment and policy, as Batch describes them."""

    path: str
    queue: Json
    environment: Json
    policy: Json | None

    @property
    def parts(self) -> dict[str, tuple[str, Json]]:
        """The ARN and description of each, by the last word of its address."""
        return {
            "job_queue": (self.queue["jobQueueArn"], self.queue),
            "compute_environment": (self.environment["computeEnvironmentArn"], self.environment),
            **({"scheduling_policy": (self.policy["arn"], self.policy)} if self.policy else {}),
        }


def discover(cloud: Aws, owner: Owner, source: ImportSource) -> Discovery | None:
    every_queue = [
        found for found in JobQueue().describe_all(cloud) if found["status"] != "DELETED"
    ]
    known = {found[key]: found for found in every_queue for key in ("jobQueueName", "jobQueueArn")}
    if not any(id_ in known or ":job-queue/" in id_ for id_ in source.ids):
        return None
    errors = Errors()
    queues: dict[str, _HandMade] = {}
    for index, id_ in enumerate(source.ids):
        with errors.collecting():
            made = _read(cloud, id_, known.get(id_), f"{_IDS}.{index}")
            if all(made.queue is not other.queue for other in queues.values()):
                errors += [*_check_tags(made), *_check_shape(made)]
                errors += _check_sharing(made, every_queue)
                queues[_queue_key(owner, made.queue["jobQueueName"], list(queues))] = made
    errors.raise_any()
    return _derive(cloud, queues)


def _read(aws: Aws, id_: str, queue: Json | None, path: str) -> _HandMade:
    if queue is None:
        message = f"{aws.region} has no job queue {id_}. Check the name and source.region."
        raise RefusedError.because(Reason.NOT_FOUND, message, path)
    arns = environments_of(queue)
    environments = list(ComputeEnvironment().describe(aws, arns).values())
    if len(arns) != 1 or not environments:
        message = f"{id_} has {len(environments)} compute environments. Leave it exactly one."
        raise RefusedError(invalid(path, message))
    policy = None
    if arn := queue.get("schedulingPolicyArn"):
        policy = SchedulingPolicy().describe(aws, [arn])[arn]
    return _HandMade(path, queue, environments[0], policy)


def _check_tags(made: _HandMade) -> Iterator[Error]:
    for arn, found in made.parts.values():
        if message := tags.import_problem(arn, found.get("tags", {})):
            yield Error(reason=Reason.NOT_ALLOWED, message=message, path=made.path)


def _check_shape(made: _HandMade) -> Iterator[Error]:
    environment, name = made.environment, made.environment["computeEnvironmentName"]
    resources = environment.get("computeResources", {})
    kind = "EKS" if environment.get("eksConfiguration") else resources.get("type", "UNMANAGED")
    if environment["type"] != "MANAGED" or kind not in ("EC2", "SPOT"):
        yield invalid(
            made.path,
            f"The compute environment {name} is {kind}. "
            "Only managed EC2 and SPOT environments on ECS can be imported.",
        )
    for arn, found in made.parts.values():
        condition = (found.get("state", "ENABLED"), found.get("status", "VALID"))
        if condition != ("ENABLED", "VALID"):
            message = f"{arn} is {' and '.join(condition)}. Import it once it is ENABLED and VALID."
            yield invalid(made.path, message)


def _check_sharing(made: _HandMade, every_queue: list[Json]) -> Iterator[Error]:
    """A queue's parts are replaced and deleted with it, which no other queue could survive."""
    for other in every_queue:
        used = {*environments_of(other), other.get("schedulingPolicyArn")}
        for arn, _ in made.parts.values():
            if arn in used and other is not made.queue:
                yield invalid(
                    made.path,
                    f"The job queue {other['jobQueueName']} uses {arn} too. "
                    "Give each queue its own before importing.",
                )


def _queue_key(owner: Owner, job_queue: str, taken: list[str]) -> str:
    words = re.findall(r"[a-z0-9]+", job_queue.removeprefix(f"{owner.cluster}_").lower())
    if not words or words[0][0].isdigit():
        words.insert(0, "queue")
    return unused_key("-".join(words)[:60].rstrip("-"), taken)


def _derive(aws: Aws, queues: dict[str, _HandMade]) -> Discovery:
    settings = {key: read_settings(made.environment) for key, made in queues.items()}
    entries = sizing.look_up_entries(aws, {k: s["instance_types"] for k, s in settings.items()})
    chosen, derived = {}, {}
    for key, made in queues.items():
        if not any(entries[key].values()):
            message = f"{aws.region} offers none of its instance types any more. Update them first."
            raise RefusedError(invalid(made.path, message))
        queue = chosen[key] = sizing.describe_entries(entries[key])
        queue.hardware, queue.image = Hardware(), None
        queue.shapes = sizing.shapes(sizing.types_of(entries[key]), queue.hardware)
        queue.min_vcpus, queue.max_vcpus = settings[key]["min_vcpus"], settings[key]["max_vcpus"]
        environment = {name: settings[key][name] for name in UNSET}
        queue.imported = ImportedQueue(job_queue=_job_queue(made.queue), environment=environment)
        derived[key] = _queue_spec(settings[key], queue, made.policy)
    existing = _existing_network(aws, list(settings.values()))
    spec = _validated({"region": aws.region, "network": {"existing": existing}, "queues": derived})
    network = choose_network(aws, spec, None)
    choices = BatchChoices(
        node_boundary=choose_boundary(aws), network=network, storage={}, queues=chosen
    )
    ids = {
        f"queues.{key}.{part}": arn
        for key, made in queues.items()
        for part, (arn, _) in made.parts.items()
    }
    return Discovery(spec, choices.as_json(), ids)


def _job_queue(found: Json) -> ImportedJobQueue:
    queue = ImportedJobQueue(name=found["jobQueueName"], priority=found["priority"])
    if limits := found.get("jobStateTimeLimitActions"):
        queue.time_limits = limits
    return queue


def _queue_spec(settings: Json, chosen: BatchQueue, policy: Json | None) -> Json:
    queue = {
        "instance_types": chosen.instance_types,
        "min_nodes": math.ceil(settings["min_vcpus"] / chosen.smallest_vcpus),
        "max_vcpus": settings["max_vcpus"],
        "capacity": {"type": "spot" if settings["type"] == "SPOT" else "on_demand"},
    }
    if policy:
        fair_share = read_policy(policy)
        weights = fair_share.pop("weights")
        queue["fair_share"] = fair_share | {"shares": {k: _share(w) for k, w in weights.items()}}
    return queue


def _share(weight: float) -> float:
    share = float(f"{1 / weight:.9g}")
    return int(share) if share.is_integer() else share


def _existing_network(aws: Aws, environments: list[Json]) -> Json:
    subnet_ids = sorted({id_ for settings in environments for id_ in settings["subnets"]})
    vpc_ids = {subnet["VpcId"] for subnet in Subnet().describe_ids(aws, subnet_ids).values()}
    if len(vpc_ids) != 1:
        message = f"A cluster has one VPC, and these queues' subnets are in {len(vpc_ids)}."
        raise RefusedError(invalid(_IDS, f"{message} Import each VPC's queues on their own."))
    groups = {id_ for settings in environments for id_ in _security_groups(aws, settings)}
    return {"vpc_id": vpc_ids.pop(), "subnet_ids": subnet_ids, "security_group_ids": sorted(groups)}


def _security_groups(aws: Aws, settings: Json) -> list[str]:
    """The environment's own, or else its launch template's."""
    groups: list[str] = settings["security_groups"]
    if not groups and (template := settings["launch_template"]):
        field = "Id" if "launchTemplateId" in template else "Name"
        data = aws.call(
            "ec2",
            "describe_launch_template_versions",
            Versions=[template.get("version", "$Default")],
            **{f"LaunchTemplate{field}": template[f"launchTemplate{field}"]},
        )["LaunchTemplateVersions"][0]["LaunchTemplateData"]
        cards = data.get("NetworkInterfaces", [])
        groups = data.get("SecurityGroupIds") or [g for c in cards for g in c.get("Groups", [])]
    if not groups:
        message = "A compute environment names no security group by id. Give it one first."
        raise RefusedError(invalid(_IDS, message))
    return groups


def _validated(spec: Json) -> Spec:
    try:
        return Spec.model_validate(spec)
    except ValidationError as error:
        found = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        remedy = "Import fewer queues at once, or change that setting first."
        raise RefusedError(
            *(invalid(_IDS, f"These queues do not fit a spec. {text}. {remedy}") for text in found)
        ) from error
