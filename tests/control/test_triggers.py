import pytest

from tests.control.scene import (
    HOME,
    api_call,
    begun,
    cloud_event,
    details,
    example,
    open_port,
    spec,
)
from tests.support.plane import STEP_ROLE_ARN

PRINCIPAL = example("in-api-call")["detail"]["userIdentity"]["arn"]


def checks(plane):
    return sum(name == "DriftedClusters" for name, _ in plane.metrics)


def blamed(plane):
    return [finding.changed_by for finding in plane.cluster("lab").drift.findings]


def test_an_api_call_leads_within_a_minute_to_a_finding_that_names_who_made_it(lab):
    lab.apply("other", spec(queues={}))
    cloud_event(lab, api_call(open_port(lab)))
    lab.run(latest=lab.now + 60)
    assert details(lab, "Cluster Drift Detected")[0]["findings"][0]["changed_by"] == PRINCIPAL
    assert lab.cluster("other").drift is None
    lab.scheduled_drift()
    assert blamed(lab) == [PRINCIPAL]


@pytest.mark.parametrize("seconds_apart", [0, 0.3])
def test_fifty_events_in_a_burst_cause_at_most_two_checks_and_the_last_is_seen(lab, seconds_apart):
    for port in range(50):
        cloud_event(lab, api_call(open_port(lab, port=1000 + port)))
        lab.pass_time(seconds_apart)
    lab.pass_time(900)
    assert checks(lab) <= 2
    assert blamed(lab) == [PRINCIPAL] * 50


def test_a_change_made_during_a_check_gets_a_check_of_its_own(lab):
    ports = [23]

    def change_meanwhile(made, proceed):
        if made.operation == "PutEvents" and ports:  # The check has read everything.
            cloud_event(lab, api_call(open_port(lab, port=ports.pop())))
        return proceed()

    cloud_event(lab, api_call(open_port(lab)))
    lab.interceptors.append(change_meanwhile)
    lab.run()
    assert (checks(lab), blamed(lab)) == (2, [PRINCIPAL] * 2)


def test_our_own_calls_failed_calls_and_other_peoples_resources_start_nothing(lab):
    group = open_port(lab)
    ours = {"type": "AssumedRole", "sessionContext": {"sessionIssuer": {"arn": STEP_ROLE_ARN}}}
    cloud_event(lab, api_call(group, userIdentity=ours))
    cloud_event(lab, api_call(group, errorCode="Client.UnauthorizedOperation"))
    cloud_event(lab, example("in-api-call"))
    lab.pass_time(900)
    assert checks(lab) == 0


@pytest.mark.parametrize(
    ("field", "address"),
    [
        ("jobQueue", "queues.cpu.job_queue"),
        ("roleName", "cluster.node_role"),
        ("fileSystemId", "storage.home.file_system"),
    ],
)
def test_each_service_names_its_objects_in_its_own_way(lab, field, address):
    name = "lab_cpu" if field == "jobQueue" else lab.ids("lab")[address]
    cloud_event(lab, api_call("", requestParameters={field: name}))
    timer = lab.store.timer(lab.store.cluster("lab"), "check")
    assert timer.data["principals"] == {address: PRINCIPAL}


def test_a_blocked_queue_starts_a_check_that_blames_nobody(lab):
    open_port(lab)
    cloud_event(lab, example("in-job-queue-blocked"))
    lab.run()
    assert blamed(lab) == [None]


def test_a_check_waits_for_an_operation_and_keeps_the_principal(lab):
    begun(lab, "add_queue", name="big")
    cloud_event(lab, api_call(open_port(lab)))
    lab.run()
    assert (checks(lab), blamed(lab)) == (1, [PRINCIPAL])


def test_a_check_whose_execution_is_stopped_is_started_again(lab):
    cloud_event(lab, api_call(open_port(lab)))
    lab.stop_executions()
    lab.pass_time(180, sweep_every=60)
    assert blamed(lab) == [PRINCIPAL]


def test_a_trigger_repairs_in_mode_repair_and_does_nothing_in_mode_ignore(lab):
    for mode, left in (("repair", 0), ("ignore", 1)):
        lab.apply("lab", spec(storage={"home": HOME}, drift={"mode": mode}))
        before = checks(lab)
        cloud_event(lab, api_call(open_port(lab)))
        lab.pass_time(900)
        assert (checks(lab) > before) == (mode == "repair")
        assert len(lab.drift("lab").findings) == left


def test_an_event_about_a_cluster_that_is_then_deleted_leaves_nothing_behind(lab):
    event = api_call(open_port(lab))
    cloud_event(lab, event)
    (home,) = lab.succeed("delete_cluster", "lab").result["retained"]
    cloud_event(lab, event)
    lab.aws("efs").delete_file_system(FileSystemId=home)
    lab.pass_time(3600)
    left = [
        row.key for row in lab.table.rows() if row.key[1].startswith(("CHORE", "ALIAS", "DRIFT"))
    ]
    assert left == []
