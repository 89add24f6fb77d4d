"""Clusters."""

from hpcplane.sandbox.cloud.aws import iam
from hpcplane.sandbox.cloud.aws.ec2 import security_groups, vpcs
from hpcplane.sandbox.cloud.aws.pcs import common, settings
from hpcplane.sandbox.cloud.aws.pcs.common import CLUSTER, GROUP, QUEUE, check
from hpcplane.sandbox.cloud.aws.pcs.shapes import pcs_operation
from hpcplane.sandbox.cloud.calls import Json, omit
from hpcplane.sandbox.cloud.world import Region, Resource

CREATE_SECONDS, UPDATE_SECONDS, DELETE_SECONDS = 720, 180, 240  # [unconfirmed]
# [PCS guide: slurm-versions] Each one's end of life. The newest has none here, so that a sandbox
# can always make a cluster.
_ENDS = {"24.11": "2026-05-31", "25.05": "2026-11-30", "25.11": "2027-05-31", "26.05": "9999"}
_PORTS = {"SLURMCTLD": 6817, "SLURMDBD": 6819, "SLURMRESTD": 6820}
_DEFAULTS: Json = {
    "scaleDownIdleTimeInSeconds": 600,
    "accounting": {"mode": "NONE", "defaultPurgeTimeInDays": -1},
    "slurmRest": {"mode": "NONE"},
}


def _configuration(before: Json, change: Json, version: str, size: str) -> Json:
    """[unconfirmed] A list of settings replaces the whole of the one before."""
    merged = before | change
    for name in ("accounting", "slurmRest"):
        merged[name] = before[name] | change.get(name, {})
    check(merged["accounting"]["defaultPurgeTimeInDays"], "0 is not a valid purge time.")  # [model]
    settings.check_cluster(merged, version, size)
    needy = [name for name in settings.checked(CLUSTER, merged) if name.startswith("Accounting")]
    # [docs] "Slurm accounting in AWS PCS", "Slurm REST API in AWS PCS"
    check(not needy or merged["accounting"]["mode"] == "STANDARD", f"{needy} need accounting.")
    check(merged["slurmRest"]["mode"] == "NONE" or version >= "25.05", "REST needs Slurm 25.05.")
    return merged


def _is_offered(region: Region, version: str) -> bool:
    return f"{region.timestamp:%Y-%m-%d}" < _ENDS.get(version, "")


def _subnet(region: Region, networking: Json) -> Resource:
    check(len(networking.get("subnetIds", [])) == 1, "A cluster takes exactly 1 subnet.")  # [model]
    check(networking.get("securityGroupIds"), "A cluster needs a security group.")  # [unconfirmed]
    parts = [("subnet", networking["subnetIds"][0])]
    parts += [("security_group", key) for key in networking["securityGroupIds"]]
    found = []
    for kind, key in parts:
        if (part := region.propagated(kind, key)) is None:  # [model]
            raise common.invalid(f"Network validation failed: the {kind} {key} does not exist.")
        found.append(part)
    # [unconfirmed]
    check(len({part.data["VpcId"] for part in found}) == 1, "Network validation failed: two VPCs.")
    return found[0]


def _publish_endpoints(cluster: Resource) -> None:
    configuration = cluster.data["slurmConfiguration"]
    modes = {"SLURMDBD": configuration["accounting"], "SLURMRESTD": configuration["slurmRest"]}
    address = cluster.notes["interfaces"][0].data["PrivateIpAddress"]
    cluster.data["endpoints"] = [
        {"type": name, "privateIpAddress": address, "port": str(port)}
        for name, port in _PORTS.items()
        if name not in modes or modes[name]["mode"] == "STANDARD"
    ]


@pcs_operation("CreateCluster")
def create_cluster(region: Region, params: Json) -> Json:
    version, networking = params["scheduler"]["version"], params["networking"]
    # [PCS guide: slurm-versions]
    check(_is_offered(region, version), f"The scheduler version {version} isn't supported.")
    given = params.get("slurmConfiguration", {})
    configuration = _configuration(_DEFAULTS, given, version, params["size"])
    subnet = _subnet(region, networking)
    common.require_new_name(region.all(CLUSTER), params["clusterName"])
    # [unconfirmed] The two limits cannot be told apart by their words.
    error = common.over_quota("You have exceeded a service quota for clusters.")
    region.check_quota("pcs_clusters", len(region.all(CLUSTER)), error)  # [model]
    if region.all(CLUSTER, status="CREATING"):
        raise error  # [model]
    data = omit(params, "clusterName", "clientToken", "tags") | {
        "name": params["clusterName"],
        "slurmConfiguration": configuration,
        "networking": {"networkType": "IPV4"} | networking,
    }
    cluster = common.add(region, CLUSTER, params, data)
    iam.service_linked_role(region.iam, "pcs.amazonaws.com")
    vpcs.add_interface(region, cluster, subnet, networking["securityGroupIds"])

    def start() -> str | None:
        # [docs] "Security groups in AWS PCS". That it fails this way is [unconfirmed].
        if not security_groups.admits(region, networking["securityGroupIds"], 6817):
            return "The security groups do not let nodes reach the controller on port 6817."
        _publish_endpoints(cluster)
        return None

    common.pass_through(region, cluster, "CREATING", CREATE_SECONDS, start)
    return {"cluster": cluster.data}


@pcs_operation("GetCluster")
def get_cluster(region: Region, params: Json) -> Json:
    return {"cluster": common.find_cluster(region, params).data}


@pcs_operation("ListClusters")
def list_clusters(region: Region, params: Json) -> Json:
    return common.listing(region, region.all(CLUSTER), params, "clusters")


def _parts(region: Region, cluster: Resource) -> list[Resource]:
    return region.all(QUEUE, clusterId=cluster.id) + region.all(GROUP, clusterId=cluster.id)


@pcs_operation("UpdateCluster")
def update_cluster(region: Region, params: Json) -> Json:
    cluster = common.find_cluster(region, params)
    common.require_status(cluster, "ACTIVE", "UPDATE_FAILED", "SUSPENDED")
    for part in _parts(region, cluster):
        common.require_status(part, "ACTIVE")
    data = cluster.data
    version = data["scheduler"]["version"]
    if "scheduler" in params:  # [model]
        newer = params["scheduler"]["version"]
        possible = _is_offered(region, newer) and newer > version
        check(possible, "You can only update to a newer version.")
        version = newer
    before, change = data["slurmConfiguration"], params.get("slurmConfiguration", {})
    data["slurmConfiguration"] = _configuration(before, change, version, data["size"])
    data["scheduler"]["version"] = version
    common.pass_through(
        region, cluster, "UPDATING", UPDATE_SECONDS, lambda: _publish_endpoints(cluster)
    )
    return {"cluster": data}


@pcs_operation("DeleteCluster")
def delete_cluster(region: Region, params: Json) -> Json:
    cluster = common.find_cluster(region, params)
    common.require_settled(cluster)
    if _parts(region, cluster):  # [model]
        raise common.conflict(cluster, "The cluster still has queues or compute node groups.")

    def finish() -> None:
        vpcs.release_interfaces(region, cluster)
        region.remove(cluster)

    common.pass_through(region, cluster, "DELETING", DELETE_SECONDS, finish)
    return {}
