"""The models of stored choices read and write the JSON of release 0.1.0."""

import json
from pathlib import Path

import pytest
from pydantic import BaseModel

from hpcplane.model.old_defaults import all_old
from hpcplane.providers.aws.batch.stored import BatchChoices
from hpcplane.providers.aws.pcs.stored import PcsChoices
from tests.providers.aws.batch import hand_made as batch
from tests.providers.aws.pcs import hand_made as pcs
from tests.providers.aws.pcs.site import Site

TESTS = Path(__file__).parents[2]
RELEASED = [
    *sorted(TESTS.glob("store/fixtures/format-1/clusters/batch*.json")),
    TESTS / "store/fixtures/format-1/clusters/pcs.json",
    TESTS / "safety/released/batch.json",
]


def untyped_keys(value):
    if isinstance(value, BaseModel):
        yield from value.model_extra
        value = dict(value)
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from untyped_keys(child)


def assert_round_trip(choices):
    model = PcsChoices if "slurm_version" in choices else BatchChoices
    read = model.model_validate(choices)
    assert read.as_json() == choices
    assert list(untyped_keys(read)) == []
    later = choices | {"of_a_later_release": [1]}
    assert model.model_validate(later).as_json() == later


@pytest.mark.parametrize("file", RELEASED, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_released_choices_round_trip_with_no_untyped_key(file):
    bodies = [row["body"] for row in json.loads(file.read_text())]
    stored = [body["choices"] for body in bodies if body.get("choices")]
    assert stored
    for choices in stored:
        assert_round_trip(choices)


def make_batch_queue(site):
    limit = {"reason": "CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY", "state": "RUNNABLE"}
    limits = [limit | {"maxTimeSeconds": 600, "action": "CANCEL"}]
    batch.HandMade(site.cloud).queue("Theirs", jobStateTimeLimitActions=limits)


def make_pcs_cluster(site):
    made = pcs.HandMade(site.aws, lambda seconds: None)
    made.cluster(**pcs.custom(JobRequeue="0"))
    made.queue("Normal", made.group("Compute", 1, 4, ("c5.large", "c6i.large")))
    made.group("login", 1, 1)


@pytest.mark.parametrize("make", [make_batch_queue, make_pcs_cluster])
def test_imported_choices_round_trip_with_no_untyped_key(make):
    site = Site(time_scale=0)
    make(site)
    site.succeed("import_cluster", "demo", source={"provider": "aws", "ids": ["Theirs"]})
    assert_round_trip(all_old(site.store.cluster("demo").choices))
