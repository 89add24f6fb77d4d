"""Compute node groups."""

import base64
import json
from urllib.parse import unquote

from hpcplane.sandbox.cloud.aws import iam
from hpcplane.sandbox.cloud.aws.ec2 import catalog, launch_templates
from hpcplane.sandbox.cloud.aws.pcs import common, instances, settings
from hpcplane.sandbox.cloud.aws.pcs.common import GROUP, QUEUE, check
from hpcplane.sandbox.cloud.aws.pcs.shapes import pcs_operation
from hpcplane.sandbox.cloud.calls import ApiError, Json, clone, omit
from hpcplane.sandbox.cloud.world import Region, Resource

CREATE_SECONDS, UPDATE_SECONDS, DELETE_SECONDS = 120, 90, 90  # [unconfirmed]
_NODES = {"SMALL": 32, "MEDIUM": 512, "LARGE": 2048}
# [unconfirmed] PCS merges its own user data into the template's, within EC2's 16 KB.
_MOST_USER_DATA = 14 * 1024
_NOT_SHOWN = ("clusterIdentifier", "computeNodeGroupIdentifier", "computeNodeGroupName")


def _check_types(region: Region, data: Json) -> None:
    """[docs] "Creating a compute node group in AWS PCS"."""
    shapes = set()
    for name in (each.get("instanceType", "") for each in data["instanceConfigs"]):
        found = catalog.types_named(region.name, name) if "." in name else []
        check(found, f"The instance type {name} is not offered in this Region.")  # [unconfirmed]
        gpus = sum(each["Count"] for each in found[0].get("GpuInfo", {}).get("Gpus", []))
        arm = "arm64" in found[0]["ProcessorInfo"]["SupportedArchitectures"]
        shapes.add((arm, found[0]["VCpuInfo"]["DefaultVCpus"], gpus))
    check(len(shapes) == 1, "Instance types must share architecture, vCPU and GPU counts.")


def _may_register(role: Resource) -> bool:
    if any(arn.endswith("/AWSPCSComputeNodePolicy") for arn in role.notes["attached"]):
        return True
    documents = (json.loads(unquote(text)) for text in role.notes["inline"].values())
    return any("pcs:RegisterComputeNodeGroupInstance" in json.dumps(each) for each in documents)


def _check_profile(region: Region, arn: str) -> None:
    profile = iam.lookup(region.iam, "instance_profile", arn)
    if profile is None or profile.visible_at > region.world.now or not profile.notes["roles"]:
        # [unconfirmed]
        raise common.invalid(f"The instance profile {arn} does not exist or has no role.")
    role = profile.notes["roles"][0]
    # [docs] AWSPCSServiceRolePolicy passes role/*/AWSPCS*, role/AWSPCS* and role/*/aws-pcs/*.
    if not (role.id.startswith("AWSPCS") or "/aws-pcs/" in role.data["Path"]):
        message = "The instance profile doesn't pass iam:PassRole verification."
        raise ApiError("AccessDeniedException", message, 403)
    check(_may_register(role), "The role lacks pcs:RegisterComputeNodeGroupInstance.")  # [model]


def _checked_template(region: Region, cluster: Resource, data: Json) -> Json:
    template = instances.template_data(region, data["customLaunchTemplate"])
    if template is None:
        raise common.invalid("The launch template, or its version, does not exist.")  # [model]
    # [PCS guide: working-with_cng_create]
    check(data.get("amiId") or template.get("ImageId"), "No AMI is given, here or in the template.")
    # [docs] "Working with Amazon EC2 user data"
    check(launch_templates.has_usable_user_data(template), "User data is not MIME multipart.")
    user_data = base64.b64decode(template.get("UserData", ""))
    # [unconfirmed]
    check(len(user_data) <= _MOST_USER_DATA, "The user data leaves no room for that of PCS.")
    both = template.get("NetworkInterfaces") and template.get("SecurityGroupIds")
    # [model] of EC2. That PCS refuses it in the call is [unconfirmed].
    check(not both, "Network interfaces and instance-level security groups are both given.")
    # [PCS guide: working-with_cng_create]
    check(data["subnetIds"], "At least one subnet is required.")
    # [PCS guide: working-with_cng_create, working-with_networking_multi-nic]
    check(instances.group_ids(template), "No security group is given.")
    named = {
        card["SubnetId"] for card in template.get("NetworkInterfaces", []) if "SubnetId" in card
    }
    # [PCS guide: working-with_networking_multi-nic]
    check(not named or named == {*data["subnetIds"]}, "The template names another subnet.")
    vpc_id = cluster.notes["interfaces"][0].data["VpcId"]
    parts = [("subnet", key) for key in data["subnetIds"]]
    for kind, key in parts + [("security_group", key) for key in instances.group_ids(template)]:
        part = region.propagated(kind, key)
        if part is None:
            raise common.invalid(f"The {kind} {key} does not exist.")  # [unconfirmed]
        # [PCS guide: working-with_cng_create]
        check(part.data["VpcId"] == vpc_id, f"The {kind} {key} is not in the cluster's VPC.")
    return template


def _check_purchase(region: Region, data: Json, template: Json) -> None:
    if data["purchaseOption"] == "SPOT":  # [docs] "Amazon EC2 Spot role for AWS PCS"
        role = iam.lookup(region.iam, "role", "AWSServiceRoleForEC2Spot")
        check(role, "Spot needs the service-linked role AWSServiceRoleForEC2Spot.")
    if data["purchaseOption"] == "CAPACITY_BLOCK":
        _check_block(region, data, template)


def _check_block(region: Region, data: Json, template: Json) -> None:
    """[PCS guide: capacity-blocks-configure-cng]"""
    market = template.get("InstanceMarketOptions", {}).get("MarketType")
    check(market == "capacity-block", "The template's market type is not capacity-block.")
    block = instances.reservation_of(region, template)
    if block is None or block.data["State"] not in ("scheduled", "active"):
        raise common.invalid("The Capacity Block is not scheduled or active.")
    types = {template.get("InstanceType"), *(c["instanceType"] for c in data["instanceConfigs"])}
    check(types == {block.data["InstanceType"]}, "The InstanceType is not the Capacity Block's.")
    # [EC2 guide: capacity-blocks-view] Until a block begins, only a tag has its size.
    tag = "aws:ec2capacityreservation:incrementalRequestedQuantity"
    size = block.data["TotalInstanceCount"] or int(block.tags[tag])
    most = data["scalingConfiguration"]["maxInstanceCount"]
    check(most <= size, "maxInstanceCount exceeds the size of the Capacity Block.")
    zones = {region.listed("subnet")[key].data["AvailabilityZone"] for key in data["subnetIds"]}
    check(block.data["AvailabilityZone"] in zones, "No subnet is in the Capacity Block's zone.")


def _checked(region: Region, cluster: Resource, data: Json) -> Json:
    """Judge a group as it would be, and return its launch template's contents."""
    scaling = data["scalingConfiguration"]
    # [unconfirmed]
    check(scaling["minInstanceCount"] <= scaling["maxInstanceCount"], "Minimum exceeds maximum.")
    settings.checked(GROUP, data.get("slurmConfiguration", {}))
    _check_types(region, data)
    _check_profile(region, data["iamInstanceProfileArn"])
    template = _checked_template(region, cluster, data)
    _check_purchase(region, data, template)
    others = [g.data for g in region.all(GROUP, clusterId=cluster.id) if g.id != data.get("id")]
    total = sum(each["scalingConfiguration"]["maxInstanceCount"] for each in [*others, data])
    if total > _NODES[cluster.data["size"]]:  # [model]
        raise common.over_quota("The total of maxInstances across all node groups is too high.")
    copy: Json = clone(template)
    return copy


@pcs_operation("CreateComputeNodeGroup")
def create_compute_node_group(region: Region, params: Json) -> Json:
    cluster = common.find_cluster(region, params)
    common.require_status(cluster, "ACTIVE")
    name, others = params["computeNodeGroupName"], region.all(GROUP, clusterId=cluster.id)
    common.require_new_name(others, name)
    error = common.over_quota("The max number of compute node groups has been reached.")
    region.check_quota("pcs_node_groups_per_cluster", len(others), error)  # [model]
    data = {"name": name, "clusterId": cluster.id, "purchaseOption": "ONDEMAND"}
    data |= omit(params, *_NOT_SHOWN, "clientToken", "tags")
    template = _checked(region, cluster, data)
    if data["purchaseOption"] == "SPOT":
        data.setdefault("spotOptions", {"allocationStrategy": "price-capacity-optimized"})
    group = common.add(region, GROUP, params, data)
    group.notes["template"] = template
    common.pass_through(
        region, group, "CREATING", CREATE_SECONDS, lambda: instances.fill(region, group)
    )
    return {"computeNodeGroup": group.data}


@pcs_operation("GetComputeNodeGroup")
def get_compute_node_group(region: Region, params: Json) -> Json:
    return {"computeNodeGroup": common.find(region, GROUP, params)[1].data}


@pcs_operation("ListComputeNodeGroups")
def list_compute_node_groups(region: Region, params: Json) -> Json:
    found = region.all(GROUP, clusterId=common.find_cluster(region, params).id)
    return common.listing(region, found, params, "computeNodeGroups")


@pcs_operation("UpdateComputeNodeGroup")
def update_compute_node_group(region: Region, params: Json) -> Json:
    cluster, group = common.find(region, GROUP, params)
    common.require_status(cluster, "ACTIVE")
    common.require_status(group, "ACTIVE", "UPDATE_FAILED")
    data = group.data | omit(params, *_NOT_SHOWN, "clientToken")
    group.notes["template"] = _checked(region, cluster, data)
    # [PCS guide: working-with_cng_update] Adding a subnet replaces no node.
    # [unconfirmed] Any other change does, a new size too.
    same_but_subnets = omit(data, "subnetIds") == omit(group.data, "subnetIds")
    only_added = same_but_subnets and {*data["subnetIds"]} > {*group.data["subnetIds"]}
    then = instances.fill if only_added else instances.renew
    group.data = data
    common.pass_through(region, group, "UPDATING", UPDATE_SECONDS, lambda: then(region, group))
    return {"computeNodeGroup": group.data}


@pcs_operation("DeleteComputeNodeGroup")
def delete_compute_node_group(region: Region, params: Json) -> Json:
    cluster, group = common.find(region, GROUP, params)
    common.require_settled(cluster)
    common.require_settled(group)
    entry = {"computeNodeGroupId": group.id}
    if any(entry in q.data["computeNodeGroupConfigurations"] for q in region.all(QUEUE)):  # [model]
        raise common.conflict(group, "The compute node group is associated with a queue.")

    def finish() -> None:
        for instance in instances.of_group(region, group):
            instances.terminate(region, instance)
        region.remove(group)

    common.pass_through(region, group, "DELETING", DELETE_SECONDS, finish)
    return {}
