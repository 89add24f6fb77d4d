"""A deployment with several senders, on a cloud without delays."""

import json
import runpy
from pathlib import Path

from hpcplane.handlers.intake import take_in
from hpcplane.model.parsing import open_envelope
from tests.control.scene import request, spec
from tests.support.plane import Plane

EXAMPLES = Path(__file__).parents[3] / "events" / "organisation"
PHYSICS, BIOLOGY, ADMIN = "AROAPHYSICS:ann", "AROABIOLOGY:bo", "AIDAADMIN"
SHARING = {"network": {"from_cluster": "net"}}


def office(**settings):
    return Plane(settings=settings, time_scale=0, throttling=False, page_size=None)


def portal():
    return runpy.run_path(str(EXAMPLES / "portal.py"))


def create(plane, cluster, sender=PHYSICS, **fields):
    return plane.submit(request("create_cluster", cluster, spec=spec(**fields)), sender)


def outcome(operation):
    return operation.error.reason if operation.error else operation.state


def paths(operation):
    return [error.path for error in operation.error.all()]


def refused(plane, body, sender=PHYSICS):
    """The operation of a request that must write nothing, and whose plan must say the same."""
    made, before = len(plane.cloud.calls), plane.cluster(body["cluster"])
    planned = plane.submit(body | {"dry_run": True}, sender)
    operation = plane.submit(body, sender)
    assert operation.error, operation
    assert (outcome(planned), paths(planned)) == (outcome(operation), paths(operation))
    assert [call.operation for call in plane.cloud.calls[made:] if call.writes] == []
    assert plane.cluster(body["cluster"]) == before
    return operation


def through_sqs(plane, body, sender_id, attributes=None):
    """Deliver a message as SQS does, and return its operation once that has ended."""
    record = {
        "messageId": "1",
        "eventSource": "aws:sqs",
        "body": body if isinstance(body, str) else json.dumps(body),
        "attributes": {"MessageGroupId": "g", "SenderId": sender_id},
        "messageAttributes": {
            name: {"stringValue": each["StringValue"], "dataType": each["DataType"]}
            for name, each in (attributes or {}).items()
        },
    }
    plane.invoke("intake", take_in, {"Records": [record]})
    return plane.wait(open_envelope(json.loads(record["body"]))["idempotency_key"])


def just_before_begin_commits(plane, rival):
    """Run `rival` once, between a Begin's last read and its commit."""
    pending = [rival]

    def intercept(made, proceed):
        commits = (made.function, made.operation) == ("begin", "TransactWriteItems")
        if commits and pending and any(write.key[1] == "CLUSTER" for write in made.params):
            pending.pop()()
        return proceed()

    plane.interceptors.append(intercept)
    return pending
