import importlib
import json
import re
from fnmatch import fnmatch
from pathlib import Path

import pytest

from hpcplane.deploy.template import shipped_template
from tests.infra.stack import listed, of_type, resolved, resources, statements

ROOT = Path(__file__).parents[2]
FUNCTIONS = of_type("AWS::Serverless::Function")
LONG_NAMES = {"AWS::StackName": "s" * 40, "AWS::Region": "ap-southeast-1", "AWS::Partition": "aws"}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_has_its_own_role_and_a_handler_that_exists(name):
    short = name.removesuffix("Function")
    assert FUNCTIONS[name]["Role"] == {"Fn::GetAtt": [f"{short}Role", "Arn"]}
    assert FUNCTIONS[name]["Handler"] == f"hpcplane.handlers.{short.lower()}.handler"
    assert callable(importlib.import_module(f"hpcplane.handlers.{short.lower()}").handler)


def test_table_outlives_the_stack_and_can_be_restored():
    table = resources()["Table"]
    assert table["DeletionPolicy"].startswith("Retain")
    assert table["UpdateReplacePolicy"] == "Retain"
    assert table["Properties"]["PointInTimeRecoverySpecification"]["PointInTimeRecoveryEnabled"]


def test_requests_are_redelivered_after_six_times_the_intake_timeout():
    defaults = {name: each["Default"] for name, each in shipped_template()["Parameters"].items()}
    assert defaults["RedeliverySeconds"] >= 6 * defaults["IntakeTimeoutSeconds"]


@pytest.mark.parametrize("name", of_type("AWS::IAM::ManagedPolicy"))
def test_managed_policy_fits_iams_limit(name):
    document = resolved(resources()[name]["Properties"]["PolicyDocument"], LONG_NAMES)
    assert len(json.dumps(document, separators=(",", ":"))) <= 6144


def test_nodes_can_never_have_the_control_planes_rights():
    boundary = resources()["NodeBoundary"]["Properties"]["PolicyDocument"]["Statement"]
    allowed = [action for each in boundary for action in listed(each["Action"])]
    control = {
        action
        for name in FUNCTIONS
        for each in statements(name.removesuffix("Function"))
        for action in listed(each["Action"])
        if not re.match(r"logs:|\w+:Describe", action)
    }
    assert "iam:PassRole" in control
    assert [a for a in control if any(fnmatch(a, pattern) for pattern in allowed)] == []


def test_no_role_of_the_stack_is_under_the_path_that_steps_may_pass():
    assert [name for name, role in of_type("AWS::IAM::Role").items() if "Path" in role] == []


def test_dashboard_is_json_and_shows_every_alarm():
    body = json.loads(resolved(resources()["Dashboard"]["Properties"]["DashboardBody"], {}))
    shown = {alarm for each in body["widgets"] for alarm in each["properties"].get("alarms", [])}
    assert shown == {f"{name}.Arn" for name in of_type("AWS::CloudWatch::Alarm")}


@pytest.mark.parametrize("name", of_type("AWS::CloudWatch::Alarm"))
def test_alarm_has_a_runbook(name):
    title = resolved(resources()[name]["Properties"]["AlarmName"], {"AWS::StackName": "STACK"})
    assert f"### {title}\n" in (ROOT / "docs" / "operations.md").read_text()
