import pytest
import yaml

from tests.backends import scenarios
from tests.providers.aws.batch.hand_made import HandMade
from tests.providers.google import by_hand as google


@pytest.fixture
def round_trip(hpcplane, plane, tmp_path):
    def run(cluster):
        before, file = plane.cluster(cluster), tmp_path / "exported.yaml"
        file.write_text(hpcplane("export", cluster).out, encoding="utf-8")
        planned = hpcplane("plan", file, "--exit-code", "--json")
        assert (planned.code, planned.json["changes"]) == (0, [])
        assert hpcplane("submit", file).code == 0
        after = plane.cluster(cluster)
        assert (after.spec, after.generation) == (before.spec, before.generation)
        return yaml.safe_load(file.read_text(encoding="utf-8"))

    return run


@pytest.mark.parametrize("scenario", scenarios(), ids=lambda scenario: scenario.name)
def test_an_export_applies_with_an_empty_plan(plane, round_trip, scenario):
    plane.settings |= scenario.settings
    plane.apply("lab", scenario.spec(plane))
    round_trip("lab")


def test_an_imported_batch_queue_is_exported_too(plane, round_trip):
    HandMade(plane.cloud, lambda: plane.pass_time(300)).queue("Nightly", weights={"a": 0.5, "b": 2})
    plane.succeed("import_cluster", "lab", source={"ids": ["Nightly"]})
    assert round_trip("lab")["spec"]["queues"].keys() == {"nightly"}


def test_an_imported_slurm_cluster_is_exported_too(plane, round_trip):
    google.make_cluster(plane)
    plane.succeed("import_cluster", "lab", source={**google.PLACE, "ids": ["lab"]})
    assert round_trip("lab")["spec"]["queues"].keys() == {"main", "cheap"}


def test_an_export_has_no_defaults_and_keeps_what_yaml_might_misread(hpcplane, plane, round_trip):
    spec = {
        "description": "no: é # 12:00:00",
        "labels": {"on": "1e3", "version": "22.10"},
        "network": {"internet": "public"},
        "queues": {"cpu": {}},
        "job_templates": {"hello": {"command": "echo a\n\techo 'b' \n"}},
    }
    plane.apply("lab", spec | {"provider": "aws", "queues": {"cpu": {"min_nodes": 0}}})
    request = {"action": "apply_cluster", "cluster": "lab", "spec": {"region": "us-east-1", **spec}}
    assert round_trip("lab") == hpcplane("export", "lab", "--json").json == request


def test_a_cluster_that_is_not_there_prints_no_request(hpcplane, plane):
    ran = hpcplane("export", "lab")
    assert (ran.code, ran.out) == (1, "")
