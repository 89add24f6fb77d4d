"""tests/support/workflows.py against the shipped machines.

Given the answers that the functions gave in a real execution, the mirror must pass through the
same states as often and in the same order. The benchmarks' counts rest on that.
"""

import json
from collections import defaultdict, deque
from itertools import pairwise

import pytest

from hpcplane.control.polling import DONE
from tests.end_to_end.site import eventually, example
from tests.infra.test_state_machines import MACHINES, scopes, successors
from tests.support.plane import Plane

pytestmark = [pytest.mark.sandbox, pytest.mark.xdist_group("end_to_end")]

FORKS = ("Foundations", "Queues", "Batches")
# The task of each branch, by the name in its answers.
BRANCHES = {
    "storage": "MountNas",
    "cluster": "CreateCluster",
    "gateways": "CreateGateways",
    "queues": "AddQueue",
    "batch": "CheckBatch",
}


def history(site, execution):
    arn = execution["executionArn"]
    eventually(lambda: site.machines.describe_execution(executionArn=arn)["status"] == "SUCCEEDED")
    pages = site.machines.get_paginator("get_execution_history").paginate(executionArn=arn)
    return [event for page in pages for event in page["events"]]


def input_of(site, execution):
    described = site.machines.describe_execution(executionArn=execution["executionArn"])
    return json.loads(described["input"])


def mirrored(machine, state, events):
    """The states that the mirror enters when its functions answer as the real ones did."""
    answers, outer = defaultdict(deque), None
    for event in events:
        outer = event.get("stateEnteredEventDetails", {}).get("name", outer)
        if event["type"] == "TaskSucceeded":
            answer = json.loads(event["taskSucceededEventDetails"]["output"])
            if outer not in FORKS:
                answers[outer].append(answer)
            elif answer["outcome"] == "wait":
                answers[BRANCHES[answer["name"]]].append(answer)
    plane = Plane()
    plane.invoke = lambda *_: (answers[plane.states[-1]] or deque([DONE])).popleft()
    plane.start(machine, "replay", state)
    plane.run()
    return plane.states


def branch_of(state):
    return next((task for task in BRANCHES.values() if state.startswith(task)), None)


def assert_mirrored(site, machine, execution):
    events = history(site, execution)
    real = [
        event.get("stateEnteredEventDetails", {}).get("name", "(task)")
        for event in events
        if event["type"].endswith(("StateEntered", "TaskScheduled"))
    ]
    states = mirrored(machine, input_of(site, execution), events)
    defined = {
        n: state for scope in scopes(MACHINES[machine]) for n, state in scope["States"].items()
    }
    # Of a branch, the emulator's history shows the tasks alone.
    shown = []
    for state in states:
        shown += [] if branch_of(state) else [state]
        shown += ["(task)"] if defined[state]["Type"] == "Task" else []
    assert shown == real
    # So its other states are held to the definition.
    for task in BRANCHES.values():
        path = [state for state in states if branch_of(state) == task]
        if task != "CheckBatch" or path.count("CheckBatchEnded") == 1:
            assert all(to in successors(defined[at]) for at, to in pairwise(path))
            assert not path or not successors(defined[path[-1]])
    return states


def test_the_mirror_passes_the_states_of_the_shipped_machines(site):
    for name, machine in (
        ("create-cluster", "provision"),
        ("check-drift", "drift"),
        ("delete-cluster", "teardown"),
    ):
        request = example(name, "mirrored") | {"idempotency_key": f"mirrored-{machine}"}
        site.succeed(request)
        (execution,) = (
            each
            for each in site.executions(machine)
            if input_of(site, each).get("key") == request["idempotency_key"]
        )
        assert len(assert_mirrored(site, machine, execution)) >= 4
        if machine == "drift":
            fleet = site.machines.start_execution(
                stateMachineArn=execution["stateMachineArn"], input='{"task": "fleet"}'
            )
            assert "CheckBatch" in assert_mirrored(site, machine, fleet)
