import importlib
import json
from pathlib import Path

import pytest

from hpcplane.deploy.template import shipped_template
from tests.infra.stack import of_type, resolved, resources

ROOT = Path(__file__).parents[2]
FUNCTIONS = of_type("AWS::Serverless::Function")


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


def test_no_role_of_the_stack_is_under_the_path_that_steps_may_pass():
    assert [name for name, role in of_type("AWS::IAM::Role").items() if "Path" in role] == []


def test_dashboard_is_json_and_shows_every_alarm():
    body = json.loads(resolved(resources()["Dashboard"]["Properties"]["DashboardBody"], {}))
    shown = {alarm for each in body["widgets"] for alarm in each["properties"].get("alarms", [])}
    assert shown == {f"{name}.Arn" for name in of_type("AWS::CloudWatch::Alarm")}


@pytest.mark.parametrize("name", of_type("AWS::CloudWatch::Alarm"))
def test_alarm_has_a_runbook(name):
    title = resolved(resources()[name]["Properties"]["AlarmName"], {"AWS::StackName": "STACK"})
    assert f"## {title}\n" in (ROOT / "docs/how-to/runbooks.md").read_text()
