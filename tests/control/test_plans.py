import pytest

from hpcplane.client import Client
from hpcplane.client.plans import net_changes
from hpcplane.client.submissions import as_dry_runs
from hpcplane.model.parsing import parse_request
from tests.control.scene import (
    CPU,
    HOME,
    SCRATCH,
    begun,
    build,
    details,
    failure,
    ids_of,
    open_port,
    request,
    spec,
    start_job,
)

ADD, REMOVE = request("add_queue", name="big", queue=CPU), request("remove_queue", name="big")


def actions(changes):
    return {(change.address, change.action) for change in changes}


def plan_of(plane, *requests):
    dry_runs = list(as_dry_runs(map(parse_request, requests)))
    operations = [plane.submit(one) for one in dry_runs]
    assert [operation.error for operation in operations if operation.error] == []
    return net_changes(dry_runs, operations)


def test_a_plan_changes_nothing_and_lists_what_the_apply_then_makes(plane):
    changes = plane.plan("lab", spec(storage={"home": HOME}))
    assert (ids_of(plane), plane.cluster("lab"), plane.store.tail("lab").place) == ([], None, 0)
    plane.apply("lab", spec(storage={"home": HOME}))
    assert actions(changes) == {(address, "create") for address in plane.ids("lab")}
    assert plane.plan("lab") == []


def test_a_plans_events_say_that_it_is_one_and_its_refusal_raises_no_alarm(plane):
    assert failure(plane, "delete_cluster", dry_run=True).reason == "NOT_FOUND"
    assert plane.metrics == []
    plane.submit(request("delete_cluster", dry_run=True, unknown=1))
    plane.submit(request("delete_cluster"))
    announced = [(d["state"], d["dry_run"]) for d in details(plane, "Operation State Change")]
    assert announced == [
        ("QUEUED", True),
        ("FAILED", True),
        ("REJECTED", True),
        ("QUEUED", False),
        ("FAILED", False),
    ]


def test_a_plan_tells_updates_from_replacements(lab):
    (scaled,) = plan_of(lab, request("update_queue", name="cpu", queue={"max_nodes": 4}))
    assert (scaled.action, [(f.name, f.before, f.after) for f in scaled.fields]) == (
        "update",
        [("max_vcpus", 4, 8)],
    )
    retyped = plan_of(lab, request("update_queue", name="cpu", queue={"instance_types": ["m5"]}))
    assert [(c.address, c.action, c.destructive) for c in retyped] == [
        ("queues.cpu.compute_environment", "replace", False),
        ("queues.cpu.job_queue", "update", False),
    ]


def test_a_plan_that_would_be_refused_still_shows_what_is_destructive(plane):
    build(plane, storage={"home": HOME, "scratch": SCRATCH})
    operation = plane.submit(request("apply_cluster", spec=spec(), dry_run=True))
    assert operation.error.reason == "WOULD_DELETE_DATA"
    changes = {c["address"]: (c["action"], c["destructive"]) for c in operation.result["changes"]}
    assert changes["storage.scratch.file_system"] == ("delete", True)
    assert changes["storage.home.file_system"] == ("retain", False)


def test_a_plan_shows_drift_that_the_apply_would_undo(lab):
    open_port(lab)
    assert actions(lab.plan("lab")) == {("network.node_security_group", "update")}


def test_a_plan_does_not_wait_for_the_lane(lab):
    key = begun(lab, "add_queue", name="big")
    lab.succeed("remove_queue", "lab", name="cpu", dry_run=True)
    assert lab.operation(key).state == "RUNNING"


def test_a_plan_of_several_requests_is_their_net_effect(lab):
    assert plan_of(lab, ADD, REMOVE) == []
    other = request("update_queue", name="cpu", queue={"max_nodes": 4})
    assert actions(plan_of(lab, ADD, other)) == actions(plan_of(lab, ADD) + plan_of(lab, other))
    assert (
        plan_of(lab, request("create_cluster", "b", spec={}), request("delete_cluster", "b")) == []
    )


def test_the_clients_plan_of_add_then_remove_is_empty(lab):
    parts = lab.store, lambda body, group: lab.send(body)
    client = Client(parts=parts, sleep=lambda seconds: lab.run(), clock=lab.clock)
    assert client.plan(ADD, REMOVE).changes == []


@pytest.mark.parametrize(
    "removal",
    [request("unmount_nas", name="scratch", delete_data=True), request("delete_cluster")],
    ids=lambda removal: removal["action"],
)
def test_putting_back_what_was_removed_does_not_hide_the_loss(plane, removal):
    whole = spec(storage={"scratch": SCRATCH})
    build(plane, **whole)
    changes = plan_of(plane, removal, request("apply_cluster", spec=whole))
    of_storage = [c for c in changes if c.address == "storage.scratch.file_system"]
    assert [(c.action, c.destructive) for c in of_storage] == [("delete", True), ("create", False)]


def test_a_later_request_is_not_refused_for_what_an_earlier_one_was_allowed(lab):
    start_job(lab)
    sharing = request("update_queue", name="cpu", queue={"fair_share": {}}, running_jobs="end")
    changes = plan_of(lab, sharing, request("repair_cluster"))
    assert [c.address for c in changes if c.destructive] == ["queues.cpu.job_queue"]
