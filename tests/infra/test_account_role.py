"""The template for other accounts, and the policies for senders and readers."""

import re

import pytest
from cfnlint.api import lint_file

from hpcplane.deploy.template import shipped_template
from infra import generate
from tests.infra.stack import listed, resolved, resources, statements

ACCOUNT_ROLES = shipped_template("account-role.yaml")["Resources"]
NAMES = {"AWS::StackName": "hpc", "AWS::Region": "eu-west-1", "AWS::Partition": "aws"}
THERE = {"Deployment": "hpc", "DeploymentRegion": "eu-west-1", "AWS::Partition": "aws"}
ACCESS = {"step": "write", "job": "jobs"} | dict.fromkeys(
    ("begin", "drift", "sweep", "query"), "read"
)


def actions_of(policy):
    document = policy["Properties"]["PolicyDocument"]
    return {action for each in document["Statement"] for action in listed(each.get("Action", []))}


def test_the_file_is_current():
    assert generate.OUTPUT.read_text() == generate.rendered(), "Run python infra/generate.py"


def test_cfn_lint_finds_nothing():
    assert lint_file(generate.OUTPUT) == []


def test_the_boundary_has_the_same_name_and_grants_in_every_account():
    ours, theirs = resources()["NodeBoundary"], ACCOUNT_ROLES["NodeBoundary"]
    assert resolved(theirs, THERE) == resolved(ours, NAMES)
    assert "ManagedPolicyName" in ours["Properties"]


@pytest.mark.parametrize("function", ACCESS)
def test_a_function_may_assume_only_its_own_role_and_only_in_allowed_accounts(function):
    role = ACCOUNT_ROLES[f"{ACCESS[function].title()}Role"]["Properties"]
    name = resolved(role["RoleName"], THERE)
    (grant,) = (s for s in statements(function) if s.get("Action") == "sts:AssumeRole")
    assert resolved(grant["Resource"], NAMES) == f"arn:aws:iam::*:role/{name}"
    allowed = {"Fn::Split": [",", {"Ref": "AllowedAccounts"}]}
    assert grant["Condition"] == {"StringEquals": {"aws:ResourceAccount": allowed}}

    template = shipped_template()
    own = resources()[f"{function.title()}Function"]["Properties"].get("Environment", {})
    given = template["Globals"]["Function"]["Environment"]["Variables"] | own.get("Variables", {})
    assert "{ACCOUNT_ROLE_PREFIX}-{ACCOUNT_ACCESS}".format(**resolved(given, NAMES)) == name

    (trust,) = role["AssumeRolePolicyDocument"]["Statement"]
    output = template["Outputs"][trust["Principal"]["AWS"]["Ref"]]["Value"]
    assert f"{function.title()}Role.Arn" in resolved(output, {}).split(",")
    assert len(role["ManagedPolicyArns"]) <= 10  # IAM's default quota.


def test_the_role_for_reading_changes_nothing():
    policies = ACCOUNT_ROLES["ReadRole"]["Properties"]["ManagedPolicyArns"]
    actions = {a for policy in policies for a in actions_of(ACCOUNT_ROLES[policy["Ref"]])}
    assert "ec2:DescribeVpcs" in actions
    # Slurm is read through a document that holds a fixed script.
    assert {a for a in actions if not re.search(":(Describe|Get|List)", a)} <= {"ssm:SendCommand"}


def test_a_sender_may_only_send_and_a_reader_only_read():
    find = {"cloudformation:DescribeStacks"}
    assert actions_of(resources()["SenderPolicy"]) == find | {"sqs:SendMessage"}
    reads = {"dynamodb:GetItem", "dynamodb:Query", "lambda:InvokeFunction", "logs:FilterLogEvents"}
    assert actions_of(resources()["ReaderPolicy"]) == find | reads
