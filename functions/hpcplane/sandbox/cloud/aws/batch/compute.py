"""Batch's checks of computeResources: those in the call, and those that follow later."""

from collections.abc import Iterator

from hpcplane.sandbox.cloud.aws import iam
from hpcplane.sandbox.cloud.aws.batch.common import check, refusal, tags_of
from hpcplane.sandbox.cloud.aws.ec2 import catalog, launch_templates
from hpcplane.sandbox.cloud.calls import Json
from hpcplane.sandbox.cloud.world import Region

# [model] The names that stand for several families.
_BUNDLES = {
    "optimal": ("m6i", "c6i", "r6i", "c7i"),
    "default_x86_64": ("m6i", "c6i", "r6i", "c7i"),
    "default_arm64": ("m6g", "c6g", "r6g", "c7g"),
}
UPDATABLE_STRATEGIES = (
    "BEST_FIT_PROGRESSIVE",
    "BEST_FIT_PROGRESSIVE_ORDERED",
    "SPOT_CAPACITY_OPTIMIZED",
    "SPOT_CAPACITY_OPTIMIZED_PRIORITIZED",
    "SPOT_PRICE_CAPACITY_OPTIMIZED",
)


def is_fargate(compute: Json) -> bool:
    return compute.get("type") in ("FARGATE", "FARGATE_SPOT")


def instance_types(region: Region, compute: Json) -> list[Json]:
    found = []
    for name in compute.get("instanceTypes", []):
        types = [
            t for n in _BUNDLES.get(name, (name,)) for t in catalog.types_named(region.name, n)
        ]
        check(types, f"Instance type can only be one of those offered in the Region, not {name}.")
        found += types
    return found


def architectures(region: Region, compute: Json) -> set[str]:
    return {
        "arm64" if "arm64" in each["ProcessorInfo"]["SupportedArchitectures"] else "x86_64"
        for each in instance_types(region, compute)
    }


def _template_data(region: Region, compute: Json) -> Json | None:
    """The launch template's contents: {} if none is named, None if it is missing."""
    named = compute.get("launchTemplate")
    if not named:
        return {}
    if "launchTemplateId" in named:
        found = region.all("launch_template", LaunchTemplateId=named["launchTemplateId"])
    else:
        found = region.all("launch_template", LaunchTemplateName=named.get("launchTemplateName"))
    version = found and launch_templates.version_of(found[0], named.get("version", "$Default"))
    return version["LaunchTemplateData"] if version else None


def _groups_in(template: Json) -> list[str]:
    on_cards = [g for card in template.get("NetworkInterfaces", []) for g in card.get("Groups", [])]
    return [*template.get("SecurityGroupIds", []), *on_cards]


def group_ids(region: Region, compute: Json) -> list[str]:
    own: list[str] = compute.get("securityGroupIds", [])
    return own or _groups_in(_template_data(region, compute) or {})


def placement_group(region: Region, compute: Json) -> str | None:
    template = _template_data(region, compute) or {}
    return compute.get("placementGroup") or template.get("Placement", {}).get("GroupName") or None


def check_request(region: Region, compute: Json) -> None:
    """What is refused in the call itself. [model] unless marked."""
    check(compute["type"] in ("EC2", "SPOT") or is_fargate(compute), "The type is not valid.")
    check(1 <= len(compute.get("subnets", [])) <= 16, "Between 1 and 16 subnets are required.")
    if is_fargate(compute):
        return
    check(compute.get("instanceRole"), "Instance role is required.")
    check(compute.get("instanceTypes"), "Resource instanceTypes are required.")
    check(len(architectures(region, compute)) == 1, "Instance types must share an architecture.")
    check(0 <= compute.get("minvCpus", 0) <= compute["maxvCpus"], "minvCpus exceeds maxvCpus.")
    strategy = compute.get("allocationStrategy", "BEST_FIT")
    check(strategy in ("BEST_FIT", *UPDATABLE_STRATEGIES), f"{strategy} is not a strategy.")
    spot = compute["type"] == "SPOT"
    check(spot or not strategy.startswith("SPOT_"), f"{strategy} is only for Spot environments.")
    if spot and strategy == "BEST_FIT":
        check(compute.get("spotIamFleetRole"), "spotIamFleetRole is required with BEST_FIT.")
    check(0 <= compute.get("bidPercentage", 0) <= 100, "bidPercentage must be at most 100.")
    tags_of(compute)
    for each in compute.get("ec2Configuration", []):
        blocked = each["imageType"] in ("ECS_AL1", "ECS_AL2", "ECS_AL2_NVIDIA")
        check(not blocked, f"Image type {each['imageType']} is no longer supported.")
    named = compute.get("launchTemplate", {})
    if "launchTemplateId" in named and "launchTemplateName" in named:
        raise refusal("Specify the launch template's id or its name, not both.")
    if _template_data(region, compute) is not None:
        check(group_ids(region, compute), "Security groups are required, here or in the template.")


def flaw(region: Region, environment: Json, asked_at: float) -> str | None:
    """Why the environment is INVALID. [docs] "Troubleshooting AWS Batch", and [issue] reports."""
    if iam.lookup(region.iam, "role", environment["serviceRole"]) is None:
        return f"Not authorized to perform sts:AssumeRole on {environment['serviceRole']}"
    compute = environment.get("computeResources", {})
    if name := compute.get("instanceRole"):
        # [unconfirmed] A profile that had not spread by the time of the call counts as missing.
        profile = iam.lookup(region.iam, "instance_profile", name)
        if profile is None or not profile.notes["roles"] or profile.notes["usable_at"] > asked_at:
            return f"Invalid IAM Instance Profile: {name}"
    template = _template_data(region, compute)
    if template is None:
        return "The specified launch template, or its version, does not exist."
    if not launch_templates.has_usable_user_data(template):
        return "Launch Template UserData is not MIME multipart"
    if template.get("NetworkInterfaces") and compute.get("securityGroupIds"):
        return "Network interfaces and an instance-level security groups may not both be specified"
    parts = [("subnet", key) for key in compute.get("subnets", [])]
    parts += [("security_group", key) for key in group_ids(region, compute)]
    for kind, key in parts:
        if region.get(kind, key) is None:
            return f"The {kind} ID '{key}' does not exist"
    if len({region.listed(kind)[key].data["VpcId"] for kind, key in parts}) > 1:
        return "The subnets and security groups belong to different networks."
    group = placement_group(region, compute)
    if group and not region.all("placement_group", GroupName=group):
        return f"The placement group '{group}' is unknown."
    subnets = [region.listed("subnet")[key] for key in compute.get("subnets", [])]
    if group and len({subnet.data["AvailabilityZone"] for subnet in subnets}) > 1:
        return f"The placement group '{group}' cannot span Availability Zones."
    return next(_launch_flaws(region, compute, template), None)


def _launch_flaws(region: Region, compute: Json, template: Json) -> Iterator[str]:
    """[docs] What EC2 would refuse to launch. [unconfirmed] Batch may notice only at a launch."""
    for each in compute.get("ec2Configuration", []):
        if (key := each.get("imageIdOverride")) and region.get("image", key) is None:
            yield f"The image id '[{key}]' does not exist"
    cards, cpu = template.get("NetworkInterfaces", []), template.get("CpuOptions")
    efas = sum(card.get("InterfaceType", "").startswith("efa") for card in cards)
    for machine in instance_types(region, compute) if cards or cpu else ():
        name, network, cores = machine["InstanceType"], machine["NetworkInfo"], machine["VCpuInfo"]
        if efas > network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0):
            yield f"EFA interface count {efas} exceeds the limit for {name}."
        if any(card.get("NetworkCardIndex", 0) >= network["MaximumNetworkCards"] for card in cards):
            yield f"A network card index exceeds the limit for {name}."
        if cpu and cpu.get("CoreCount") not in cores.get("ValidCores", []):
            yield f"The core count is not valid for {name}."
