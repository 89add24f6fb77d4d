"""The checks of a Batch cluster that need the cloud, and the choices stored for it.

network, storage   their own packages' choices
node_boundary      the ARN of the node role's permissions boundary
efs_domain         what follows a file system's id in its DNS name
queues.<name>      what `sizing` found, `min_vcpus`, `max_vcpus`, the `zones` that offer its
                   types, and for a hand-made queue the settings that were `imported`
"""

from collections.abc import Iterator

from hpcplane.engine.kind import Owner
from hpcplane.engine.provider import Design
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Reason, RefusedError, invalid
from hpcplane.model.spec import Queue, Spec
from hpcplane.providers.aws import tags
from hpcplane.providers.aws.batch import sizing
from hpcplane.providers.aws.batch.blueprint import job_queue_name
from hpcplane.providers.aws.batch.job_queue import JobQueue
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.network import choose_network
from hpcplane.providers.aws.nodes.identity import choose_boundary
from hpcplane.providers.aws.storage import choose_storage

_MOST_VCPUS = 2**31 - 1
_LONGEST_FILE_SYSTEM_ID = "fs-" + "0" * 17


def cluster_choices(aws: Aws) -> Json:
    suffix = "amazonaws.com.cn" if aws.deployment.partition == "aws-cn" else "amazonaws.com"
    return {"node_boundary": choose_boundary(aws), "efs_domain": f"efs.{aws.region}.{suffix}"}


def choose(aws: Aws, owner: Owner, spec: Spec, before: Design | None) -> Json:
    earlier = before.choices if before else {}
    choices: Json = {**cluster_choices(aws), "queues": {}}
    errors: list[Error] = []
    looked_up = sizing.look_up_entries(aws, _types_to_look_up(spec, before))
    try:
        preferred = sizing.rank_zones(looked_up.values())
        network = choose_network(aws, spec, earlier.get("network"), preferred_zones=preferred)
        choices["network"] = network
        choices["storage"] = choose_storage(aws, owner, spec, network, earlier.get("storage"))
    except RefusedError as refusal:
        errors.append(refusal.error)
    zones = choices.get("network", {}).get("zones")
    for name, queue in spec.queues.items():
        kept = earlier.get("queues", {}).get(name, {})
        was = before.spec.queues.get(name) if before else None
        errors += _check_mounts(spec, name, kept, choices["efs_domain"])
        try:
            chosen = _choose_types(aws, name, queue, was, kept, looked_up.get(name), zones)
            choices["queues"][name] = chosen | _choose_size(name, queue, was, chosen)
        except RefusedError as refusal:
            errors.append(refusal.error)
    new = [name for name in spec.queues if name not in earlier.get("queues", {})]
    errors += _check_names(aws, owner, new)
    if errors:
        raise RefusedError(*errors)
    return choices


def _same_types(queue: Queue, was: Queue | None) -> bool:
    return was is not None and set(queue.instance_types) == set(was.instance_types)


def _types_to_look_up(spec: Spec, before: Design | None) -> dict[str, list[str]]:
    asked = {}
    for name, queue in spec.queues.items():
        if not before or not _same_types(queue, before.spec.queues.get(name)):
            asked[name] = queue.instance_types
        elif spec.network.zones != before.spec.network.zones:
            asked[name] = queue.instance_types or before.choices["queues"][name]["instance_types"]
    return asked


def _choose_types(
    aws: Aws,
    name: str,
    queue: Queue,
    was: Queue | None,
    kept: Json,
    entries: sizing.Entries | None,
    zones: list[str] | None,
) -> Json:
    if entries is None:
        return kept
    path = f"spec.queues.{name}.instance_types"
    if errors := list(sizing.check_entries(entries, aws.region, zones, path)):
        raise RefusedError(*errors)
    offered = set().union(*map(sizing.zones_of, entries.values()))
    chosen = kept if _same_types(queue, was) else kept | sizing.describe_entries(entries)
    if kept and chosen["architecture"] != kept["architecture"]:
        raise RefusedError.because(
            Reason.IMMUTABLE_FIELD,
            f"The queue is {kept['architecture']} and these types are {chosen['architecture']}, "
            "on which its waiting jobs could not run. Add a new queue, then remove this one.",
            path,
        )
    return chosen | {"zones": sorted(offered.intersection(zones or ()))}


def _choose_size(name: str, queue: Queue, was: Queue | None, chosen: Json) -> Json:
    size = sizing.vcpu_limits(queue, chosen)
    if was and _same_types(queue, was) and queue.min_nodes == was.min_nodes:
        size["min_vcpus"] = chosen["min_vcpus"]  # An imported minimum need not be whole nodes.
    if size["max_vcpus"] > _MOST_VCPUS:
        message = f"This makes {size['max_vcpus']} vCPUs, which Batch cannot count. Lower it."
        raise RefusedError(invalid(f"spec.queues.{name}.max_nodes", message))
    if size["min_vcpus"] > size["max_vcpus"]:
        message = (
            f"min_nodes ({queue.min_nodes}) makes {size['min_vcpus']} vCPUs, which is above "
            f"max_vcpus ({size['max_vcpus']}). Lower the one or raise the other."
        )
        raise RefusedError(invalid(f"spec.queues.{name}.min_nodes", message))
    return size


def _check_mounts(spec: Spec, queue: str, chosen: Json, efs_domain: str) -> Iterator[Error]:
    if not (mounts := spec.mounts_of(queue)):
        return
    imported = chosen.get("imported", {}).get("environment")
    if imported and (
        imported["launch_template"] or imported["image_id"] or any(imported["images"].values())
    ):
        yield invalid(
            f"spec.storage.{mounts[0][0]}.mounts",
            f"The imported queue {queue} has a launch template or image of its own, to which "
            "mounts cannot be added. Give each mount a `queues` list that leaves it out.",
        )


def _check_names(aws: Aws, owner: Owner, queues: list[str]) -> Iterator[Error]:
    kind = JobQueue()
    by_arn = {kind.arn_of(aws, job_queue_name(owner, queue)): queue for queue in queues}
    for arn, found in kind.describe(aws, list(by_arn)).items():
        if found.get("tags", {}).get(tags.UID) != owner.uid and found["status"] != "DELETING":
            yield Error(
                reason=Reason.NAME_TAKEN,
                message=f"The job queue {found['jobQueueName']} exists, and is not this "
                "cluster's. Give the queue another name, or import or delete that one.",
                path=f"spec.queues.{by_arn[arn]}",
            )
