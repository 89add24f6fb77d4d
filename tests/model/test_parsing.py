import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcplane.model.errors import RefusedError
from hpcplane.model.json_text import read_json
from hpcplane.model.parsing import decode_message, parse_request
from hpcplane.model.request_files import read_requests

REQUEST = {"action": "delete_cluster", "cluster": "lab"}
SEEDED = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def event(detail):
    return {"id": "event-1", "detail-type": "Cluster Request", "source": "portal", "detail": detail}


def notification(inner):
    return {"Type": "Notification", "MessageId": "sns-1", "Message": json.dumps(inner)}


@pytest.mark.parametrize(
    ("message", "key"),
    [
        (event(REQUEST), "event-1"),
        (event({**REQUEST, "idempotencyKey": None}), "event-1"),
        (event({**REQUEST, "idempotencyKey": "mine"}), "mine"),
        (notification(REQUEST), "sns-1"),
        (notification({"$schema": "./hpcplane.schema.json", **REQUEST}), "sns-1"),
        (event({"$schema": "./hpcplane.schema.json", **REQUEST}), "event-1"),
        (notification(event(REQUEST)), "event-1"),
    ],
)
def test_an_envelope_is_opened_and_its_id_is_the_default_key(message, key):
    request = parse_request(decode_message(json.dumps(message)), require_key=True)
    assert request.as_sent() == {**REQUEST, "idempotency_key": key}


def test_a_message_may_have_a_mark_comments_and_trailing_commas():
    body = '\ufeff{"action": "delete_cluster", // go\r\n"cluster": "lab",}'
    assert decode_message(body) == REQUEST


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("hello", "not JSON"),
        (" ", "not one JSON document"),
        ("{} {}", "not one JSON document"),
        ('{"a": 1, "a": 2}', "appears twice"),
        ("[" * 40 + "]" * 40, "levels deep"),
        (" " * 2_000_000, "the limit is"),
    ],
    ids=["text", "blank", "two", "repeated-key", "deep", "large"],
)
def test_a_bad_message_is_refused_with_its_cause(body, cause):
    with pytest.raises(RefusedError, match=cause):
        decode_message(body)


@pytest.mark.parametrize(
    ("patch", "path", "cause"),
    [
        ({"max_node": None}, "queue.max_node", "Did you mean max_nodes"),
        ({"capacity": {"typ": "spot"}}, "queue.capacity.typ", "Did you mean type"),
        ({"instance_types": [None]}, "queue.instance_types.0", "Got null"),
        ({"max_nodes": 0}, "queue.max_nodes", "greater than or equal to 1"),
        ({"min_nodes": True}, "queue.min_nodes", "Expected a number"),
        ({"fair_share": {"shares": {"a": "x"}}}, "queue.fair_share.shares.a", "number"),
    ],
)
def test_a_patch_is_held_to_the_rules_of_its_fields(patch, path, cause):
    with pytest.raises(RefusedError, match=cause) as refusal:
        parse_request({"action": "update_queue", "cluster": "lab", "name": "a", "queue": patch})
    assert refusal.value.error.path == path


def test_a_request_that_holds_itself_is_refused():
    request = dict(REQUEST)
    request["a"] = request["b"] = request
    with pytest.raises(RefusedError, match="levels deep"):
        parse_request(request)


TEXT = st.text('ab"\\/*#,]} \n', max_size=6)
VALUES = st.recursive(
    TEXT | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@SEEDED
@given(VALUES)
def test_leniency_never_changes_what_strict_json_means(value):
    (document,) = read_json(json.dumps(value, indent=1))
    assert document.value == value
    assert document.lines()[()] == 1


PIECES = [*'{}[],:"\n\t -?&*!|>#\\', "a", ": ", "<<", "&a ", "*a", "/*", "*/", "---\n", '"a":']


@settings(SEEDED, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_scraps_of_json_and_yaml_are_refused_and_never_crash(text):
    assert read_requests(text.encode(), "a.yaml").errors
    with suppress(RefusedError):
        decode_message(text)
