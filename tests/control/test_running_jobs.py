import pytest

from hpcplane.store import views
from tests.control.scene import (
    CPU,
    HOME,
    build,
    existing,
    ids_of,
    job_status,
    refusal,
    spec,
    start_job,
)

SHARES = {"fair_share": {"shares": {"physics": 2, "biology": 1}}}
TAKINGS = {
    "remove_queue": {"name": "cpu"},
    "delete_cluster": {},
    "apply_cluster": {"spec": spec(storage={"home": HOME}, queues={})},
}


@pytest.fixture
def job(lab):
    return start_job(lab)


def assert_at_rest(plane):
    """The sweep has nothing left to ask for."""
    plane.pass_time(3600)
    asked = plane.store.tail("lab").place
    plane.pass_time(3600)
    assert plane.store.tail("lab").place == asked
    assert not (plane.cluster("lab") and plane.cluster("lab").reconciling)


def has_fair_share(plane):
    (queue,) = existing(plane, "job_queue")
    assert queue.data["state"] == "ENABLED"
    return "schedulingPolicyArn" in queue.data


def test_by_default_nothing_takes_a_queue_from_its_jobs(lab, job):
    for action, fields in (TAKINGS | {"update_queue": {"name": "cpu", "queue": SHARES}}).items():
        error = refusal(lab, action, **fields)
        assert (error.reason, error.path) == ("JOBS_RUNNING", "running_jobs")


@pytest.mark.parametrize("action", TAKINGS)
def test_drain_closes_the_queue_and_the_sweep_removes_it_after_the_last_job(lab, job, action):
    before = ids_of(lab)
    result = lab.succeed(action, "lab", running_jobs="drain", **TAKINGS[action]).result
    assert result["draining"] == ["queues.cpu.job_queue"]
    lab.pass_time(86_400, sweep_every=7200)
    assert (job_status(lab, job), ids_of(lab)) == ("RUNNING", before)
    assert existing(lab, "job_queue")[0].data["state"] == "DISABLED"
    assert lab.cluster("lab").reconciling
    assert len(list(views.read_history(lab.store, "lab"))) == 2

    lab.cloud.end_job(job)
    assert_at_rest(lab)
    assert existing(lab, "job_queue") == existing(lab, "compute_environment") == []
    assert (lab.cluster("lab") is None) == (action == "delete_cluster")


@pytest.mark.parametrize("action", ["remove_queue", "delete_cluster"])
@pytest.mark.parametrize("draining", [False, True], ids=["at-once", "while-draining"])
def test_end_ends_the_jobs(lab, job, action, draining):
    if draining:
        lab.succeed(action, "lab", running_jobs="drain", **TAKINGS[action])
    result = lab.succeed(action, "lab", running_jobs="end", **TAKINGS[action]).result
    assert (job_status(lab, job), result["draining"]) == ("FAILED", [])
    assert existing(lab, "job_queue") == existing(lab, "compute_environment") == []


def test_a_cluster_that_drains_for_its_delete_takes_no_other_change(lab, job):
    lab.succeed("delete_cluster", "lab", running_jobs="drain")
    assert lab.cluster("lab").state == "DELETING"
    error = refusal(lab, "add_queue", name="big")
    assert (error.reason, "running_jobs: end" in error.message) == ("CLUSTER_DELETING", True)


def test_a_draining_queue_that_is_added_again_opens_with_its_jobs(lab, job):
    ids = lab.ids("lab")
    lab.succeed("remove_queue", "lab", name="cpu", running_jobs="drain")
    lab.succeed("add_queue", "lab", name="cpu", queue=CPU)
    assert_at_rest(lab)
    assert (lab.ids("lab"), job_status(lab, job), has_fair_share(lab)) == (ids, "RUNNING", False)


def test_fair_share_goes_on_after_the_jobs_with_drain_and_off_at_once_with_end(lab, job):
    lab.succeed("update_queue", "lab", name="cpu", queue=SHARES, running_jobs="drain")
    lab.pass_time(3600)
    assert job_status(lab, job) == "RUNNING"
    lab.cloud.end_job(job)
    assert_at_rest(lab)
    assert has_fair_share(lab)
    assert "cpu" in lab.cluster("lab").outputs["queues"]

    job, off = start_job(lab, share="physics"), {"name": "cpu", "queue": {"fair_share": None}}
    assert refusal(lab, "update_queue", **off).reason == "JOBS_RUNNING"
    lab.succeed("update_queue", "lab", running_jobs="end", **off)
    assert (job_status(lab, job), has_fair_share(lab)) == ("FAILED", False)
    assert existing(lab, "scheduling_policy") == []


@pytest.mark.parametrize("action", ["remove_queue", "delete_cluster"])
def test_removing_a_queue_that_waits_for_its_fair_share_leaves_nothing_to_do(lab, job, action):
    lab.succeed("update_queue", "lab", name="cpu", queue=SHARES, running_jobs="drain")
    lab.succeed(action, "lab", running_jobs="end", **TAKINGS[action])
    assert_at_rest(lab)
    assert existing(lab, "job_queue") == existing(lab, "scheduling_policy") == []


def test_scaling_and_shares_change_in_place(plane):
    build(plane, queues={"cpu": CPU | SHARES})
    job, ids = start_job(plane, share="physics"), ids_of(plane)
    change = {"max_nodes": 8, "fair_share": {"shares": {"physics": 4}}}
    plane.succeed("update_queue", "lab", name="cpu", queue=change)
    assert (ids_of(plane), job_status(plane, job)) == (ids, "RUNNING")
    assert existing(plane, "compute_environment")[0].data["computeResources"]["maxvCpus"] == 16


def test_a_job_that_runs_for_a_week_survives_new_types_mounts_and_labels(lab, job):
    first = lab.ids("lab")
    storage, queues = {"apps": {"mounts": [{"path": "/apps"}]}}, {"cpu": {"instance_types": ["m5"]}}
    changes = [
        # Not even `end` ends jobs on what is merely replaced.
        ("update_queue", {"name": "cpu", "queue": {"instance_types": ["m5"]}}),
        ("mount_nas", {"name": "apps", "storage": storage["apps"]}),
        ("unmount_nas", {"name": "home"}),
        ("apply_cluster", {"spec": spec(storage=storage, queues=queues, labels={"team": "b"})}),
        ("repair_cluster", {}),
    ]
    for action, fields in changes:
        lab.succeed(action, "lab", running_jobs="end", **fields)
        lab.pass_time(1.4 * 86_400, sweep_every=4 * 3600)
    assert job_status(lab, job) == "RUNNING"
    assert set(first.values()) <= set(ids_of(lab))  # With the mount target that it still uses.
    assert len(existing(lab, "compute_environment")) == 2
    assert lab.drift("lab").findings == []

    lab.cloud.end_job(job)
    assert_at_rest(lab)
    assert set(ids_of(lab)) == {*lab.ids("lab").values(), first["storage.home.file_system"]}
