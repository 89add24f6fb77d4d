import pytest

from hpcplane.client import Client
from hpcplane.control.jobs.tasks import run_job_task
from hpcplane.handlers.forward import message_for
from tests.control.organisation.office import (
    ADMIN,
    BIOLOGY,
    PHYSICS,
    create,
    office,
    outcome,
    refused,
    through_sqs,
)
from tests.control.scene import HOME, example, open_port, request, spec

JOB = {"command": "true", "image": "busybox"}
FORWARD = "AROAFORWARD:test-forward"


def guarded(**settings):
    return office(ADMINISTRATORS=ADMIN, FORWARD_ROLE_ID="AROAFORWARD", **settings)


@pytest.fixture(scope="module")
def lab():
    """Physics has the cluster lab. Tests that share it leave it as it is."""
    plane = guarded()
    create(plane, "lab", storage={"home": HOME}, job_templates={"t": JOB})
    return plane


def keyed(key, action="put_job_template", **fields):
    fields = fields or {"name": "t", "job": JOB}
    return request(action, idempotency_key=key, **fields)


@pytest.mark.parametrize(
    "body",
    [
        request("apply_cluster", spec=spec()),
        request("create_cluster", spec=spec()),
        request("import_cluster", source={"ids": ["x"]}),
        request("add_queue", name="more"),
        request("update_queue", name="cpu", queue={"max_nodes": 1}),
        request("remove_queue", name="cpu"),
        request("mount_nas", name="more", storage={}),
        request("unmount_nas", name="home"),
        request("put_job_template", name="t", job=JOB),
        request("remove_job_template", name="t"),
        request("submit_job", template="t"),
        request("repair_cluster"),
        request("clean_up"),
        request("delete_cluster", context={"requested_by": PHYSICS, "owner": "AROAPHYSICS"}),
    ],
    ids=lambda body: body["action"],
)
def test_another_owners_cluster_cannot_be_changed(lab, body):
    error = refused(lab, body, BIOLOGY).error
    assert error.reason == "NOT_OWNER"
    assert "AROAPHYSICS" in error.message


def test_the_owner_is_the_role_whatever_the_session_and_administrators_may_too(lab):
    for number, sender in enumerate(["AROAPHYSICS:cy", ADMIN]):
        assert outcome(through_sqs(lab, keyed(f"edit-{number}"), sender)) == "SUCCEEDED"
    assert lab.cluster("lab").owner == "AROAPHYSICS"
    assert outcome(lab.submit(request("check_drift"), BIOLOGY)) == "SUCCEEDED"


@pytest.mark.parametrize(
    "sender",
    ["hpcplane", "hpcplane/trigger/t", "AROABIOLOGY:hpcplane", f"AROABIOLOGY:{ADMIN}", None],
)
def test_no_message_can_pose_as_ourselves_or_an_administrator(lab, sender):
    assert outcome(through_sqs(lab, keyed(f"pose-{sender}"), sender)) == "NOT_OWNER"


def test_our_own_keys_cannot_be_spent_from_outside(lab):
    rejection = through_sqs(lab, keyed("hpcplane/expire/1/2"), ADMIN)
    assert (rejection.state, rejection.error.path) == ("REJECTED", "idempotency_key")


def test_an_editor_may_do_all_that_the_owner_may_for_as_long_as_it_is_named():
    plane = guarded()
    create(plane, "lab", editors=["AROABIOLOGY"])
    for body in (
        request("add_queue", name="more"),
        request("submit_job", job=JOB | {"queue": "cpu"}),
    ):
        assert outcome(plane.submit(body, "AROACHEMISTRY:cy")) == "NOT_OWNER"
        assert outcome(plane.submit(body, BIOLOGY)) == "SUCCEEDED"
    assert outcome(create(plane, "guest", BIOLOGY, network={"from_cluster": "lab"})) == "SUCCEEDED"
    alone = request("apply_cluster", spec=plane.cluster("lab").spec | {"editors": []})
    (change,) = plane.submit(alone | {"dry_run": True}, PHYSICS).result["changes"]
    assert change["address"] == "spec.editors"
    plane.submit(alone, PHYSICS)
    assert outcome(refused(plane, request("remove_queue", name="more"), BIOLOGY)) == "NOT_OWNER"
    assert (plane.cluster("lab").owner, "editors" in plane.cluster("lab").spec) == (
        "AROAPHYSICS",
        False,
    )


def test_a_job_that_was_rejected_is_followed_when_it_is_sent_again_under_its_key():
    plane, queue = guarded(), []
    create(plane, "lab")

    def sleep(seconds):
        while queue:
            plane.send(queue.pop(), BIOLOGY)
        plane.pass_time(seconds)

    parts = plane.store, lambda body, group: queue.append(body)
    client = Client(parts=parts, sleep=sleep, clock=plane.clock, timeout_seconds=20)
    job = request("submit_job", job=JOB, idempotency_key="job")
    assert [outcome(client.submit(job)) for _ in range(2)] == ["NOT_OWNER"] * 2
    plane.submit(request("apply_cluster", spec=spec(editors=["AROABIOLOGY"])), PHYSICS)
    assert outcome(client.submit(job)) == "SUCCEEDED"


def test_a_stranger_cannot_name_itself_an_editor_even_in_a_plan(lab):
    grab = request("apply_cluster", spec=spec(editors=["AROABIOLOGY"]))
    assert outcome(refused(lab, grab, BIOLOGY)) == "NOT_OWNER"
    behind = request("delete_cluster", dry_run=True, assume=[grab])
    assert outcome(lab.submit(behind, BIOLOGY)) == "NOT_OWNER"


@pytest.mark.parametrize("editor", ["ann", "arn:aws:iam::123456789012:role/lab", "*", BIOLOGY])
def test_an_editor_that_no_sender_could_be_is_refused(lab, editor):
    error = create(lab, "other", editors=[editor]).error
    assert (error.reason, error.path) == ("INVALID_REQUEST", "spec.editors.0")


def test_without_the_switch_the_owner_is_recorded_and_anyone_may_change_it():
    plane = office(OWNERS_ONLY="false")
    create(plane, "lab")
    assert outcome(plane.submit(request("remove_queue", name="cpu"), BIOLOGY)) == "SUCCEEDED"
    assert plane.cluster("lab").owner == "AROAPHYSICS"


def test_each_session_name_of_a_personal_role_is_an_owner():
    plane = guarded(PERSONAL_ROLES="AROAPHYSICS")
    create(plane, "lab", queues={})
    assert plane.cluster("lab").owner == PHYSICS
    assert outcome(plane.submit(request("delete_cluster"), "AROAPHYSICS:cy")) == "NOT_OWNER"
    assert outcome(plane.submit(request("delete_cluster"), PHYSICS)) == "SUCCEEDED"
    assert outcome(create(plane, "lab", BIOLOGY, queues={})) == "SUCCEEDED"
    assert plane.cluster("lab").owner == "AROABIOLOGY"


def test_an_event_belongs_to_its_account_and_source_and_only_forward_may_say_which():
    plane = guarded()

    def event(key, source, sender_id=FORWARD):
        whole = example("in-cluster-request") | {"id": key, "source": source}
        message = message_for(whole | {"detail": request("apply_cluster", spec=spec(queues={}))})
        return through_sqs(plane, message["MessageBody"], sender_id, message["MessageAttributes"])

    assert outcome(event("1", "example.portal")) == "SUCCEEDED"
    assert plane.cluster("lab").owner == "event:123456789012/example.portal"
    assert outcome(event("2", "example.portal")) == "SUCCEEDED"
    assert outcome(event("3", "example.other")) == "NOT_OWNER"
    assert outcome(event("4", "hpcplane")) == "NOT_OWNER"
    assert outcome(event("5", "example.portal", sender_id=BIOLOGY)) == "NOT_OWNER"
    for key, entry, wanted in [
        ("6", "event:210987654321/*", "NOT_OWNER"),
        ("7", "123456789012", "NOT_OWNER"),
        ("8", "event:123456789012/*", "SUCCEEDED"),
    ]:
        plane.settings["ADMINISTRATORS"] = entry
        assert outcome(event(key, "example.other")) == wanted


def test_only_its_sender_cancels_a_create_that_is_still_queued():
    plane = guarded()
    key = plane.send(request("create_cluster", spec=spec()), PHYSICS).idempotency_key
    cancel = request("cancel_operation", target=key)
    assert outcome(plane.send(cancel, BIOLOGY)) == "NOT_OWNER"
    assert plane.operation(key).state == "QUEUED"
    plane.send(cancel, PHYSICS)
    assert plane.operation(key).state == "CANCELLED"


def test_jobs_and_operations_are_cancelled_only_by_the_owner(lab):
    job = lab.submit(request("submit_job", template="t"), PHYSICS).idempotency_key
    repair = lab.send(request("repair_cluster"), ADMIN).idempotency_key
    for action, target in (("cancel_operation", repair), ("cancel_job", job)):
        assert outcome(lab.send(request(action, target=target), BIOLOGY)) == "NOT_OWNER"
        assert outcome(lab.submit(request(action, target=target), PHYSICS)) == "SUCCEEDED"
    lab.pass_time(600)
    assert (lab.job(job).state, lab.operation(repair).state) == ("CANCELLED", "CANCELLED")


def test_a_job_sent_behind_another_owners_create_does_not_run():
    plane = guarded()
    plane.send(request("create_cluster", spec=spec()), PHYSICS)
    assert outcome(plane.submit(request("submit_job", job=JOB), BIOLOGY)) == "NOT_OWNER"
    assert [call for call in plane.cloud.calls if call.operation == "SubmitJob"] == []


def test_triggers_repairs_and_expiry_act_for_the_owner():
    plane = guarded()
    triggers = {"nightly": {"schedule": "rate(1 day)", "template": "t"}}
    own = {"drift": {"mode": "repair"}, "expiry": {"after": "1h", "running_jobs": "end"}}
    create(plane, "lab", job_templates={"t": JOB}, triggers=triggers, **own)
    tick = {"id": "1", "source": "aws.events", "time": "2027-01-15T08:00:00Z"}
    fire = {"task": "fire", "cluster": "lab", "uid": plane.cluster("lab").uid, "trigger": "nightly"}
    plane.invoke("job", run_job_task, fire | {"event": tick})
    plane.pass_time(600)
    assert [call.operation for call in plane.cloud.calls].count("SubmitJob") == 1
    open_port(plane)
    plane.scheduled_drift()
    assert not plane.drift("lab").drifted
    plane.pass_time(4000, sweep_every=1000)
    assert plane.cluster("lab") is None


def test_another_owners_network_is_closed_by_name_and_by_id(lab):
    network = lab.cluster("lab").outputs["network"]
    by_id = {"existing": {key: network[key] for key in ("vpc_id", "subnet_ids")}}
    for wanted in ({"from_cluster": "lab"}, by_id):
        body = request("create_cluster", "guest", spec=spec(network=wanted))
        error = refused(lab, body, BIOLOGY).error
        assert (error.reason, error.path) == ("NOT_OWNER", f"spec.network.{next(iter(wanted))}")
        assert outcome(lab.submit(body | {"dry_run": True}, PHYSICS)) == "SUCCEEDED"


@pytest.mark.parametrize("groups", [[], ["security_group_ids"]])
def test_the_network_left_with_lustre_stays_its_owners(groups):
    plane = guarded()
    create(plane, "lab", queues={}, storage={"home": HOME | {"type": "lustre"}})
    network = plane.cluster("lab").outputs["network"]
    plane.submit(request("delete_cluster"), PHYSICS)
    left = {"existing": {key: network[key] for key in ("vpc_id", "subnet_ids", *groups)}}
    body = request("create_cluster", "next", spec=spec(network=left | {"check_endpoints": False}))
    assert outcome(refused(plane, body, BIOLOGY)) == "NOT_OWNER"
    assert outcome(plane.submit(body | {"dry_run": True}, PHYSICS)) == "SUCCEEDED"


def test_storage_stays_its_owners_after_its_cluster_is_gone():
    plane = guarded()
    create(plane, "lab", queues={}, storage={"home": HOME})
    home = {"home": HOME | {"existing_id": plane.ids("lab")["storage.home.file_system"]}}
    body = request("create_cluster", "next", spec=spec(queues={}, storage=home))
    assert outcome(refused(plane, body, BIOLOGY)) == "NOT_OWNER"
    assert plane.submit(request("delete_cluster"), PHYSICS).result["retained"]
    create(plane, "lab", BIOLOGY, queues={})  # A namesake inherits nothing.
    mount = request("mount_nas", name="home", storage=home["home"])
    assert outcome(refused(plane, mount, BIOLOGY)) == "NOT_OWNER"
    assert outcome(plane.submit(body, PHYSICS)) == "SUCCEEDED"
