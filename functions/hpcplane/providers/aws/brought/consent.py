"""The tags by which an owner hands an image, a network or a reservation to senders."""

from collections.abc import Collection
from functools import partial

from hpcplane.engine.design import Design
from hpcplane.providers.aws import tags
from hpcplane.providers.aws.brought.machines import by_id
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.ec2 import tags_of
from hpcplane.providers.aws.network.security_group import SecurityGroup
from hpcplane.providers.aws.network.subnet import Subnet
from hpcplane.providers.aws.network.vpc import Vpc
from hpcplane.providers.aws.nodes.hardware import describe_reservations
from hpcplane.providers.aws.nodes.images import describe_images
from hpcplane.providers.consent import images_of, network_of

_DEFAULT_GROUP = "The default security group of "


def named_objects(design: Design) -> dict[str, str]:
    spec = design.spec
    named, existing = images_of(spec) | network_of(spec), spec.network.existing
    for name, queue in spec.queues.items():
        if queue.capacity.reservation:
            named[f"spec.queues.{name}.capacity.reservation"] = queue.capacity.reservation
        # Batch puts the containers of multi-node jobs there.
        if existing and queue.interconnect == "rdma" and spec.scheduler_type == "batch":
            named[f"spec.queues.{name}.interconnect"] = _DEFAULT_GROUP + existing.vpc_id
    return named


def object_tags(cloud: Aws, ids: Collection[str]) -> dict[str, tags.Tags | None]:
    """A public image is everyone's, and a subnet has the tags of its VPC unless it has its own."""
    images, subnets, groups, reservations, arns = (
        [i for i in ids if i.startswith(p)] for p in ("ami-", "subnet-", "sg-", "cr-", "arn:")
    )
    # The members of a group of reservations change, so its tag could not speak for their owners.
    found: dict[str, tags.Tags | None] = dict.fromkeys(arns)
    tagged = SecurityGroup().describe_ids(cloud, groups)
    if reservations:
        tagged |= by_id(partial(describe_reservations, cloud), reservations)
    found |= {id_: tags_of(each) for id_, each in tagged.items()}
    for id_, image in by_id(partial(describe_images, cloud), images).items() if images else ():
        found[id_] = {tags.ALLOW: "true"} if image.get("Public") else tags_of(image)
    described = Subnet().describe_ids(cloud, subnets)
    vpcs = Vpc().describe_ids(cloud, (each["VpcId"] for each in described.values()))
    for id_, subnet in described.items():
        found[id_] = tags.deciding(tags_of(subnet), tags_of(vpcs.get(subnet["VpcId"], {})))
    for id_ in (each for each in ids if each.startswith(_DEFAULT_GROUP)):
        found[id_] = _default_group_tags(cloud, id_.removeprefix(_DEFAULT_GROUP))
    return found


def _default_group_tags(aws: Aws, vpc_id: str) -> tags.Tags:
    """In a VPC that a cluster made, it goes with the network."""
    vpc = Vpc().describe_ids(aws, [vpc_id]).get(vpc_id, {})
    if tags_of(vpc).get(tags.DEPLOYMENT) == aws.deployment.name:
        return {tags.ALLOW: "true"}
    groups = SecurityGroup().describe(aws, {"vpc-id": [vpc_id], "group-name": ["default"]})
    return next(map(tags_of, groups), {})
