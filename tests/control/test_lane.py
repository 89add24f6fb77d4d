"""Order, stopped executions, cancellation and deadlines."""

from itertools import pairwise

import pytest

from hpcplane.control import polling
from hpcplane.control.operations.begin import MOST_QUEUE_GROUPS, begin
from hpcplane.control.operations.finish import finish
from hpcplane.control.operations.steps import step
from hpcplane.providers.aws.pcs.slurm.partitions import FRESH_SECONDS
from hpcplane.sandbox.cloud.calls import ApiError
from hpcplane.store import views
from tests.control.scene import (
    CPU,
    HOME,
    begun,
    details,
    existing,
    failure,
    ids_of,
    raising,
    request,
    run_until_called,
    spec,
    start_job,
)
from tests.support.workflows import InjectedError

THROTTLED = ApiError("RequestLimitExceeded", "Slow down.", 503)


def cancel(plane, key, cluster="lab"):
    return plane.submit(request("cancel_operation", cluster, target=key))


def test_a_clusters_requests_run_one_at_a_time_in_order_and_clusters_side_by_side(plane):
    sent = [
        request("create_cluster", spec=spec()),
        request("add_queue", name="big", queue=CPU),
        request("remove_queue", name="absent"),
        request("update_queue", name="big", queue={"max_nodes": 9}),
        request("create_cluster", "other", spec=spec()),
    ]
    keys = [plane.send(one).idempotency_key for one in sent]
    plane.run()
    *lane, other = map(plane.operation, keys)
    assert [(o.state, o.generation) for o in lane] == [
        ("SUCCEEDED", 1),
        ("SUCCEEDED", 2),
        ("FAILED", None),
        ("SUCCEEDED", 3),
    ]
    assert all(one.end_time <= next_one.end_time for one, next_one in pairwise(lane))
    assert other.end_time < lane[1].end_time
    assert list(views.read_history(plane.store, "lab")) == lane[::-1]


def test_a_name_can_be_created_again_with_a_new_uid(lab):
    uid = lab.cluster("lab").uid
    lab.send(request("delete_cluster"))
    again = lab.succeed("create_cluster", "lab", spec=spec())
    assert (again.generation, again.cluster_uid == uid) == (1, False)


def test_begin_and_finish_may_run_twice(lab):
    key = begun(lab, "add_queue", name="big")
    lab.invoke("begin", begin, {"key": key, "step": {}})
    ended = lab.wait(key)
    lab.invoke("finish", finish, {"key": key, "cluster": "lab", "crash": {"Error": "Late"}})
    assert (lab.operation(key), ended.state) == (ended, "SUCCEEDED")
    assert (lab.cluster("lab").generation, lab.store.head("lab").place) == (2, 2)


def test_a_stopped_execution_fails_its_operation_and_the_next_resumes(plane):
    first = plane.send(request("create_cluster", spec=spec())).idempotency_key
    second = plane.send(request("create_cluster", spec=spec())).idempotency_key
    run_until_called(plane, "CreateSubnet")
    vpcs = ids_of(plane, "vpc")
    plane.stop_executions()
    plane.sweep()
    assert plane.operation(first).error.reason == "INTERRUPTED"
    assert plane.cluster("lab").state == "FAILED"
    assert plane.wait(second).state == "SUCCEEDED"
    assert (plane.cluster("lab").state, ids_of(plane, "vpc")) == ("READY", vpcs)


@pytest.mark.parametrize(
    ("removal", "call"),
    [
        (request("remove_queue", name="cpu"), "DeleteJobQueue"),
        (request("unmount_nas", name="home"), "DeleteMountTarget"),
    ],
    ids=["remove_queue", "unmount_nas"],
)
def test_a_stopped_removal_is_resumed_by_the_same_request_under_a_new_key(lab, removal, call):
    lab.send(removal)
    run_until_called(lab, call)
    lab.stop_executions()
    assert lab.submit(removal).state == "SUCCEEDED"
    assert {resource.state for resource in lab.cluster("lab").resources} == {"READY"}
    assert lab.submit(removal).error.reason == "NOT_FOUND"


def test_a_stopped_plan_ends_too(plane):
    key = plane.send(request("apply_cluster", spec=spec(), dry_run=True)).idempotency_key
    plane.stop_executions()
    assert plane.wait(key).error.reason == "INTERRUPTED"


def test_a_stopped_delete_is_finished_by_the_sweep(lab):
    lab.send(request("delete_cluster"))
    run_until_called(lab, "DeleteJobQueue")
    lab.stop_executions()
    lab.pass_time(3600)
    assert lab.cluster("lab") is None
    assert [item.type for item in existing(lab)] == ["file_system"]


def test_a_step_that_keeps_crashing_ends_in_a_recorded_failure(plane):
    plane.interceptors.append(raising(InjectedError(), "DescribeVpcAttribute"))
    assert failure(plane, "create_cluster", spec=spec()).reason == "INTERNAL"
    plane.interceptors.clear()
    plane.succeed("delete_cluster", "lab")
    assert existing(plane) == []


def test_a_cancelled_queued_operation_never_runs(lab):
    keys = [lab.send(request("add_queue", name=name)).idempotency_key for name in "abc"]
    assert cancel(lab, keys[1]).result == {"target": keys[1]}
    lab.run()
    assert [lab.operation(key).state for key in keys] == ["SUCCEEDED", "CANCELLED", "SUCCEEDED"]
    assert set(lab.cluster("lab").spec["queues"]) == {"cpu", "a", "c"}


def test_a_cancelled_running_operation_writes_no_more_and_a_delete_gets_through(plane):
    key = plane.send(request("create_cluster", spec=spec(storage={"home": HOME}))).idempotency_key
    run_until_called(plane, "CreateSubnet")
    assert cancel(plane, key).state == "SUCCEEDED"
    made = len(plane.cloud.calls)
    late = plane.invoke("step", step, {"key": key, "stage": "storage", "step": {}})
    plane.pass_time(3600)
    assert late["error"]["reason"] == plane.operation(key).state == "CANCELLED"
    assert [call for call in plane.cloud.calls[made:] if call.writes] == []
    plane.succeed("delete_cluster", "lab")
    assert existing(plane) == []


def test_a_cancelled_delete_stays_cancelled_and_apply_keeps_the_cluster(lab):
    ids = lab.ids("lab")
    cancel(lab, begun(lab, "delete_cluster"))
    lab.pass_time(3600)
    assert failure(lab, "add_queue", name="a").reason == "CLUSTER_DELETING"
    lab.apply("lab", spec(storage={"home": HOME}))
    assert (lab.cluster("lab").state, lab.ids("lab")) == ("READY", ids)


def test_cancelling_one_change_does_not_strand_what_another_left_to_drain(lab):
    job = start_job(lab)
    lab.succeed("remove_queue", "lab", name="cpu", running_jobs="drain")
    cancel(lab, begun(lab, "add_queue", name="a"))
    lab.cloud.end_job(job)
    lab.pass_time(3600)
    assert existing(lab, "compute_environment") == []


def test_cancelling_what_has_ended_or_is_not_there_says_so(lab):
    (create,) = views.read_history(lab.store, "lab")
    assert cancel(lab, create.idempotency_key).error.reason == "ALREADY_ENDED"
    assert cancel(lab, create.idempotency_key, "other").error.reason == "NOT_FOUND"
    assert cancel(lab, "absent").error.reason == "NOT_FOUND"
    assert lab.operation(create.idempotency_key) == create


@pytest.mark.parametrize("call", ["DescribeAvailabilityZones", "CreateVpc", "CreateSecurityGroup"])
def test_a_wait_that_never_ends_fails_by_its_deadline_and_says_for_what(plane, call):
    plane.interceptors.append(raising(THROTTLED, call))
    started = plane.now
    error = failure(plane, "create_cluster", spec=spec(queues={}))
    assert error.reason == "TIMED_OUT"
    assert "RequestLimitExceeded" in error.message or "Slow down" in error.message
    assert polling.READ_TIMEOUT_SECONDS < plane.now - started < 2 * polling.READ_TIMEOUT_SECONDS
    assert ("OperationsFailed", 1) in plane.metrics


def test_a_running_operation_says_what_it_waits_for(plane):
    key = plane.send(request("create_cluster", spec=spec())).idempotency_key
    plane.run(until=lambda: plane.operation(key).waiting_for)
    assert "network.vpc" in plane.operation(key).waiting_for
    assert (plane.cluster("lab").state, plane.cluster("lab").reconciling) == ("CREATING", True)
    assert plane.wait(key).waiting_for is None
    assert len(details(plane, "Operation State Change")) == 3


def test_a_step_runs_out_of_turns_before_the_history_is_full_but_not_before_five_hours():
    """tests/infra shows that the machines fit their history with this many turns."""
    turn = polling.Turn.after({}, "queues", 0)
    while not turn.out_of_time(float("inf")):
        answer = turn.wait(0)
        turn = polling.Turn.after(answer, "queues", turn.now + answer["wait_seconds"])
    assert turn.number == polling.MOST_TURNS
    assert turn.now > 5 * 3600


def test_late_in_a_step_an_answer_of_slurm_is_still_collected_while_it_is_fresh():
    waits = [polling.Turn("queues", n, 0, 0, 0).wait(2)["wait_seconds"] for n in (200, 201)]
    assert min(waits) < FRESH_SECONDS / 2


def test_many_queues_share_a_few_map_items(plane):
    key = begun(plane, "create_cluster", spec=spec(queues={f"q{n}": {} for n in range(50)}))
    groups = plane.store.operation(key).queue_groups
    assert (len(groups), sum(map(len, groups))) == (MOST_QUEUE_GROUPS, 50)
