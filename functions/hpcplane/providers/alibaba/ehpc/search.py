"""Clusters, instance types and job templates, whoever made them, from both of E-HPC's APIs."""

from collections.abc import Iterator

from hpcplane.model.base import Json, snake_case
from hpcplane.model.search import Found, Search
from hpcplane.providers.alibaba.cloud import Alibaba, dig
from hpcplane.providers.alibaba.ehpc import api
from hpcplane.providers.alibaba.ehpc.catalogue import instance_types, offerings
from hpcplane.providers.alibaba.ehpc.queue import queue_names
from hpcplane.providers.alibaba.network.search import search_network
from hpcplane.providers.alibaba.network.vpc import VSwitch

_OLD = "ehpc-2018"
# By which a Region says that it does not have the older API.
_NOT_SERVED = ("InvalidAction.NotFound", "InvalidApi.NotFound", "InvalidVersion")
# Fields are picked by name, because the answers can hold directory passwords too.
_CLUSTER = (
    *("ClusterDescription", "ClusterCategory", "ClusterMode", "ClusterVSwitchId", "EhpcVersion"),
    *("ClusterCreateTime", "SecurityGroupId", "DeletionProtection", "MaxCount", "MaxCoreCount"),
)
_OLD_CLUSTER = (
    *("Description", "EhpcVersion", "DeployMode", "SchedulerType", "AccountType", "OsTag"),
    *("ImageId", "VSwitchId", "CreateTime"),
)
# Without its variables, which may hold secrets.
_TEMPLATE = (
    *("CommandLine", "Queue", "RunasUser", "Node", "Task", "Thread", "Gpu", "Mem", "ClockTime"),
    *("ArrayRequest", "Priority", "ReRunable", "PackagePath"),
    *("StdoutRedirectPath", "StderrRedirectPath"),
)


def search(cloud: Alibaba, search: Search) -> Iterator[Found]:
    if search.what == "clusters":
        old = {found.id: found for found in _old_clusters(cloud, search)}
        yield from (found for found in _clusters(cloud, search) if found.id not in old)
        yield from old.values()
    elif search.what == "machine_types":
        yield from _machine_types(cloud)
    elif search.what == "job_templates":
        for item in _old_pages(cloud, "ListJobTemplates", "Templates.JobTemplates"):
            yield Found(id=item["Id"], name=item["Name"], details=_picked(item, _TEMPLATE))
    else:
        yield from search_network(cloud, search)


def _picked(item: Json, names: tuple[str, ...]) -> Json:
    return {
        snake_case(name.removeprefix("Cluster")): item[name]
        for name in names
        if item.get(name) not in (None, "")
    }


def _clusters(cloud: Alibaba, sought: Search) -> Iterator[Found]:
    listed = list(api.list_clusters(cloud))
    zone_of = {v["VSwitchId"]: v["ZoneId"] for v in VSwitch().describe(cloud)} if listed else {}
    for item in listed:
        zone = zone_of.get(item.get("ClusterVSwitchId"))
        nodes = item.get("Nodes", {})
        found = Found(
            id=item["ClusterId"],
            name=item["ClusterName"],
            status=item["ClusterStatus"],
            zones=[zone] if zone else [],
            network=item.get("ClusterVpcId"),
            details={
                **_picked(item, _CLUSTER),
                "scheduler": _picked(dig(item, "Manager.Scheduler") or {}, ("Type", "Version")),
                "nodes": {name.removesuffix("Counts").lower(): n for name, n in nodes.items()},
            },
        )
        current = not item.get("EhpcVersion", "").startswith("1")
        if current and found.status == "running" and sought.admits(found):
            found.details["queues"] = queue_names(cloud, found.id)
        yield found


def _old_pages(cloud: Alibaba, action: str, items: str) -> Iterator[Json]:
    return cloud.numbered_pages(_OLD, action, items, ignore=_NOT_SERVED)


def _old_clusters(cloud: Alibaba, sought: Search) -> Iterator[Found]:
    for item in _old_pages(cloud, "ListClusters", "Clusters.ClusterInfoSimple"):
        found = Found(
            id=item["Id"],
            name=item["Name"],
            status=item["Status"],
            zones=[item["ZoneId"]] if item.get("ZoneId") else [],
            network=item.get("VpcId"),
            details={"api": "2018-04-12", **_picked(item, _OLD_CLUSTER)},
        )
        if sought.admits(found):
            more = cloud.call(_OLD, "DescribeCluster", ClusterId=found.id, ignore=api.NO_CLUSTER)
            found.details["high_availability"] = dig(more, "ClusterInfo.HaEnable")
            found.details["nodes"] = {
                snake_case(role): _picked(group, ("Count", "InstanceType"))
                for role, group in (dig(more, "ClusterInfo.EcsInfo") or {}).items()
            }
        yield found


def _machine_types(cloud: Alibaba) -> Iterator[Found]:
    zones = offerings(cloud)
    for item in instance_types(cloud):
        if (name := item["InstanceTypeId"]) in zones:
            details = {
                "vcpus": item["CpuCoreCount"],
                "memory_gib": item["MemorySize"],
                "gpus": item.get("GPUAmount", 0),
                "gpu_model": item.get("GPUSpec") or None,
                "architecture": item.get("CpuArchitecture"),
                "rdma": bool(item.get("EriQuantity")),
            }
            yield Found(id=name, name=name, zones=sorted(zones[name]), details=details)
