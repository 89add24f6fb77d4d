import json

import pytest
from aws_lambda_powertools.utilities.batch.exceptions import BatchProcessingError

from hpcplane.handlers.intake import take_in
from hpcplane.store import views
from tests.control.scene import request
from tests.support.plane import Plane
from tests.support.workflows import InjectedError


def message(key, body=None):
    """In the group, and for the cluster, that the key starts with."""
    body = body or json.dumps(request("repair_cluster", key[0], idempotency_key=key))
    attributes = {"MessageGroupId": key[0], "SenderId": "AIDAEXAMPLE"}
    return {"messageId": key, "body": body, "attributes": attributes, "eventSource": "aws:sqs"}


def deliver(plane, *messages):
    """The ids of those that are handed back."""
    answer = plane.invoke("intake", take_in, {"Records": messages})
    return [failure["itemIdentifier"] for failure in answer["batchItemFailures"]]


def lane(plane, cluster):
    return [o.idempotency_key for o in views.read_history(plane.store, cluster)][::-1]


def break_table_for(plane, key):
    def intercept(made, proceed):
        if made.operation == "GetItem" and made.params[0] == f"OPERATION#{key}":
            raise InjectedError
        return proceed()

    plane.interceptors.append(intercept)


def test_a_failure_hands_back_the_rest_of_its_group_and_no_other():
    plane, messages = Plane(), [message(key) for key in ("a1", "a2", "b1", "a3", "b2")]
    break_table_for(plane, "a2")
    assert deliver(plane, *messages) == ["a2", "a3"]
    assert (lane(plane, "a"), lane(plane, "b")) == (["a1"], ["b1", "b2"])
    plane.interceptors.clear()
    assert deliver(plane, *messages) == []
    assert (lane(plane, "a"), lane(plane, "b")) == (["a1", "a2", "a3"], ["b1", "b2"])


def test_a_batch_in_which_nothing_is_stored_fails_as_a_whole():
    plane = Plane()
    break_table_for(plane, "a1")
    with pytest.raises(BatchProcessingError):
        deliver(plane, message("a1"), message("a2"))
    assert lane(plane, "a") == []


def test_a_bad_message_is_not_handed_back_and_those_behind_it_proceed():
    plane = Plane()
    assert deliver(plane, message("a1", "junk"), message("a2")) == []
    assert lane(plane, "a") == ["a2"]
    assert plane.operation("a2").requested_by == "AIDAEXAMPLE"


def test_the_group_affects_only_the_order():
    plane, body = Plane(), json.dumps(request("repair_cluster", "lab", idempotency_key="k"))
    assert deliver(plane, message("a1", body), message("b1", body)) == []
    assert lane(plane, "lab") == ["k"]
