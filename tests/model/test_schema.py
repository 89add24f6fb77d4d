import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from docs.generate import PAGE, page
from hpcplane.client import read_files
from hpcplane.model import events
from hpcplane.model.errors import Reason
from hpcplane.model.schema import json_schema

EXAMPLES = sorted(p for p in (Path(__file__).parents[2] / "events").iterdir() if p.suffix != ".md")
REQUEST_FILES = [p for p in EXAMPLES if p.is_file() and "action" in yaml.safe_load(p.read_text())]


@pytest.fixture(scope="module")
def validator():
    return Draft202012Validator(json_schema())


@pytest.mark.parametrize("path", REQUEST_FILES, ids=lambda path: path.name)
def test_each_example_is_valid_and_fits_the_schema(path, validator):
    validator.validate(yaml.safe_load(path.read_text()))
    (request,) = read_files(path).checked()
    validator.validate([{"$schema": "request.schema.json", **request.as_sent()}])


@pytest.mark.parametrize(
    "queues",
    [
        {"Bad Name": {}},
        {"cpu": {"max_node": 1}},
        {"cpu": {"max_nodes": 0}},
        {"cpu": {"fair_share": {"shares": {"a": 0}}}},
    ],
    ids=json.dumps,
)
def test_the_schema_refuses_what_the_models_refuse(queues, validator):
    request = {"action": "create_cluster", "cluster": "lab", "spec": {"queues": {"cpu": {}}}}
    assert validator.is_valid(request)
    assert not validator.is_valid({**request, "spec": {"queues": queues}})


@pytest.mark.parametrize("detail_type", events.DETAILS)
def test_each_event_has_a_schema_that_requires_its_sequence(detail_type):
    schema = json_schema(detail_type)
    Draft202012Validator.check_schema(schema)
    assert {"cluster", "sequence"} <= set(schema["required"])


def test_the_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "Run: python docs/generate.py"


def test_the_reference_explains_every_reason():
    text = PAGE.with_name("errors.md").read_text(encoding="utf-8")
    assert [reason for reason in Reason if f"| `{reason}` |" not in text] == []
