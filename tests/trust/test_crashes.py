"""The part of the crash matrix that fits in CI. benchmarks/crashes.py runs all of it."""

import pytest

from hpcplane.model.backends import backends
from hpcplane.providers.aws.network.vpc import Vpc
from tests.backends import scenarios
from tests.trust import crashes
from tests.trust.life import Life

BY_NAME = {scenario.name: scenario for scenario in scenarios()}


def test_every_back_end_has_a_scenario():
    assert {scenario.backend for scenario in BY_NAME.values()} == set(backends())


@pytest.mark.parametrize("name", BY_NAME)
@pytest.mark.slow
def test_interrupted_writes_leave_exactly_the_blueprint(name):
    life = Life.rehearsed(BY_NAME[name])
    for phase in life.phases:
        points, census = crashes.undisturbed(life, phase)
        assert any(point[1] not in crashes.CONTROL_PLANE for point in points)
        # The table's writes are the engine's, and much the same on every back end.
        sample = crashes.sample_of_cases if name == "batch" else crashes.lost_answers
        crashes.together(life, phase, sample(points), census)
        life.live_through(phase)


def test_a_broken_tag_lookup_fails_the_matrix(monkeypatch):
    life = Life(BY_NAME["batch"])
    points, census = crashes.undisturbed(life, "create")
    cases = [case for case in crashes.every_case(points) if case[0][2][0] == "CreateVpc"]
    assert crashes.one_by_one(life, "create", cases, census) == []

    monkeypatch.setattr(Vpc, "find", lambda *_: [])
    failed = {failure.split()[0] for failure in crashes.one_by_one(life, "create", cases, census)}
    assert failed == {"dies_after", "lands_late", "response_lost"}
    with pytest.raises(AssertionError, match="census"):
        crashes.together(life, "create", crashes.lost_answers(points), census)


def test_a_duplicate_step_that_starts_another_groups_task_only_makes_lingjun_wait():
    life = Life(BY_NAME["lingjun"])
    points, census = crashes.undisturbed(life, "create")
    cases = [(point, crashes.runs_twice) for point in points if point[2][0] == "ExtendCluster"]
    assert cases
    assert crashes.one_by_one(life, "create", cases, census) == []
