"""A head start saves time, and changes nothing about what is made or when jobs can be sent."""

import base64

from hpcplane.providers.aws.nodes.boot import unpacked
from tests.performance import clusters


def held(plane, kind):
    return [item for item in plane.cloud.inventory() if item.type == kind]


def begin_with_lustre(min_nodes):
    """Returns while the file system is still being made, and all else could have been."""
    plane, spec = clusters.new_plane(), clusters.with_lustre()
    spec["queues"]["cpu"]["min_nodes"] = min_nodes
    sent = plane.send({"action": "apply_cluster", "cluster": "demo", "spec": spec})
    plane.run(latest=plane.now + 300)
    assert held(plane, "job_queue") == []
    return plane, spec, sent.idempotency_key


def test_an_environment_that_would_start_nodes_waits_for_its_storage():
    plane, _, key = begin_with_lustre(min_nodes=1)
    assert held(plane, "compute_environment") == []
    assert plane.wait(key).state == "SUCCEEDED"


def test_what_was_made_early_for_storage_that_then_failed_is_replaced():
    plane, spec, key = begin_with_lustre(min_nodes=0)
    (early,) = held(plane, "compute_environment")

    def fail_it(call, proceed):
        answer = proceed()
        if (call.service, call.operation) == ("fsx", "DescribeFileSystems"):
            for item in answer["FileSystems"]:
                if item["FileSystemId"] == first and item["Lifecycle"] != "DELETING":
                    item["Lifecycle"] = "FAILED"
        return answer

    first = plane.ids("demo")["storage.scratch.file_system"]
    plane.cloud.interceptors.append(fail_it)
    assert plane.wait(key).error.reason == "RESOURCE_FAILED"
    assert held(plane, "job_queue") == []

    plane.apply("demo", spec)
    ids = plane.ids("demo")
    assert ids["storage.scratch.file_system"] != first
    assert [each.id == early.id for each in held(plane, "compute_environment")] == [False]
    (version,) = plane.aws("ec2").describe_launch_template_versions(
        LaunchTemplateId=ids["queues.cpu.launch_template"]
    )["LaunchTemplateVersions"]
    user_data = base64.b64decode(version["LaunchTemplateData"]["UserData"]).decode()
    assert ids["storage.scratch.file_system"] in unpacked(user_data)
    assert plane.plan("demo") == []
