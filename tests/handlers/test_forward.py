from types import SimpleNamespace

import pytest

from hpcplane.handlers import forward
from tests.control.scene import example, existing
from tests.support.plane import Plane

EVENT = example("in-cluster-request")


@pytest.fixture
def forwarded(monkeypatch):
    """Gives the message that the function sends for an event."""
    sent = []
    sqs = SimpleNamespace(send_message=lambda **message: sent.append(message))
    monkeypatch.setattr(forward, "control_client", {"sqs": sqs}.get)
    monkeypatch.setattr(forward, "settings", lambda: SimpleNamespace(queue_url="requests"))

    def run(event):
        forward.forward(None, event)
        return sent.pop()

    return run


def with_detail(**fields):
    return EVENT | {"detail": EVENT["detail"] | fields}


def test_an_event_that_is_delivered_twice_builds_one_cluster_under_its_id(forwarded):
    plane = Plane()
    for _ in range(2):  # The second after SQS has forgotten the first.
        message = forwarded(EVENT)
        operation = plane.submit(message["MessageBody"])
        assert (operation.idempotency_key, operation.state) == (EVENT["id"], "SUCCEEDED")
    assert (message["QueueUrl"], message["MessageGroupId"]) == ("requests", "course")
    assert len(existing(plane, "vpc")) == 1


@pytest.mark.parametrize("spelling", ["idempotency_key", "idempotencyKey"])
@pytest.mark.parametrize(("given", "key"), [("mine", "mine"), (None, EVENT["id"])])
def test_the_id_is_only_the_default_key(forwarded, spelling, given, key):
    message = forwarded(with_detail(**{spelling: given}))
    operation = Plane().send(message["MessageBody"])
    assert (operation.idempotency_key, operation.state) == (key, "QUEUED")
    # Not the key, or SQS would drop another request under it and hide the conflict.
    assert message["MessageDeduplicationId"] == EVENT["id"]


@pytest.mark.parametrize("cluster", ["Not a name", "lab\n", "x" * 200, 7, None])
def test_a_request_with_no_usable_cluster_still_reaches_intake_to_be_rejected(forwarded, cluster):
    message = forwarded(with_detail(cluster=cluster))
    assert message["MessageGroupId"] == "-"
    rejection = Plane().send(message["MessageBody"])
    assert (rejection.idempotency_key, rejection.error.path) == (EVENT["id"], "cluster")
