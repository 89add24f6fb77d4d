import json
import re
from pathlib import Path

import pytest

from hpcplane.control.polling import MOST_TURNS
from hpcplane.deploy.template import shipped_template
from tests.infra.stack import of_type, resolved

INFRA = Path(__file__).parents[2] / "infra"
PROPERTIES = {
    name.removesuffix("Machine").lower(): properties
    for name, properties in of_type("AWS::Serverless::StateMachine").items()
}
MACHINES = {
    name: json.loads((INFRA / properties["DefinitionUri"]).read_text())
    for name, properties in PROPERTIES.items()
}
# History events of a state on AWS: entered and exited, and for a task scheduled, started, ended.
EVENTS = {"Task": 5, "Parallel": 4, "Map": 4}


def children(state):
    return state.get("Branches", []) + ([state["ItemProcessor"]] if state["Type"] == "Map" else [])


def scopes(machine):
    yield machine
    for state in machine["States"].values():
        for child in children(state):
            yield from scopes(child)


def successors(state):
    rules = [state, *state.get("Choices", []), *state.get("Catch", [])]
    return {rule[key] for rule in rules for key in ("Next", "Default") if key in rule}


def reachable(scope, start, without=None):
    seen, ahead = set(), {start}
    while ahead := ahead - seen - {without}:
        seen |= ahead
        ahead = {name for each in ahead for name in successors(scope["States"][each])}
    return seen


def tasks(machine):
    return {
        name: state
        for scope in scopes(MACHINES[machine])
        for name, state in scope["States"].items()
        if state["Type"] == "Task"
    }


def longest_history(scope):
    total = 0
    for name, state in scope["States"].items():
        loops = any(name in reachable(scope, after) for after in successors(state))
        total += EVENTS.get(state["Type"], 2) * (MOST_TURNS if loops else 1)
        total += state.get("MaxConcurrency", 1) * sum(
            2 + longest_history(c) for c in children(state)
        )
    return total


def most_retries(task):
    return sum(retrier["MaxAttempts"] for retrier in task["Retry"])


def test_provision_has_the_named_steps():
    stages = {name: t.get("Parameters", {}).get("stage") for name, t in tasks("provision").items()}
    assert stages == {
        "Begin": None,
        "CreateVpc": "network",
        "MountNas": "storage",
        "CreateCluster": "cluster",
        "CreateGateways": "gateways",
        "AddQueue": "queues",
        "Prune": "prune",
        "Finish": None,
    }


@pytest.mark.parametrize("machine", MACHINES)
def test_every_state_is_reachable_and_named_once(machine):
    names = [name for scope in scopes(MACHINES[machine]) for name in scope["States"]]
    assert len(names) == len(set(names))
    for scope in scopes(MACHINES[machine]):
        assert reachable(scope, scope["StartAt"]) == set(scope["States"])


@pytest.mark.parametrize(("machine", "name"), [(m, name) for m in MACHINES for name in tasks(m)])
def test_task_retries_catches_and_outlasts_its_function(machine, name):
    task = tasks(machine)[name]
    assert "Lambda.TooManyRequestsException" in task["Retry"][0]["ErrorEquals"]
    assert task["Retry"][-1]["ErrorEquals"] == ["States.ALL"]
    assert all(r["BackoffRate"] > 1 and r["JitterStrategy"] == "FULL" for r in task["Retry"])
    assert [(c["ErrorEquals"], c["ResultPath"]) for c in task["Catch"]] == [
        (["States.ALL"], "$.crash")
    ]

    template = shipped_template()
    variable = re.fullmatch(r"\$\{(\w+)\}", task["Resource"])[1]
    function = PROPERTIES[machine]["DefinitionSubstitutions"][variable]["Fn::GetAtt"][0]
    assert {"LambdaInvokePolicy": {"FunctionName": {"Ref": function}}} in PROPERTIES[machine][
        "Policies"
    ]
    settings = template["Globals"]["Function"] | template["Resources"][function]["Properties"]
    limits = {name: each.get("MaxValue") for name, each in template["Parameters"].items()}
    assert task["TimeoutSeconds"] > resolved(settings["Timeout"], limits)


@pytest.mark.parametrize("machine", ["provision", "teardown"])
def test_no_execution_ends_without_finish(machine):
    scope = MACHINES[machine]
    before_finish = reachable(scope, scope["StartAt"], without="Finish")
    assert [name for name in before_finish if not successors(scope["States"][name])] == []
    assert "Parameters" not in scope["States"]["Finish"]


@pytest.mark.parametrize("machine", MACHINES)
def test_no_branch_or_item_can_fail_its_siblings(machine):
    _, *inner = scopes(MACHINES[machine])
    assert "Fail" not in {state["Type"] for scope in inner for state in scope["States"].values()}


@pytest.mark.parametrize("machine", ["provision", "teardown"])
def test_history_fits_when_every_step_takes_every_turn(machine):
    retries = sum(3 * 4 * most_retries(task) for task in tasks(machine).values())
    assert MOST_TURNS * 9 < longest_history(MACHINES[machine]) < 25_000 - retries
