"""The models of stored choices have a field for every key, and write back the same JSON."""

import json
from pathlib import Path

import pytest

from hpcplane.model.old_defaults import all_old
from hpcplane.providers.alibaba.ehpc.stored import EhpcChoices
from hpcplane.providers.alibaba.lingjun.stored import LingjunChoices
from hpcplane.providers.google.stored import GoogleChoices
from tests.backends import scenarios
from tests.providers.alibaba.ehpc import console as ehpc
from tests.providers.alibaba.lingjun import by_hand as lingjun
from tests.providers.asking import importer
from tests.providers.google import by_hand as google
from tests.store.fixtures.generate import FIXTURES, read
from tests.store.test_stored_formats import unknown_fields
from tests.trust.life import CLUSTER, Life

MODELS = {
    "alibaba-ehpc": EhpcChoices,
    "alibaba-lingjun": LingjunChoices,
    "google-cluster-director": GoogleChoices,
}
RELEASED = [
    *(FIXTURES / f"format-1/clusters/{n}.json" for n in ("ehpc", "lingjun", "google")),
    *(Path(__file__).parents[1] / f"safety/released/{n}.json" for n in ("lingjun", "google")),
]


def assert_round_trip(backend, choices):
    model = MODELS[backend]
    assert list(unknown_fields(model.model_validate(all_old(choices)))) == []
    later = choices | {"network": choices["network"] | {"later": 1}, "later": [None]}
    assert model.model_validate(later).model_dump(exclude_unset=True) == later


@pytest.mark.parametrize("file", RELEASED, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_released_choices_round_trip(file):
    stored = next(json.loads(row.body) for row in read(file) if row.key[1] == "CLUSTER")
    assert_round_trip(stored["backend"], stored["choices"])


@pytest.mark.parametrize(
    "scenario", [each for each in scenarios() if each.backend in MODELS], ids=lambda each: each.name
)
def test_new_and_updated_choices_round_trip(scenario):
    life = Life(scenario)
    for phase in ("create", "update"):
        assert life.plane.submit(life.request(phase)).error is None
        assert_round_trip(scenario.backend, life.plane.store.cluster(CLUSTER).choices)


def ehpc_cluster(plane):
    console = ehpc.Console(plane)
    console.tag_manager(id_ := console.cluster())
    return importer("alibaba", ehpc.REGION)(plane, id_)


def lingjun_cluster(plane):
    return importer("alibaba", lingjun.REGION)(plane, lingjun.Console(plane).make_cluster())


def google_cluster(plane):
    google.make_cluster(plane)
    return importer(**google.PLACE)(plane, "lab")


@pytest.mark.parametrize("import_one", [ehpc_cluster, lingjun_cluster, google_cluster])
def test_imported_choices_round_trip(plane, import_one):
    assert import_one(plane).error is None
    cluster = plane.store.cluster("demo")
    assert_round_trip(cluster.backend, cluster.choices)
