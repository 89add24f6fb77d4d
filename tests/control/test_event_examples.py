"""The outgoing examples in events/bus, against their schemas and against what is published."""

from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from hpcplane.model import events
from hpcplane.model.schema import json_schema
from tests.control.scene import (
    EXAMPLES,
    HOME,
    api_call,
    cloud_event,
    example,
    open_port,
    request,
    spec,
)
from tests.support.plane import Plane

OUTGOING = [
    "out-operation-succeeded",
    "out-operation-failed",
    "out-operation-rejected",
    "out-drift-detected",
    "out-drift-cleared",
    "out-expiry-warning",
]


def story(plane):
    """By example, the event that a cluster's life ends each chapter with."""
    told = []
    whole = spec(storage={"home": HOME}, expiry={"after": "8h"})
    plane.apply("lab", whole, idempotency_key="lab-create-1", context={"ticket": "4711"})
    told.append(plane.events[-1])
    plane.submit(request("delete_cluster", idempotency_key="lab-delete-1", expected_generation=7))
    told.append(plane.events[-1])
    plane.submit(request("add_queue", idempotency_key="lab-create-1", name="gpu"))
    told.append(plane.events[-1])
    cloud_event(plane, api_call(open_port(plane)))
    plane.run()
    told.append(plane.events[-1])
    plane.succeed("repair_cluster", "lab")
    plane.run()
    told.append(plane.events[-1])
    plane.pass_time(7.5 * 3600, sweep_every=900)
    told.append(plane.events[-1])
    return dict(zip(OUTGOING, told, strict=True))


@pytest.fixture(scope="module")
def published():
    return story(Plane())


def shape(value):
    """The fields and their types. Ids, times and wording are free to differ."""
    if isinstance(value, dict):
        return {key: shape(child) for key, child in value.items()}
    return [shape(child) for child in value] if isinstance(value, list) else type(value)


def without_outputs(detail):
    """They are the back end's own, and grow with it."""
    return (
        detail | {"result": {**detail["result"], "outputs": {}}} if detail.get("result") else detail
    )


@pytest.mark.parametrize("name", OUTGOING)
def test_an_outgoing_example_fits_its_schema_and_is_what_is_published(name, published):
    shown, real = example(name), published[name]
    assert (shown["source"], shown["detail-type"]) == (events.SOURCE, real["detail-type"])
    schema = json_schema(shown["detail-type"])
    for detail in (shown["detail"], real["detail"]):
        Draft202012Validator(schema).validate(detail)
        assert detail.keys() == schema["properties"].keys()
    assert shape(without_outputs(shown["detail"])) == shape(without_outputs(real["detail"]))
    for field in ("state", "drifted", "sequence"):
        assert shown["detail"].get(field) == real["detail"].get(field)


def test_every_outgoing_event_has_an_example():
    shown = {example(path.stem)["detail-type"] for path in EXAMPLES.glob("out-*.json")}
    assert shown >= events.DETAILS.keys() - {"Job State Change"}


def test_every_example_is_named_by_a_test():
    tests = "".join(path.read_text() for path in Path(__file__).parents[1].rglob("*.py"))
    assert [path.name for path in EXAMPLES.glob("*.json") if path.stem not in tests] == []
