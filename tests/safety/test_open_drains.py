"""A second request, a cancel or a clean-up that meets a change which jobs are holding back."""

import json
from dataclasses import replace

import pytest

from hpcplane.control.operations.steps import step
from hpcplane.engine.faults import DeniedError
from hpcplane.sandbox.cloud.alibaba.ehpc import base as ehpc
from hpcplane.store import views
from hpcplane.store.table import Write
from tests.control.scene import raising, refusal, request
from tests.providers.google import by_hand
from tests.safety.busy import DATA, Batch, Ehpc, Pcs
from tests.safety.clouds import at, cancelled, dry_run, file_system, in_cloud, listed
from tests.safety.test_google_limits import run_on, size
from tests.safety.test_jobs_drains import draining, job_error, with_pipeline

QUEUE = {"instance_types": [Batch.large], "max_nodes": 2}


def clean_ups(site, name="c"):
    return [
        each.state for each in views.read_history(site.store, name) if each.action == "clean_up"
    ]


def for_other(path):
    return {"mounts": [{"path": path, "queues": ["other"]}]}


def test_scratch_under_a_name_given_up_during_a_drain_does_not_take_its_data():
    site = Batch(storage=DATA, queues={"cpu": QUEUE, "other": QUEUE})
    data = file_system(site, "d", "c")
    site.running_job(queue="other")
    site.succeed("remove_queue", "c", name="other", running_jobs="drain")
    del site.spec["queues"]["other"]
    site.accepts("drain", storage={"keep": at("/d", existing_id=data)})
    site.accepts("drain", storage={"d": at("/scratch", retain=False)})
    assert file_system(site, "d", "c") != data
    site.succeed("delete_cluster", "c", running_jobs="end")
    assert data in in_cloud(site) & listed(site)


def test_a_new_queue_takes_no_job_without_a_mount_that_is_held_back():
    site = Ehpc(storage=DATA)
    job = site.running_job()
    site.accepts("drain", storage={"e": at("/e")})
    site.succeed("add_queue", "c", name="new", queue={})
    assert job_error(site, queue="new").reason == "JOBS_RUNNING"
    site.finish(job)
    assert (job_error(site, queue="new"), "/e" in site.nodes_config()) == (None, True)


def test_a_clean_up_makes_no_part_of_a_cancelled_mount_and_no_job_runs_without_it():
    site, job = draining(Ehpc)
    cancelled(site, "mount_nas", "c", name="e", storage=at("/e"))
    calls = len(site.cloud.calls)
    site.finish(job)
    assert [call.operation for call in site.cloud.calls[calls:] if call.writes] == []
    assert (clean_ups(site), site.cluster("c").reconciling) == (["SUCCEEDED"], False)
    assert "/e" in job_error(site).message
    site.succeed("repair_cluster", "c")
    assert ({"/d", "/e"} & site.nodes_config().keys(), job_error(site)) == ({"/e"}, None)


def test_a_clean_up_does_not_finish_a_cancelled_unmount():
    site = Ehpc(storage=DATA | {"e": at("/e")})
    job = site.running_job()
    site.succeed("unmount_nas", "c", name="d", running_jobs="drain")
    cancelled(site, "unmount_nas", "c", name="e", running_jobs="drain")
    site.finish(job)
    assert "/e" in site.nodes_config()


def test_on_google_a_limit_falls_although_a_mount_was_cancelled(plane):
    queues = {"cpu": {"min_nodes": 2, "max_nodes": 10}}
    plane.apply("lab", by_hand.PLACE | {"queues": queues, "storage": {"home": at("/home")}})
    run_on(plane, 3, 7)
    plane.succeed("update_queue", "lab", name="cpu", queue={"max_nodes": 5})
    cancelled(plane, "mount_nas", name="e", storage=at("/e"))
    run_on(plane)
    plane.pass_time(1800, 600)
    assert (size(plane), clean_ups(plane, "lab")) == ((2, 5), ["SUCCEEDED"])


@pytest.mark.parametrize("action", ["add_queue", "update_queue"])
def test_on_google_a_queue_waits_for_storage_that_a_drain_keeps_from_its_cluster(plane, action):
    queues = {"cpu": {"min_nodes": 2, "max_nodes": 10}}
    queues |= {"idle": {}} if action == "update_queue" else {}
    storage = {"home": at("/home"), "d": at("/d")}
    plane.apply("lab", by_hand.PLACE | {"queues": queues, "storage": storage})
    run_on(plane, 3)
    plane.succeed("unmount_nas", "lab", name="d", running_jobs="drain")
    plane.succeed("mount_nas", "lab", name="e", storage=at("/e"), running_jobs="drain")
    plane.succeed(action, "lab", name="idle", queue={"max_nodes": 3}, running_jobs="drain")
    run_on(plane)
    plane.pass_time(3600, 600)
    assert (plane.cluster("lab").state, plane.plan("lab")) == ("READY", [])


def test_a_stage_that_waits_for_a_mount_fails_when_a_delete_comes():
    site, first = with_pipeline(Batch)
    site.succeed("cancel_job", "c", target=first)
    site.running_job(queue="other")
    site.accepts("drain", storage={"e": for_other("/e")})
    key = site.succeed("submit_job", "c", pipeline="p").idempotency_key
    site.pass_time(200)
    site.finish(site.jobs()[-1])
    sent = len(site.jobs())
    site.succeed("delete_cluster", "c", running_jobs="drain")
    site.pass_time(900)
    assert (len(site.jobs()), site.job(key).state) == (sent, "FAILED")


def test_a_later_stage_keeps_the_source_of_its_mount_and_the_plan_says_what_ends_it():
    site, _ = with_pipeline(Batch)
    assert "Stage b" in site.refuses(storage={"e": for_other("/d")})
    changes = dry_run(site, "unmount_nas", "c", name="d", running_jobs="end")["changes"]
    assert any("ends_jobs" in change["effects"] for change in changes)


def test_a_stage_of_the_first_release_keeps_its_mount():
    site, key = with_pipeline(Batch)
    (row,) = site.table.query("CLUSTER#c", "JOB#")
    body = json.loads(row.body)
    for stage in body["stages"]:
        del stage["mounts"]
    site.table.commit([Write(row.key, row.revision, replace(row, body=json.dumps(body)))])
    assert "Stage b" in site.refuses(storage={})
    site.pass_time(400)
    site.succeed("unmount_nas", "c", name="d", running_jobs="end")
    site.finish(site.jobs()[0])
    assert (len(site.jobs()), site.job(key).state) == (1, "FAILED")


def lustre(size_gib):
    return {"d": at("/d", type="lustre", size_gib=size_gib, retain=False)}


@pytest.mark.parametrize("protected", [False, True])
def test_storage_is_replaced_after_a_drain_for_a_queue_added_meanwhile_too(protected):
    site = Batch(storage=lustre(2400))
    job, old = site.running_job(), file_system(site, "d", "c")
    spec = site.spec | {"storage": lustre(1200)}
    site.succeed("apply_cluster", "c", spec=spec, running_jobs="drain", delete_data=True)
    site.succeed("add_queue", "c", name="new", queue=QUEUE)
    assert job_error(site, queue="new").reason == "JOBS_RUNNING"
    site.apply("c", site.cluster("c").spec | {"deletion_protection": protected})
    site.finish(job)
    site.assert_settled()
    assert file_system(site, "d", "c") != old
    assert (old in in_cloud(site), old in listed(site)) == (protected, protected)


@pytest.mark.parametrize("undone", [False, True])
def test_leave_for_one_replacement_does_not_serve_another_that_was_cancelled(undone):
    site = Batch(storage=lustre(2400))
    job, old = site.running_job(), file_system(site, "d", "c")
    fields = {"running_jobs": "drain", "delete_data": True}
    site.succeed("apply_cluster", "c", spec=site.spec | {"storage": lustre(1200)}, **fields)
    if undone:
        cancelled(site, "apply_cluster", "c", spec=site.spec, running_jobs="drain")

    def judge():
        return site.store.records("c", site.cluster("c").uid)["storage.d.file_system"].judged_by

    earlier, spec = judge(), site.spec | {"storage": {"d": at("/d", retain=False)}}
    cancelled(site, "apply_cluster", "c", when=lambda: judge() != earlier, spec=spec, **fields)
    site.finish(job)
    repair = site.submit(request("repair_cluster", "c"))
    assert old in in_cloud(site)
    assert repair.error.reason == "WOULD_DELETE_DATA"


def test_leave_for_a_replacement_does_not_serve_an_unmount_that_was_cancelled():
    site = Batch(storage=lustre(2400))
    job, old = site.running_job(), file_system(site, "d", "c")
    fields = {"running_jobs": "drain", "delete_data": True}
    site.succeed("apply_cluster", "c", spec=site.spec | {"storage": lustre(1200)}, **fields)
    cancelled(site, "unmount_nas", "c", name="d", **fields)
    site.finish(job)
    assert site.submit(request("repair_cluster", "c")).error.reason == "WOULD_DELETE_DATA"
    assert old in in_cloud(site)


def test_a_failure_says_which_drain_it_has_stopped_and_so_does_the_clean_up():
    site = Batch(storage={"d": at("/d", retain=False)})
    job, spec = site.running_job(), site.spec | {"storage": lustre(1200)}
    site.succeed("apply_cluster", "c", spec=spec, running_jobs="drain", delete_data=True)
    site.interceptors.append(raising(DeniedError("No."), "DescribeSecurityGroups"))
    failed = site.submit(request("add_queue", "c", name="new", queue=QUEUE))
    site.interceptors.pop()
    site.finish(job)
    (last, *_) = views.read_history(site.store, "c")
    assert (failed.state, last.action) == ("FAILED", "clean_up")
    for operation in (failed, last):
        assert "storage.d was waiting for jobs" in " ".join(operation.result["warnings"])


def test_a_replacement_outlasts_the_cancel_of_a_second_request_for_it():
    site = Batch(storage=lustre(2400))
    job, old = site.running_job(), file_system(site, "d", "c")
    fields = {"spec": site.spec | {"storage": lustre(1200)}, "delete_data": True}
    first = site.succeed("apply_cluster", "c", running_jobs="drain", **fields)

    def held_back_again():
        record = site.store.records("c", first.cluster_uid)["storage.d.file_system"]
        return record.judged_by != first.idempotency_key

    cancelled(site, "apply_cluster", "c", when=held_back_again, running_jobs="drain", **fields)
    site.finish(job)
    assert set(clean_ups(site)) == {"SUCCEEDED"}
    assert file_system(site, "d", "c") != old


def test_a_queue_can_be_added_while_storage_waits_to_become_another_type():
    site = Batch(storage={"d": at("/d", retain=False)})
    job, old = site.running_job(), file_system(site, "d", "c")
    spec = site.spec | {"storage": lustre(1200)}
    site.succeed("apply_cluster", "c", spec=spec, running_jobs="drain", delete_data=True)
    site.succeed("add_queue", "c", name="new", queue=QUEUE)
    assert old in in_cloud(site)
    site.finish(job)
    site.assert_settled()
    assert old not in in_cloud(site)


def test_a_cancel_says_which_drain_it_has_stopped():
    site, job = draining(Batch)
    key = cancelled(
        site, "update_queue", "c", name="cpu", queue={"max_nodes": 3}, running_jobs="drain"
    )
    assert "change to queues.cpu was waiting" in site.operation(key).result["warnings"][0]
    site.apply("c", site.cluster("c").spec, running_jobs="drain")
    site.finish(job)
    site.assert_settled()


@pytest.mark.parametrize("backend", [Batch, Pcs, Ehpc])
def test_a_cancel_says_which_removal_it_has_stopped(backend):
    site, job = draining(backend)
    key = cancelled(site, "remove_queue", "c", name="cpu", running_jobs="drain")
    assert "queues.cpu still has parts" in " ".join(site.operation(key).result["warnings"])
    site.apply("c", site.spec | {"storage": {}}, running_jobs="drain")
    site.finish(job)
    site.assert_settled()
    assert not site.serves_storage()


@pytest.mark.parametrize("backend", [Batch, Pcs])
@pytest.mark.parametrize("held_back", [False, True])
def test_a_replacement_outlasts_a_new_queue_that_was_cancelled(backend, held_back):
    site = backend(storage=lustre(2400))
    job, old = site.running_job(), file_system(site, "d", "c")
    spec = site.spec | {"storage": lustre(1200)}
    site.succeed("apply_cluster", "c", spec=spec, running_jobs="drain", delete_data=True)
    key = site.send(request("add_queue", "c", name="new", queue=QUEUE)).idempotency_key
    site.run(until=lambda: site.operation(key).state == "RUNNING")
    if held_back:
        site.invoke("step", step, {"key": key, "stage": "queues", "group": 0, "step": {}})
    site.succeed("cancel_operation", "c", target=key)
    site.finish(job)
    site.pass_time(3600)
    assert file_system(site, "d", "c") != old
    assert (site.cluster("c").state, job_error(site, queue="cpu")) == ("READY", None)
    assert not any(
        address.startswith("queues.new.") and id_ for address, id_ in site.ids("c").items()
    )
    site.succeed("repair_cluster", "c")
    site.assert_settled()


@pytest.mark.parametrize("backend", [Batch, Pcs, Ehpc])
@pytest.mark.parametrize(
    "other", [{"action": "update_defaults"}, {"action": "add_queue", "name": "new", "queue": {}}]
)
def test_end_in_a_request_for_something_else_ends_no_job_of_a_drain(backend, other):
    site = backend()
    job = site.running_job()
    site.succeed("remove_queue", "c", name="cpu", running_jobs="drain")
    assert site.submit(other | {"cluster": "c", "running_jobs": "end"}).state == "SUCCEEDED"
    site.pass_time(900)
    assert site.state(job) == "running"


def over_its_limit():
    """Its environment is disabled until it has shrunk, and a job waits for that."""
    site = Batch({"max_nodes": 5})
    running = [site.send_job(threads=8) for _ in range(2)]
    site.pass_time(120)
    site.accepts("refuse", {"max_nodes": 1})
    waiting = site.send_job(threads=4)
    site.pass_time(120)
    assert site.state(waiting) == "waiting"
    return site, running, waiting


def test_clean_ups_that_the_cloud_keeps_refusing_back_off():
    site, running, waiting = over_its_limit()
    site.interceptors.append(raising(DeniedError("No."), "UpdateComputeEnvironment"))
    site.finish(*running)
    site.pass_time(4 * 3600)
    assert 4 <= clean_ups(site).count("FAILED") <= 9
    site.interceptors.pop()
    site.pass_time(3600 + 900)
    assert site.state(waiting) == "running"


SMALLER = {"name": "cpu", "queue": {"instance_types": [Batch.small]}, "running_jobs": "drain"}


@pytest.mark.parametrize("second", ["drain", "cancelled change", "cancelled removal"])
def test_a_limit_falls_and_the_queue_reopens_whatever_comes_second(second):
    site, running, waiting = over_its_limit()
    if second == "drain":
        site.succeed("update_queue", "c", **SMALLER)
    elif second == "cancelled change":
        cancelled(site, "update_queue", "c", **SMALLER)
    else:
        cancelled(site, "remove_queue", "c", name="cpu", running_jobs="drain")
    site.finish(*running)
    types = [site.small if second == "drain" else site.large]
    assert (site.state(waiting), site.types()) == ("running", types)
    assert site.cluster("c").reconciling == (second == "drain")
    assert site.drift("c").status == ("in_sync" if second == "drain" else "drifted")


@pytest.mark.parametrize(
    ("backend", "types"), [(Batch, ["c5.24xlarge"]), (Pcs, [Pcs.large, "m5.2xlarge"])]
)
def test_nodes_that_are_held_back_do_not_take_the_limits_of_other_types(backend, types):
    site, _ = draining(backend, {"max_nodes": 4})
    site.accepts("drain", {"instance_types": types}, storage={})
    assert (site.types(), site.most_nodes()) == ([site.large], 4)


def test_a_limit_that_is_raised_during_a_drain_admits_larger_jobs():
    site, _ = draining(Pcs)
    site.succeed("update_queue", "c", name="cpu", queue={"max_nodes": 8})
    assert job_error(site, nodes=4) is None


@pytest.mark.parametrize("path", ["/d", "/e"])
def test_a_drain_hides_no_drift(path):
    site = Ehpc(storage=DATA | {"e": at("/e")})
    site.running_job()
    site.succeed("unmount_nas", "c", name="d", running_jobs="drain")
    assert site.drift("c").status == "in_sync"
    del site.region.all(ehpc.CLUSTER)[0].notes["mounts"][path]
    assert [each.field for each in site.drift("c").findings] == [f"mounts.{path}"]


def test_a_blocked_delete_stays_failed_through_a_clean_up():
    site = Batch(storage={"e": for_other("/e")}, queues={"cpu": QUEUE, "other": QUEUE})
    job, ids, ec2 = site.running_job(), site.ids("c"), site.aws("ec2")
    group = ec2.create_security_group(GroupName="x", Description="x", VpcId=ids["network.vpc"])
    site.pass_time(120)
    rule = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": ids["storage.e.security_group"]}]}
    ec2.authorize_security_group_ingress(GroupId=group["GroupId"], IpPermissions=[rule])
    assert site.submit(request("delete_cluster", "c", running_jobs="drain")).state == "FAILED"
    site.finish(job)
    assert (clean_ups(site), site.cluster("c").state) == (["SUCCEEDED"], "FAILED")


@pytest.mark.parametrize("action", ["add_queue", "update_queue"])
def test_on_google_no_queue_waits_in_silence_for_a_drain_that_a_cancel_stopped(plane, action):
    queues = {"cpu": {"min_nodes": 2, "max_nodes": 10}, "idle": {}}
    spec = by_hand.PLACE | {"queues": queues, "storage": {"home": at("/home"), "d": at("/d")}}
    plane.apply("lab", spec)
    run_on(plane, 3)
    plane.succeed("unmount_nas", "lab", name="d", running_jobs="drain")
    cancelled(plane, "mount_nas", name="e", storage=at("/e"), running_jobs="drain")
    change = {"queue": {"max_nodes": 3}, "running_jobs": "drain"}
    if action == "update_queue":
        warnings = plane.succeed(action, "lab", name="idle", **change).result["warnings"]
        assert any("queues.idle" in each for each in warnings)
        return
    assert "Apply the spec" in refusal(plane, action, name="new", **change).message
    spec |= {"queues": queues | {"new": {}}, "storage": {"home": at("/home"), "e": at("/e")}}
    plane.succeed("apply_cluster", "lab", spec=spec, running_jobs="drain")
    run_on(plane)
    plane.pass_time(3600, 600)
    assert (plane.cluster("lab").state, plane.plan("lab")) == ("READY", [])
