"""What Batch is known to refuse is avoided, or refused before any write."""

import pytest

from hpcplane.sandbox.cloud.aws.ec2 import reservations
from tests.providers.aws.batch.hand_made import HandMade
from tests.providers.aws.batch.test_nodes import MPI, image, own_network, resources, template

NODE = {"instance_types": ["c5.4xlarge"]}


def region(plane):
    return plane.cloud.world.region("123456789012", "us-east-1")


def refusal(plane, action, **fields):
    """The error of a request that must write nothing."""
    plane.cloud.calls.clear()
    error = plane.submit({"action": action, "cluster": "lab", **fields}).error
    assert [call.operation for call in plane.cloud.calls if call.writes] == []
    return error


def imported(plane, **settings):
    """A cluster with a queue `q`, made when Batch still took Amazon Linux 2."""
    made = HandMade(plane.cloud, lambda: plane.pass_time(120))
    region(plane).notes["batch_takes_retired_images"] = True
    made.queue("q", made.environment("e", **settings))
    del region(plane).notes["batch_takes_retired_images"]
    plane.succeed("import_cluster", "lab", source={"provider": "aws", "ids": ["q"]})


def finish(plane, **job):
    """Submit a job, and give its status once it has ended."""
    plane.cloud.world.job_seconds = 5
    key = plane.succeed("submit_job", "lab", job=job).idempotency_key
    plane.pass_time(900)
    return plane.job(key)


@pytest.mark.parametrize("name", ["t3.large", "t4g", "p3dn.24xlarge", "g5g"])
def test_a_type_that_batch_or_its_images_cannot_run_is_refused(plane, name):
    error = refusal(plane, "create_cluster", spec={"queues": {"q": {"instance_types": [name]}}})
    assert error.path == "spec.queues.q.instance_types.0"
    assert error.message.startswith("Batch")


def test_a_type_without_a_default_image_runs_on_the_users_own_and_keeps_it(plane):
    queue = {"instance_types": ["p3dn.24xlarge"], "image": image(plane.aws("ec2"))}
    plane.now += 60
    plane.apply("lab", {"queues": {"q": queue}})
    error = refusal(plane, "update_queue", name="q", queue={"image": None})
    assert error.path == "spec.queues.q.instance_types.0"


@pytest.mark.parametrize("name", ["*", "a" * 255 + "*"], ids=["no-prefix", "too-long"])
def test_a_share_that_batch_would_refuse_is_refused(plane, name):
    queue = NODE | {"fair_share": {"shares": {name: 1}}}
    error = refusal(plane, "create_cluster", spec={"queues": {"q": queue}})
    assert error.path == f"spec.queues.q.fair_share.shares.{name}"


def test_a_capacity_block_runs_a_job_on_every_node_that_the_limit_allows(plane):
    place = {"AvailabilityZone": "us-east-1c", "InstanceType": "p5.48xlarge", "InstanceCount": 2}
    block = reservations.add(region(plane), place, block=True).id
    plane.now += 60
    capacity = {"type": "capacity_block", "reservation": block}
    queue = {"instance_types": ["p5.48xlarge"], "interconnect": "rdma", "capacity": capacity}
    plane.apply("lab", {"queues": {"q": queue}})
    assert template(plane)["InstanceMarketOptions"] == {"MarketType": "capacity-block"}
    assert resources(plane)["subnets"] == [plane.ids("lab")["network.subnets.us-east-1c"]]
    assert finish(plane, command="true", nodes=2, threads=192, gpus=8).state == "SUCCEEDED"
    plane.succeed("update_queue", "lab", name="q", queue={"max_nodes": 3})
    assert plane.drift("lab").findings == []


def test_an_imported_queue_that_moves_to_a_capacity_block_takes_the_blocks_strategy(plane):
    imported(plane, allocationStrategy="BEST_FIT_PROGRESSIVE")
    place = {"AvailabilityZone": "us-east-1a", "InstanceType": "p5.48xlarge", "InstanceCount": 2}
    block = reservations.add(region(plane), place, block=True).id
    plane.now += 60
    capacity = {"type": "capacity_block", "reservation": block}
    queue = {"instance_types": ["p5.48xlarge"], "max_vcpus": 384, "capacity": capacity}
    plane.succeed("update_queue", "lab", name="q", queue=queue)
    assert template(plane)["InstanceMarketOptions"] == {"MarketType": "capacity-block"}
    assert resources(plane)["allocationStrategy"] == "BEST_FIT"


@pytest.mark.parametrize("more", [{}, {"nodes": 2}, {"array": "1-2"}], ids=str)
@pytest.mark.parametrize("field", ["command", "environment"])
def test_the_longest_job_that_is_accepted_starts(plane, field, more):
    queue = "q" * 63
    plane.apply("lab", {"queues": {queue: NODE}})

    def job(size):
        long = {"command": "x" * size, "environment": {"A": "x" * size}}[field]
        return {"command": "true", field: long, **more}

    def error(size):
        request = {"action": "submit_job", "cluster": "lab", "job": job(size), "dry_run": True}
        return plane.submit(request).error

    longest = next(size for size in range(8200, 0, -200) if not error(size))
    assert finish(plane, **job(longest)).state == "SUCCEEDED"
    assert longest > 5500
    assert error(longest + 200).path == f"job.{field}"


def test_a_stored_template_that_is_too_long_blocks_only_its_own_use(plane, monkeypatch):
    long = {"command": "x" * 10_000}
    with monkeypatch.context() as earlier:
        earlier.setattr("hpcplane.providers.aws.batch.jobs.runner.check_size", lambda *_: ())
        plane.apply("lab", {"queues": {"q": NODE}, "job_templates": {"old": long}})
    plane.succeed("update_queue", "lab", name="q", queue={"max_nodes": 3})
    assert refusal(plane, "submit_job", template="old").path == "spec.job_templates.old.command"
    error = refusal(plane, "put_job_template", name="new", job=long)
    assert [each.path for each in error.all()] == ["spec.job_templates.new.command"]


@pytest.mark.parametrize("way", ["ingress", "egress"])
def test_rdma_needs_a_default_group_in_which_containers_reach_each_other(plane, way):
    ec2, existing = plane.aws("ec2"), own_network(plane)
    filters = [{"Name": "vpc-id", "Values": [existing["vpc_id"]]}]
    groups = ec2.describe_security_groups(Filters=filters)["SecurityGroups"]
    (default,) = (group for group in groups if group["GroupName"] == "default")
    spec = {"network": {"existing": existing, "check_endpoints": False}}
    plane.apply("lab", spec | {"queues": {"old": MPI}})
    rules = default["IpPermissionsEgress" if way == "egress" else "IpPermissions"]
    getattr(ec2, f"revoke_security_group_{way}")(GroupId=default["GroupId"], IpPermissions=rules)
    plane.now += 60

    error = refusal(plane, "add_queue", name="new", queue=MPI)
    assert error.path.endswith(".interconnect")
    assert default["GroupId"] in error.message
    plane.succeed("add_queue", "lab", name="plain", queue=NODE)


RETIRED = {"ec2Configuration": [{"imageType": "ECS_AL2"}]}


@pytest.mark.parametrize("cause", ["change", "repair"])
def test_an_imported_environment_on_a_retired_image_is_replaced_by_a_current_one(plane, cause):
    imported(plane, **RETIRED)
    plane.succeed("update_queue", "lab", name="q", queue={"max_vcpus": 60})
    assert resources(plane)["ec2Configuration"][0]["imageType"] == "ECS_AL2"
    labelled = plane.cluster("lab").spec | {"labels": {"grant": "g"}}
    plan = plane.apply("lab", labelled, dry_run=True)
    assert any("Amazon Linux 2023" in warning for warning in plan.result["warnings"])
    if cause == "change":
        plane.apply("lab", labelled)
    else:
        region(plane).all("compute_environment")[0].data["status"] = "INVALID"
        plane.succeed("repair_cluster", "lab")
    assert resources(plane)["ec2Configuration"][0]["imageType"] == "ECS_AL2023"
    assert plane.drift("lab").findings == []


OVERRIDE = {"launchTemplateName": "theirs", "targetInstanceTypes": ["m5"]}
UNFIT = {
    "bundle-in-order": (
        {"allocationStrategy": "BEST_FIT_PROGRESSIVE_ORDERED"},
        {"instance_types": ["optimal"]},
    ),
    "override-without-its-type": (
        {"launchTemplate": {"launchTemplateName": "theirs", "overrides": [OVERRIDE]}},
        {"instance_types": ["c5"]},
    ),
    "no-current-image": (
        {"instanceTypes": ["p3dn.24xlarge"], "ec2Configuration": [{"imageType": "ECS_AL2_NVIDIA"}]},
        {"root_disk": {"size_gib": 100}},
    ),
}


@pytest.mark.parametrize("case", UNFIT)
def test_an_imported_environment_that_could_not_be_made_again_only_changes_in_place(plane, case):
    settings, change = UNFIT[case]
    imported(plane, **settings)
    error = refusal(plane, "update_queue", name="q", queue=change)
    assert error.path == "spec.queues.q.instance_types"
    plane.succeed("update_queue", "lab", name="q", queue={"max_vcpus": 192})


def test_a_limit_is_raised_although_batch_has_already_passed_the_new_one(plane):
    plane.apply("lab", {"queues": {"q": NODE | {"max_vcpus": 20}}})
    for _ in range(2):
        plane.succeed("submit_job", "lab", job={"command": "true", "threads": 16})
    plane.pass_time(300)
    assert resources(plane)["desiredvCpus"] == 32
    plane.succeed("update_queue", "lab", name="q", queue={"max_vcpus": 24})
    assert plane.drift("lab").findings == []
    assert [each.data["state"] for each in region(plane).all("compute_environment")] == ["ENABLED"]
    plane.cloud.end_job(region(plane).all("job")[0].id)
    plane.pass_time(3600)
    assert resources(plane)["maxvCpus"] == 24
