"""What the state machine can ask for and do, and a model of what requests do to a spec."""

from hypothesis import strategies as st

CLUSTERS = ("red", "green", "blue")
STORAGE = {
    "home": {"mounts": [{"path": "/home"}]},
    "scratch": {"retain": False, "mounts": [{"path": "/scratch"}]},
}
JOB_DEFINITION = {
    "jobDefinitionName": "job",
    "type": "container",
    "containerProperties": {"image": "x", "vcpus": 1, "memory": 128},
}

one = st.sampled_from
# Mostly the first, so that requests pile up in one lane.
clusters = one([*CLUSTERS[:1] * 3, *CLUSTERS[1:]])
pauses = one([900, 3, 10, 30, 60, 120, 300])
queue_names = one(["cpu", "big"])
queues = st.fixed_dictionaries(
    {
        "instance_types": one([["c5.large"], ["m5.large"]]),
        "max_nodes": st.integers(1, 9),
        "fair_share": one([None, None, {"shares": {"a": 1}}, {"shares": {"a": 2, "b": 1}}]),
    }
)
specs = st.fixed_dictionaries(
    {
        "network": st.fixed_dictionaries(
            {
                "internet": one(["public", "nat"]),
                "zones": one([["us-east-1a"], ["us-east-1a", "us-east-1b"]]),
            }
        ),
        "labels": one([{}, {"team": "a"}]),
        "drift": one([{"mode": "repair"}, {"mode": "report"}]),
        "storage": one([STORAGE, {"home": STORAGE["home"]}, {"scratch": STORAGE["scratch"]}, {}]),
        "queues": st.fixed_dictionaries({"cpu": queues}, optional={"big": queues}),
    }
)


def _action(action, **fields):
    shared = {
        "action": st.just(action),
        "cluster": clusters,
        "running_jobs": one(["drain", "refuse", "end"]),
        "delete_data": st.booleans(),
    }
    return st.fixed_dictionaries(shared | fields)


requests = st.one_of(
    _action("apply_cluster", spec=specs),
    _action("create_cluster", spec=specs),
    _action("add_queue", name=queue_names, queue=queues),
    _action("update_queue", name=queue_names, queue=queues),
    _action("remove_queue", name=queue_names),
    one(list(STORAGE)).flatmap(
        lambda name: _action("mount_nas", name=st.just(name), storage=st.just(STORAGE[name]))
    ),
    _action("unmount_nas", name=one(list(STORAGE))),
    _action("repair_cluster"),
    _action("delete_cluster"),
)

mishaps = st.one_of(
    one(
        [
            {"lose_response_share": 0.3},
            {"throttle_share": 0.2},
            {"lose_response_share": 0.1, "throttle_share": 0.1},
            {"invalid_environments": 1},
            {"quotas": {"job_queues": 2}},
            {"quotas": {"file_systems": 2}},
        ]
    ),
    st.fixed_dictionaries({"calls_until_death": st.integers(0, 60), "after": st.booleans()}),
)


def _delete_job_queue(aws, item):
    if item.data["state"] == "ENABLED":  # Batch deletes only one that has been disabled.
        aws("batch").update_job_queue(jobQueue=item.id, state="DISABLED")
    else:
        aws("batch").delete_job_queue(jobQueue=item.id)


def _delete_route_table(aws, item):
    (table,) = aws("ec2").describe_route_tables(RouteTableIds=[item.id])["RouteTables"]
    for association in table["Associations"]:
        aws("ec2").disassociate_route_table(AssociationId=association["RouteTableAssociationId"])
    aws("ec2").delete_route_table(RouteTableId=item.id)


def _call(service, method, parameter):
    return lambda aws, item: getattr(aws(service), method)(**{parameter: item.id})


DELETIONS = {
    "job_queue": _delete_job_queue,
    "route_table": _delete_route_table,
    "file_system": _call("efs", "delete_file_system", "FileSystemId"),
    "mount_target": _call("efs", "delete_mount_target", "MountTargetId"),
    "launch_template": _call("ec2", "delete_launch_template", "LaunchTemplateId"),
    "nat_gateway": _call("ec2", "delete_nat_gateway", "NatGatewayId"),
    "security_group": _call("ec2", "delete_security_group", "GroupId"),
    "subnet": _call("ec2", "delete_subnet", "SubnetId"),
    "scheduling_policy": _call("batch", "delete_scheduling_policy", "arn"),
}


def submit_job(plane, queue):
    shared = "schedulingPolicyArn" in queue.data
    share = {"shareIdentifier": "a", "schedulingPriorityOverride": 1} if shared else {}
    batch = plane.aws("batch")
    return batch.submit_job(jobName="job", jobQueue=queue.id, jobDefinition="job", **share)["jobId"]


def gives_up_scratch(request):
    if "spec" in request:
        return "scratch" not in request["spec"]["storage"] and request.get("delete_data")
    if request["action"] == "unmount_nas":
        return request["name"] == "scratch" and request["delete_data"]
    # A repair finishes an unmount that was cut short.
    repairs = request["action"] == "repair_cluster" and request["delete_data"]
    return repairs or request["action"] == "delete_cluster"


def outline(spec):
    """The size of each queue, and the names of the storage."""
    return {name: queue["max_nodes"] for name, queue in spec["queues"].items()}, set(
        spec["storage"]
    )


def replayed(edits):
    """The outline that these requests give if each takes effect once, in this order."""
    sizes, storage = {}, set()
    for edit in edits:
        match edit["action"]:
            case "create_cluster" | "apply_cluster":
                sizes, storage = outline(edit["spec"])
            case "add_queue" | "update_queue":
                sizes[edit["name"]] = edit["queue"]["max_nodes"]
            case "remove_queue":
                sizes.pop(edit["name"], None)
            case "mount_nas":
                storage.add(edit["name"])
            case "unmount_nas":
                storage.discard(edit["name"])
    return sizes, storage
