import json
import time

import boto3
import pytest
from botocore.stub import Stubber
from moto import mock_aws

from hpcplane.client import Client, StackError
from hpcplane.client.logs import read_logs
from hpcplane.client.stack import Stack
from hpcplane.model.base import timestamp
from hpcplane.model.status import Operation
from hpcplane.sandbox.local import Sandbox


@pytest.fixture
def stack(monkeypatch):
    monkeypatch.setattr("hpcplane.client.dead_letters._POLL_SECONDS", 0)
    with mock_aws():
        stack = Stack("hpcplane", boto3.client)
        stack.outputs = {"TableName": "table", "LogGroupNames": "intake,steps"}
        for name in ("Queue", "DeadLetterQueue"):
            made = stack.aws("sqs").create_queue(
                QueueName=f"{name}.fifo", Attributes={"FifoQueue": "true"}
            )
            stack.outputs[f"{name}Url"] = made["QueueUrl"]
        yield stack


def queued(stack):
    messages = stack.aws("sqs").receive_message(
        QueueUrl=stack.output("QueueUrl"), MaxNumberOfMessages=10, AttributeNames=["All"]
    )
    return [(m["Body"], m["Attributes"]["MessageGroupId"]) for m in messages.get("Messages", [])]


def test_the_same_body_sent_twice_is_not_deduplicated_by_the_queue(stack):
    stack.send("{}", "lab")
    stack.send("{}", "lab")
    assert queued(stack) == [("{}", "lab")] * 2


def test_dead_letters_stay_when_listed_and_move_in_order_when_redriven(stack):
    bodies = [json.dumps({"idempotency_key": "k1", "action": "clean_up", "cluster": "lab"}), "junk"]
    for number, body in enumerate(bodies):
        stack.aws("sqs").send_message(
            QueueUrl=stack.output("DeadLetterQueueUrl"),
            MessageBody=body,
            MessageGroupId="lab",
            MessageDeduplicationId=str(number),
        )
    client = Client(stack)

    listed = client.dead_letters()
    assert [letter.idempotency_key for letter in listed.messages] == ["k1", None]
    assert client.dead_letters() == listed

    assert client.redrive() == listed.messages
    assert queued(stack) == [(body, "lab") for body in bodies]
    assert client.dead_letters().total == 0


def test_logs_are_one_keys_lines_from_every_group_in_time_order(stack):
    now = time.time()
    written = {"intake": [(2, "k1", "second"), (3, "k10", "other")], "steps": [(1, "k1", "first")]}
    logs = stack.aws("logs")
    for group, lines in written.items():
        logs.create_log_group(logGroupName=group)
        logs.create_log_stream(logGroupName=group, logStreamName="s")
        texts = [(0, "START k1")]
        texts += [(at, json.dumps({"idempotency_key": k, "message": m})) for at, k, m in lines]
        events = [{"timestamp": int(now + at) * 1000, "message": text} for at, text in texts]
        logs.put_log_events(logGroupName=group, logStreamName="s", logEvents=events)
    operation = Operation(
        idempotency_key="k1",
        request_hash="v1:0",
        action="clean_up",
        cluster="lab",
        state="RUNNING",
        create_time=timestamp(now),
    )
    assert [line["message"] for line in read_logs(stack, operation)] == ["first", "second"]


def test_a_stack_that_is_absent_or_not_ours_is_named_in_the_error():
    stack = Stack.find("arn:aws:cloudformation:eu-west-1:123456789012:stack/other/1")
    other = {"StackName": "other", "CreationTime": 0, "StackStatus": "CREATE_COMPLETE"}
    with Stubber(stack.aws("cloudformation")) as answers:
        answers.add_client_error("describe_stacks", "ValidationError")
        answers.add_response("describe_stacks", {"Stacks": [other]})
        with pytest.raises(StackError, match=r"no stack \S+ in eu-west-1"):
            Client(stack)
        with pytest.raises(StackError, match="has no output TableName"):
            Client(stack)


def test_a_named_stack_comes_before_the_sandbox_which_ignores_the_users_profile(monkeypatch):
    sandbox = Sandbox("http://127.0.0.1:1", "http://127.0.0.1:2", "us-east-1", "", "", "local")
    monkeypatch.setattr("hpcplane.sandbox.local.running", lambda: sandbox)
    monkeypatch.setenv("HPCPLANE_STACK", "from-environment")
    assert [Stack.find("named").name, Stack.find().name] == ["named", "from-environment"]

    monkeypatch.delenv("HPCPLANE_STACK")
    monkeypatch.setenv("AWS_PROFILE", "no-such-profile")
    assert Stack.find().aws("sqs").meta.endpoint_url == sandbox.control_endpoint
