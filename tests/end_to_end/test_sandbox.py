"""Whole requests through SQS, Step Functions and Lambda, under the template's own roles.

The tests share one sandbox, and each has a cluster of its own.
"""

import contextlib
import json
import os
import socket
import sys
import time
from collections import Counter
from functools import partial
from urllib.parse import urlsplit

import pytest

from hpcplane.sandbox import local
from hpcplane.store import views
from tests.end_to_end.site import ROOM, eventually, example
from tests.infra.stack import of_type, resolved

pytestmark = [pytest.mark.sandbox, pytest.mark.xdist_group("end_to_end")]


@pytest.fixture(scope="module", autouse=True)
def neglected_group(site):
    """Made first and looked at last, so that the schedule's minute passes during other tests."""
    request = example("create-cluster", "neglected")
    request["spec"]["drift"] = {"mode": "repair"}
    site.succeed(request)
    return revoke_nfs(site, "neglected")


def tagged(cluster):
    return [{"Name": "tag:hpcplane:cluster", "Values": [cluster]}]


def nfs_rules(site, cluster):
    groups = site.ec2.describe_security_groups(Filters=tagged(cluster))["SecurityGroups"]
    return [
        (group["GroupId"], rule)
        for group in groups
        for rule in group["IpPermissions"]
        if rule.get("FromPort") == 2049
    ]


def revoke_nfs(site, cluster):
    ((group, rule),) = nfs_rules(site, cluster)
    site.ec2.revoke_security_group_ingress(GroupId=group, IpPermissions=[rule])
    assert nfs_rules(site, cluster) == []
    return group


def addresses(site, cluster):
    return Counter(item["tags"]["hpcplane:address"] for item in site.inventory(cluster))


def test_examples_build_a_cluster_and_delete_leaves_only_its_data(site):
    create, add, delete = (
        example(name, "genomics") for name in ("create-cluster", "add-queue", "delete-cluster")
    )
    site.send(create)
    site.send(add)
    first, second = site.ended(create["idempotency_key"]), site.ended(add["idempotency_key"])
    assert [(o.state, o.error, o.generation) for o in (first, second)] == [
        ("SUCCEEDED", None, 1),
        ("SUCCEEDED", None, 2),
    ]
    assert first.end_time <= second.end_time

    assert len(site.ec2.describe_vpcs(Filters=tagged("genomics"))["Vpcs"]) == 1
    (file_system,) = (
        each["FileSystemId"]
        for each in site.efs.describe_file_systems()["FileSystems"]
        if {"Key": "hpcplane:cluster", "Value": "genomics"} in each["Tags"]
    )
    assert len(site.efs.describe_mount_targets(FileSystemId=file_system)["MountTargets"]) == 2
    queues = site.batch.describe_job_queues(jobQueues=["genomics_cpu", "genomics_gpu"])["jobQueues"]
    assert [queue["status"] for queue in queues] == ["VALID", "VALID"]
    arns = [queue["schedulingPolicyArn"] for queue in queues if "schedulingPolicyArn" in queue]
    (policy,) = site.batch.describe_scheduling_policies(arns=arns)["schedulingPolicies"]
    fair = policy["fairsharePolicy"]
    assert (fair["shareDecaySeconds"], fair["computeReservation"]) == (3600, 50)
    weights = {each["shareIdentifier"]: each["weightFactor"] for each in fair["shareDistribution"]}
    assert weights["physics"] == weights["biology"] / 2

    deleted = site.succeed(delete)
    assert file_system in json.dumps(deleted.result["retained"])
    assert [item["id"] for item in site.inventory("genomics")] == [file_system]
    assert site.efs.describe_mount_targets(FileSystemId=file_system)["MountTargets"] == []
    assert site.cluster("genomics") is None

    again = site.succeed(create | {"idempotency_key": "genomics-create-2"})
    assert again.cluster_uid != first.cluster_uid


def test_a_request_sent_ten_times_takes_effect_once(site):
    request = example("create-cluster", "echo")
    key = request["idempotency_key"]
    for _ in range(6):
        site.send(request)
        time.sleep(0.2)
    operation = site.ended(key)
    for _ in range(4):
        site.send(request)
    rejections = site.listen("echo", {"detail": {"cluster": ["echo"], "state": ["REJECTED"]}})
    site.send(request | {"spec": {"description": "another body"}})

    assert eventually(rejections)[0]["error"]["reason"] == "KEY_REUSED"
    assert operation.state == "SUCCEEDED"
    assert list(views.read_history(site.store, "echo")) == [operation]
    assert site.run(request | {"idempotency_key": "echo-2"}).error.reason == "ALREADY_EXISTS"
    assert set(addresses(site, "echo").values()) == {1}


def test_bad_messages_are_rejected_and_hold_nobody_up(site):
    rejections = site.listen("bad", {"detail": {"error": {"reason": ["INVALID_REQUEST"]}}})
    good = example("minimal", "tiny") | {"idempotency_key": "after-the-bad"}
    bad = [
        "not JSON",
        "[1, 2]",
        example("minimal", "tiny"),
        good | {"idempotency_key": "bad-field", "spek": {}},
        good | {"idempotency_key": "bad-action", "action": "explode"},
        good | {"idempotency_key": "bad-type", "spec": {"queues": {"q": {"max_nodes": "many"}}}},
        good | {"idempotency_key": "bad-size", "spec": {"description": "x" * 900_000}},
    ]
    for message in [*bad, good]:
        site.send(message, group="one-group")

    assert site.ended("after-the-bad").state == "SUCCEEDED"
    assert {site.ended(f"bad-{k}").state for k in ("field", "action", "type", "size")} == {
        "REJECTED"
    }
    assert site.ended("bad-type").error.path == "spec.queues.q.max_nodes"
    eventually(lambda: len({each["request_hash"] for each in rejections()}) == len(bad))
    assert "Messages" not in site.sqs.receive_message(QueueUrl=site.outputs["DeadLetterQueueUrl"])


def test_an_event_builds_a_cluster_and_a_burst_of_api_calls_checks_it_once(site):
    pattern = {"detail-type": ["Operation State Change"], "detail": {"cluster": ["evented"]}}
    changes = site.listen("evented", pattern)
    request = example("create-cluster", "evented")
    del request["idempotency_key"]
    entry = {
        "EventBusName": site.sandbox.event_bus,
        "Source": "portal",
        "DetailType": "Cluster Request",
        "Detail": json.dumps(request),
    }
    (put,) = site.events.put_events(Entries=[entry])["Entries"]
    assert site.ended(put["EventId"]).state == "SUCCEEDED"
    eventually(lambda: "SUCCEEDED" in [change["state"] for change in changes()])
    assert max(changes(), key=lambda change: change["sequence"])["state"] == "SUCCEEDED"

    principal = f"arn:aws:iam::{local.ACCOUNT}:user/operator"
    call = {
        "source": "aws.ec2",
        "detail-type": "AWS API Call via CloudTrail",
        "account": local.ACCOUNT,
        "region": local.REGION,
        "resources": [],
        "detail": {
            "eventSource": "ec2.amazonaws.com",
            "eventName": "RevokeSecurityGroupIngress",
            "userIdentity": {"type": "IAMUser", "arn": principal},
            "requestParameters": {"groupId": revoke_nfs(site, "evented")},
        },
    }
    rule = f"{site.sandbox.stack}-api-calls"
    (target,) = site.events.list_targets_by_rule(Rule=rule)["Targets"]
    for number in range(50):
        payload = json.dumps(call | {"id": str(number)})
        answer = site.functions.invoke(FunctionName=target["Arn"], Payload=payload)
        assert "FunctionError" not in answer, answer["Payload"].read()

    def blamed():
        drift = site.cluster("evented").drift
        return drift and {finding.changed_by for finding in drift.findings} - {None}

    assert eventually(blamed) == {principal}
    inputs = [
        json.loads(site.machines.describe_execution(executionArn=each["executionArn"])["input"])
        for each in site.executions("drift")
    ]
    assert 1 <= [each["task"] for each in inputs].count("trigger") <= 2


def test_failures_in_a_branch_and_a_map_item_are_recorded_and_resumed(site):
    request = example("create-cluster", "cramped")
    try:
        for quota in ("file_systems", "launch_templates"):
            local.set_faults(site.sandbox, [*ROOM, f"quotas.{quota}=0"])
            operation = site.run(request | {"idempotency_key": f"no-{quota}"})
            assert (operation.state, operation.error.reason) == ("FAILED", "QUOTA_EXCEEDED")
    finally:
        local.set_faults(site.sandbox, ROOM)
    site.succeed(request)
    assert addresses(site, "cramped") == addresses(site, "neglected")


@pytest.mark.slow
def test_killed_functions_and_stopped_executions_leave_no_duplicate_and_nothing_stuck(site):
    killed, stopped = example("create-cluster", "killed"), example("create-cluster", "stopped")
    site.send(stopped)
    eventually(lambda: site.inventory("stopped"), pause=0.02)
    for each in site.executions("provision", statusFilter="RUNNING"):
        if (
            "stopped"
            in site.machines.describe_execution(executionArn=each["executionArn"])["input"]
        ):
            site.machines.stop_execution(executionArn=each["executionArn"])
    assert site.ended(stopped["idempotency_key"]).state == "FAILED"
    site.send(stopped | {"idempotency_key": "stopped-again"})

    site.send(killed)
    for made in (1, 6):
        eventually(lambda made=made: len(site.inventory("killed")) >= made, pause=0.02)
        assert site.kill_functions() > 0
    site.send(example("add-queue", "stopped"))

    for key in (killed["idempotency_key"], "stopped-again", "stopped-add-gpu-1"):
        assert site.ended(key).error is None
    assert addresses(site, "killed") == addresses(site, "neglected")
    assert set(addresses(site, "stopped").values()) == {1}
    assert {site.cluster(name).state for name in ("killed", "stopped")} == {"READY"}


def test_the_schedule_restores_a_deleted_nfs_rule_unasked(site, neglected_group):
    ((group, _),) = eventually(lambda: nfs_rules(site, "neglected"), seconds=200, pause=0.5)
    assert group == neglected_group
    repair = next(views.read_history(site.store, "neglected"))
    assert (repair.action, site.ended(repair.idempotency_key).state) == (
        "repair_cluster",
        "SUCCEEDED",
    )


def logged(site, text):
    pages = site.logs.get_paginator("filter_log_events").paginate(
        logGroupName=site.outputs["LogGroupName"], filterPattern=f'"{text}"'
    )
    return [json.loads(event["message"]) for page in pages for event in page["events"]]


def test_log_lines_carry_cluster_and_key(site):
    lines = logged(site, "neglected-create-1")
    assert len({line["function"] for line in lines}) >= 3
    assert {(line["cluster"], line["idempotency_key"]) for line in lines} == {
        ("neglected", "neglected-create-1")
    }


def test_functions_send_the_metrics_that_the_alarms_watch(site):
    site.run(example("delete-cluster", "absent"))
    for alarm in of_type("AWS::CloudWatch::Alarm").values():
        # No timer fails here. tests/safety/test_timers.py sees that one sent.
        if alarm["Namespace"] == "hpcplane" and alarm["MetricName"] != "TimersFailing":
            line = eventually(partial(logged, site, alarm["MetricName"]), pause=0.5)[0]
            (sent,) = line["_aws"]["CloudWatchMetrics"]
            watched = resolved(alarm["Dimensions"], {"AWS::StackName": site.sandbox.stack})
            assert sent["Namespace"] == "hpcplane"
            assert {name: line[name] for name in sent["Dimensions"][0]} == {
                each["Name"]: each["Value"] for each in watched
            }


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="It takes root to be another")
@pytest.mark.parametrize("endpoint", ["control_endpoint", "cloud_endpoint"])
def test_another_user_of_the_machine_gets_no_answer(site, endpoint):
    def answer(user):
        with socket.socket() as connection, contextlib.suppress(ConnectionResetError):
            os.fchown(connection.fileno(), user, -1)
            connection.connect(("127.0.0.1", urlsplit(getattr(site.sandbox, endpoint)).port))
            connection.sendall(b"GET /_hpcplane/health HTTP/1.0\r\n\r\n")
            return connection.recv(4)
        return b""

    assert (answer(65_534), answer(0)) == (b"", b"HTTP")
