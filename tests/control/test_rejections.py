"""A sender finds a rejection under their key, with their context, and it is small."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcplane.handlers.forward import message_for
from hpcplane.model import limits
from hpcplane.model.traces import MOST_KEYS, traces_in
from tests.control.scene import details, example, request, spec

CONTEXT = {"ticket": 'a "b" {c} \\ é\xa0'}
KEYLESS = request("check_drift", context=CONTEXT)
SENT = {**KEYLESS, "idempotency_key": "k"}
TEXT = json.dumps(SENT)


def event(detail, identifier="envelope"):
    return json.dumps({"detail": detail, "detail-type": "Cluster Request", "id": identifier})


def notification(message, identifier="envelope"):
    return json.dumps({"Type": "Notification", "MessageId": identifier, "Message": message})


def after(fields):
    return f"{{{fields}, {TEXT[1:]}"


BODIES = {
    "list": (json.dumps([SENT]), "This is a list"),
    "string": (json.dumps(TEXT), "inside a JSON string"),
    "string-twice": (json.dumps(json.dumps(TEXT)), "inside a JSON string"),
    "wrapped": (json.dumps({"request": SENT}), "needs a key"),
    "wrapped-as-text": (json.dumps({"Input": TEXT}), "needs a key"),
    "repeated-field": (after('"cluster": "lab"'), "appears twice"),
    "two-documents": (TEXT + TEXT, "not one JSON document"),
    "event-with-text": (event(TEXT), "inside a JSON string"),
    "event-with-list": (event([KEYLESS], "k"), "This is a list"),
    "event-with-bad-key": (event({**SENT, "idempotency_key": "a b"}, "k"), "letters, digits"),
    "sns-with-list": (notification(json.dumps([SENT])), "This is a list"),
    "sns-with-broken-json": (notification(json.dumps(KEYLESS)[:-1], "k"), "ends early"),
    "sns-with-event": (notification(event([KEYLESS], "k")), "This is a list"),
    "sns-cut-short": (notification(TEXT)[:-3], "not JSON"),
    "too-deep": (after('"a": ' + '{"a":' * 2000 + "1" + "}" * 2000), "levels deep"),
    "too-large": (after(f'"a": "{"x" * 1_100_000}"'), "too many bytes"),
    "huge-number": (after(f'"a": {"9" * 5000}'), "digits"),
    "lost-quote": (after('"a": "b'), "not JSON"),
    "lost-comma": (TEXT.replace(",", ""), "not JSON"),
    "python": (repr(SENT).replace("\\xa0", "\xa0"), "straight double quotes"),
    "other-keys-inside": (after('"a": {"idempotency_key": "x"}'), "Unknown field"),
}


@pytest.mark.parametrize(("body", "cause"), BODIES.values(), ids=BODIES)
def test_a_rejection_is_found_under_its_key_with_its_context(plane, body, cause):
    plane.send(body)
    found = plane.operation("k")
    assert (found.state, found.action, found.cluster) == ("REJECTED", "check_drift", "lab")
    assert found.context == CONTEXT
    assert cause in found.error.message
    assert len(plane.events) == 1


def test_each_request_of_a_list_has_its_own_rejection_up_to_a_limit(plane):
    keys = [f"k{n}" for n in range(MOST_KEYS + 1)]
    body = json.dumps([{**SENT, "idempotency_key": k, "context": {"of": k}} for k in keys])
    plane.send(body)
    told = details(plane, "Operation State Change")
    assert [(d["idempotency_key"], d["context"]["of"]) for d in told] == [(k, k) for k in keys[:-1]]


def test_a_forwarded_event_that_holds_no_request_is_rejected_under_its_id(plane):
    sent = example("in-cluster-request") | {"detail": [KEYLESS]}
    plane.send(message_for(sent)["MessageBody"])
    assert plane.operation(sent["id"]).context == CONTEXT


@pytest.mark.parametrize(
    ("detail", "key"),
    [
        ({"request": SENT}, "k"),
        ({"requests": [SENT]}, "k"),
        ({"Input": TEXT}, "k"),
        (SENT | {"idempotency_key": "run 42"}, "envelope"),
        (SENT | {"idempotency_key": ""}, "envelope"),
    ],
)
def test_forwarding_loses_neither_key_nor_context(plane, detail, key):
    sent = example("in-cluster-request") | {"detail": detail, "id": "envelope"}
    plane.send(message_for(sent)["MessageBody"])
    assert (plane.operation(key).state, plane.operation(key).context) == ("REJECTED", CONTEXT)


def test_a_variable_of_a_job_is_not_taken_for_the_key():
    body = event({**KEYLESS, "job": {"environment": {"IDEMPOTENCY_KEY": "mine"}}})
    assert list(traces_in(body)) == ["envelope"]


LONG = {"a": [{"b": "c"}] * 12_000}


@pytest.mark.parametrize("wrap", [str, json.dumps, notification])
@pytest.mark.parametrize("early", [{}, {"idempotency_key": "k"}])
def test_key_and_context_are_found_after_more_than_can_be_read(wrap, early):
    found = traces_in(wrap(json.dumps(early | LONG | SENT)))
    assert {key: trace.context for key, trace in found.items()} == {"k": CONTEXT}


def test_each_request_of_a_long_list_keeps_its_own_context():
    contexts = {"k0": {}, "k1": {"of": "1"}, "k2": {}, "k3": {"of": "{}"}, "k4": {"of": "4"}}
    listed = [{"context": c, "spec": LONG, "idempotency_key": k} for k, c in contexts.items()]
    found = traces_in(json.dumps(listed).replace('"context": {},', ""))
    assert {key: trace.context for key, trace in found.items()} == contexts


def test_an_event_is_found_under_its_id_though_what_it_assumes_has_a_key():
    found = traces_in(event({**KEYLESS, "assume": [{"idempotency_key": "other"}]}))
    assert {key: each.context for key, each in found.items()} == dict.fromkeys(
        ("envelope", "other"), CONTEXT
    )


WORDS = st.text("a\"'\\{}:,/*# é", max_size=6)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(WORDS, WORDS, max_size=3), WORDS, st.integers(0, 2))
def test_any_context_is_read_as_json_reads_it(context, command, wrappings):
    body = json.dumps({"job": {"command": [command]}, **SENT, "context": context})
    for _ in range(wrappings):
        body = notification(body)
    assert {key: trace.context for key, trace in traces_in(body).items()} == {"k": context}


MANY = {f"a{n}": 1 for n in range(2000)}


def with_pattern(pattern):
    return spec(triggers={"t": {"template": "t", "event_pattern": {"source": ["x"], **pattern}}})


@pytest.mark.parametrize(
    "large",
    [
        with_pattern({"K" * 120_000: MANY}),
        with_pattern({"K" * 256: {"K" * 256: MANY}}),
        spec(queues={"K" * 120_000: MANY}),
        spec(labels={f"{n}{'😀' * 1000}": "" for n in range(40)}),
    ],
    ids=["long-key", "long-path", "long-name", "long-labels"],
)
def test_a_rejection_is_small_whatever_was_sent(plane, large):
    sent = request("apply_cluster", idempotency_key="k", spec=large)
    rejection = plane.send(json.dumps(sent, ensure_ascii=False))
    assert rejection.state == "REJECTED"
    assert len(json.dumps(rejection.model_dump())) < limits.ERROR_BYTES + 16 * 1024
