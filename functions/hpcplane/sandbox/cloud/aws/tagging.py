"""The Resource Groups Tagging API's search, over the services that have rules here."""

from hpcplane.sandbox.cloud import tags
from hpcplane.sandbox.cloud.aws.ec2.common import KINDS
from hpcplane.sandbox.cloud.calls import Json
from hpcplane.sandbox.cloud.registry import operation
from hpcplane.sandbox.cloud.world import Region, Resource

_ARN_FIELDS = ("AccessPointArn", "FileSystemArn", "ResourceARN", "GroupArn", "jobArn", "arn")
_PAGING = ("ResourcesPerPage", "PaginationToken", "PaginationToken")


def _arn(region: Region, resource: Resource) -> str:
    for field in _ARN_FIELDS:
        if field in resource.data:
            return str(resource.data[field])
    if resource.type in KINDS:
        return region.arn("ec2", f"{KINDS[resource.type].tag_type}/{resource.id}")
    return (
        region.arn("ec2", f"instance/{resource.id}") if resource.type == "instance" else resource.id
    )


def _wanted(arn: str, labels: dict[str, str], params: Json) -> bool:
    _, _, service, _, _, path = arn.split(":", 5)
    types = params.get("ResourceTypeFilters") or [service]
    return (
        bool({service, f"{service}:{path.partition('/')[0]}"} & set(types))
        and arn in (params.get("ResourceARNList") or [arn])
        and all(
            (key := each.get("Key")) in labels
            and labels[key] in (each.get("Values") or [labels[key]])
            for each in params.get("TagFilters", [])
        )
    )


@operation("resourcegroupstaggingapi", "GetResources")
def get_resources(region: Region, params: Json) -> Json:
    # [model] Untagged resources are left out. [issue] Deleted ones linger; IAM's are not listed.
    listed = [each for kind in region.resources.values() for each in kind.values() if each.tags]
    rows = [
        {"ResourceARN": arn, "Tags": tags.to_pairs(each.tags)}
        for each in listed
        if _wanted(arn := _arn(region, each), each.tags, params) and region.sees(each)
    ]
    return {"PaginationToken": ""} | region.page(rows, params, "ResourceTagMappingList", _PAGING)
