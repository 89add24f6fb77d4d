from dataclasses import replace

import pytest

from hpcplane.handlers.sweep import on_event
from tests.control.scene import example, raising, request
from tests.support.plane import Plane
from tests.support.workflows import InjectedError

ENDED, SCHEDULE = example("in-execution-ended"), example("in-sweep-schedule")


@pytest.fixture
def plane():
    """With an operation on each of two clusters, whose executions were stopped."""
    plane = Plane()
    plane.send(request("repair_cluster", idempotency_key="lab-create-1"))
    plane.send(request("repair_cluster", "other", idempotency_key="other"))
    plane.stop_executions()
    return plane


def ended(plane):
    return [plane.operation(key).ended for key in ("lab-create-1", "other")]


def test_the_news_of_a_stopped_execution_frees_its_lane_at_once(plane):
    next_key = plane.send(request("repair_cluster", "third")).idempotency_key
    plane.invoke("sweep", on_event, ENDED)
    assert ended(plane) == [True, False]
    assert plane.operation("lab-create-1").error.reason == "INTERRUPTED"
    assert not plane.operation(next_key).ended


@pytest.mark.parametrize("given", [None, '{"task": "fleet"}', '{"key": "absent"}'])
def test_an_execution_without_an_operation_is_of_no_concern(plane, given):
    plane.invoke("sweep", on_event, ENDED | {"detail": ENDED["detail"] | {"input": given}})
    assert ended(plane) == [False, False]


def test_the_schedule_frees_every_lane_and_reports_the_oldest_operation(plane):
    plane.now += 90
    plane.invoke("sweep", on_event, SCHEDULE)
    plane.invoke("sweep", on_event, SCHEDULE)
    assert ended(plane) == [True, True]
    assert [value for name, value in plane.metrics if name == "OldestOperationSeconds"] == [90, 0]


def test_a_task_that_fails_does_not_stop_the_others(plane):
    plane.interceptors.append(raising(InjectedError(), "StartExecution", 1))
    plane.invoke("sweep", on_event, SCHEDULE)
    assert sorted(ended(plane)) == [False, True]


def test_an_item_that_cannot_be_read_does_not_stop_the_others(plane):
    partition = plane.table.partitions["OPERATION#lab-create-1"]
    partition["OPERATION"] = replace(partition["OPERATION"], format=99)
    plane.invoke("sweep", on_event, SCHEDULE)
    assert plane.operation("other").ended
