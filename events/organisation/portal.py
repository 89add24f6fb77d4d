"""A course portal: asks for classroom.yaml's clusters, and learns of each from the event bus.

hpcplane local up
python events/organisation/portal.py > handouts.json
"""

import json
import sys
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hpcplane import Client
from hpcplane.client import read_files

Json = dict[str, Any]

PATIENCE_SECONDS = 1800
ENDED = ("SUCCEEDED", "FAILED", "REJECTED", "CANCELLED")


def collect(events: Iterable[Json], keys: set[str]) -> dict[str, Json]:
    """What to hand out, by cluster. Events may come twice, and in any order."""
    waiting, handouts = set(keys), {}
    for event in events:
        operation = event["detail"]
        if operation.get("idempotency_key") in waiting and operation["state"] in ENDED:
            waiting.remove(operation["idempotency_key"])
            error = operation["error"]
            handout = {"error": error["message"]} if error else operation["result"]["outputs"]
            handouts[operation["cluster"]] = handout
            print(f"{operation['cluster']}: {operation['state']}", file=sys.stderr)
        if not waiting:
            return handouts
    raise SystemExit(f"No word of {', '.join(sorted(waiting))}. Ask `hpcplane status`.")


@contextmanager
def subscription(client: Client, name: str) -> Iterator[Iterator[Json]]:
    """The operations' events, through a rule and a queue that last as long as the block."""
    sqs, bus = client.stack.aws("sqs"), client.stack.aws("events")
    on_bus = {"EventBusName": client.stack.output("EventBusName")}
    pattern = {"source": ["hpcplane"], "detail-type": ["Operation State Change"]}
    pattern_text = json.dumps(pattern | {"detail": {"state": ENDED}})
    rule = bus.put_rule(Name=name, EventPattern=pattern_text, **on_bus)["RuleArn"]
    url = sqs.create_queue(QueueName=name)["QueueUrl"]

    def events() -> Iterator[Json]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            answer = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, WaitTimeSeconds=5)
            for message in answer.get("Messages", []):
                yield json.loads(message["Body"])
                sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])

    try:
        found = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])
        arn = found["Attributes"]["QueueArn"]
        grant = {
            "Effect": "Allow",
            "Principal": {"Service": "events.amazonaws.com"},
            "Action": "sqs:SendMessage",
            "Resource": arn,
            "Condition": {"ArnEquals": {"aws:SourceArn": rule}},
        }
        policy = json.dumps({"Version": "2012-10-17", "Statement": [grant]})
        sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": policy})
        bus.put_targets(Rule=name, Targets=[{"Id": "portal", "Arn": arn}], **on_bus)
        yield events()
    finally:
        bus.remove_targets(Rule=name, Ids=["portal"], **on_bus)
        bus.delete_rule(Name=name, **on_bus)
        sqs.delete_queue(QueueUrl=url)


def requests_of_class(run: str) -> list[Json]:
    requests = read_files(Path(__file__).with_name("classroom.yaml")).checked()
    return [each.as_sent() | {"idempotency_key": f"{run}/{each.cluster}"} for each in requests]


def open_class(client: Client, seats: int | None = None) -> dict[str, Json]:
    run = f"portal-{uuid.uuid4().hex[:8]}"
    network, *clusters = requests_of_class(run)
    requests = [network, *clusters[:seats]]
    with subscription(client, run) as events:
        client.submit_all(requests, wait=False)
        return collect(events, {request["idempotency_key"] for request in requests})


if __name__ == "__main__":
    print(json.dumps(open_class(Client()), indent=2, sort_keys=True))
