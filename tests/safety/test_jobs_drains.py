"""Requests and jobs that come while a drain is open, and stages that are still to come."""

import pytest

from hpcplane.sandbox.cloud import ApiError
from hpcplane.sandbox.cloud.aws.pcs import instances
from hpcplane.store import views
from tests.control.scene import request
from tests.safety.busy import DATA, Batch, Ehpc, Pcs

on_each = pytest.mark.parametrize("backend", [Batch, Pcs, Ehpc])


def draining(backend, queue=(), **fields):
    site = backend(queue, storage=DATA, **fields)
    job = site.running_job()
    site.succeed("unmount_nas", "c", name="d", running_jobs="drain")
    return site, job


def job_error(site, **fields):
    return site.submit(request("submit_job", "c", job={"command": "true", **fields})).error


@on_each
def test_a_lower_limit_holds_at_once_and_the_drain_goes_on(backend):
    site, job = draining(backend, {"max_nodes": 10})
    site.succeed("update_queue", "c", name="cpu", queue={"max_nodes": 2})
    assert (site.most_nodes(), site.state(job), site.serves_storage()) == (2, "running", True)
    site.finish(job)
    site.assert_settled()
    assert not site.serves_storage()


@pytest.mark.parametrize(
    ("action", "fields"),
    [("delete_cluster", {}), ("remove_queue", {"name": "cpu"}), ("unmount_nas", {"name": "d"})],
)
def test_a_drain_of_an_environment_that_is_over_its_limit_lets_waiting_jobs_start(action, fields):
    site = Batch({"max_nodes": 5}, storage=DATA)
    running = [site.running_job(threads=8) for _ in range(3)]
    site.accepts("refuse", {"max_nodes": 1})
    waiting = site.send_job()
    site.pass_time(300)
    site.succeed(action, "c", running_jobs="drain", **fields)
    site.finish(*running)
    site.finish(waiting)
    cluster = site.cluster("c")
    assert (site.state(waiting), bool(cluster and cluster.reconciling)) == ("succeeded", False)


@on_each
def test_ending_another_queue_s_jobs_ends_none_that_the_drain_protects(backend):
    queue = {"instance_types": [backend.large], "max_nodes": 2}
    site, job = draining(backend, queues={"cpu": queue, "other": queue})
    site.succeed("update_queue", "c", name="other", queue={"max_nodes": 1}, running_jobs="end")
    assert (site.state(job), site.serves_storage()) == ("running", True)


def test_a_queue_that_is_added_takes_jobs():
    site, _ = draining(Ehpc)
    site.succeed("add_queue", "c", name="new", queue={})
    assert job_error(site, queue="new") is None


def test_a_job_that_needs_what_is_held_back_is_refused_and_others_are_not():
    site = Pcs(users={"ann": {}, "cy": {}}, storage={"home": {"mounts": [{"path": "/home"}]}})
    site.running_job(user="ann")
    site.accepts("drain", users={"bob": {}, "cy": {}})
    assert job_error(site, user="bob").reason == "JOBS_RUNNING"
    assert job_error(site, user="cy") is None


def with_pipeline(backend):
    """Its second stage needs /d and a large node, in a queue that has no job yet."""
    queue = {"instance_types": [backend.large], "max_nodes": 2}
    site = backend(
        storage={"d": {"mounts": [{"path": "/d", "queues": ["other"]}]}},
        queues={"cpu": queue, "other": queue},
        job_templates={
            "a": {"command": "true", "queue": "cpu"},
            "b": {"command": "true", "queue": "other", "threads": 4},
        },
        pipelines={"p": {"stages": [{"name": name, "workload": name} for name in "ab"]}},
    )
    key = site.succeed("submit_job", "c", pipeline="p").idempotency_key
    site.pass_time(200)
    return site, key


@pytest.mark.parametrize("backend", [Batch, Pcs])
def test_a_later_stage_keeps_its_mount_and_its_nodes_or_fails_without_running(backend):
    site, key = with_pipeline(backend)
    small = {"instance_types": [backend.small], "max_nodes": 2}
    smaller = {
        "queues": site.spec["queues"] | {"other": small},
        "job_templates": {},
        "pipelines": {},
    }
    assert "Stage b" in site.refuses(**smaller)
    assert "/d" in site.refuses(storage={})
    site.succeed("unmount_nas", "c", name="d", running_jobs="end")
    site.finish(site.jobs()[0])
    assert (len(site.jobs()), site.job(key).state) == (1, "FAILED")


def test_a_draining_delete_says_that_it_waits_for_a_later_stage():
    site, key = with_pipeline(Batch)
    result = site.succeed("delete_cluster", "c", running_jobs="drain").result
    assert "queues.other.job_queue" in result["draining"]
    for stage in range(2):
        site.finish(site.jobs()[stage])
    assert (site.job(key).state, site.cluster("c")) == ("SUCCEEDED", None)


@pytest.mark.parametrize("change", [{"queue": {"max_nodes": 5}}, {"storage": {}}])
def test_only_end_gets_a_change_through_if_no_login_node_answers(change):
    site = Pcs({"max_nodes": 10}, storage=DATA)
    site.running_job()
    site.pass_time(900)
    group = site.region.get("pcs_node_group", site.ids("c")["cluster.login_group"])
    for instance in instances.of_group(site.region, group):
        instance.notes["agent_lost"] = True
    site.refuses(**change)
    site.accepts("end", **change)
    assert (site.most_nodes(), site.serves_storage()) == (
        (5, True) if "queue" in change else (10, False)
    )


def test_a_blocked_removal_neither_holds_up_a_drain_nor_is_tried_with_it():
    queue = {"instance_types": [Batch.large], "max_nodes": 2}
    mounted = {"e": {"mounts": [{"path": "/e", "queues": ["other"]}]}}
    site = Batch(storage=mounted, queues={"cpu": queue, "other": queue})
    job, ids, ec2 = site.running_job(), site.ids("c"), site.aws("ec2")
    group = ec2.create_security_group(GroupName="x", Description="x", VpcId=ids["network.vpc"])
    site.pass_time(120)
    rule = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": ids["storage.e.security_group"]}]}
    ec2.authorize_security_group_ingress(GroupId=group["GroupId"], IpPermissions=[rule])
    assert site.submit(request("unmount_nas", "c", name="e")).error.reason == "DELETE_BLOCKED"

    site.succeed("remove_queue", "c", name="cpu", running_jobs="drain")
    site.finish(job)
    assert len(site.region.all("job_queue")) == 1
    history = views.read_history(site.store, "c")
    assert {each.state for each in history if each.action == "clean_up"} == {"SUCCEEDED"}


def test_a_job_that_ends_just_before_its_drained_cluster_goes_keeps_its_result():
    site = Pcs()
    key = site.succeed("submit_job", "c", job={"command": "true", "queue": "cpu"}).idempotency_key
    site.succeed("delete_cluster", "c", running_jobs="drain")
    site.pass_time(3600, 1800)
    site.run(latest=site.now + 100)
    end, site.cloud.world.time_scale = site.now + 150, 0

    def slow_to_read(call, proceed):
        if call.operation == "GetQueue" and site.invocation[0] == "step" and site.now < end:
            raise ApiError("InternalServerException", "Try later.", 500)
        return proceed()

    site.cloud.interceptors.append(slow_to_read)
    site.send(request("delete_cluster", "c", running_jobs="drain"))
    site.run(latest=end)
    site.cloud.end_job(site.jobs()[-1].id)
    site.pass_time(3600)
    assert (site.job(key).state, site.cluster("c")) == ("SUCCEEDED", None)
