"""Writes account-role.yaml from template.yaml, so that their grants cannot drift apart.

Run `python infra/generate.py` after changing a policy.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from hpcplane.deploy.template import Template, shipped_template

OUTPUT = Path(__file__).with_name("account-role.yaml")

# By the end of each role's name: the parameter that says who may assume it, and their functions.
ROLES = {
    "read": ("ReadingRoleArns", ("Begin", "Drift", "Sweep", "Query")),
    "write": ("StepRoleArn", ("Step",)),
    "jobs": ("JobRoleArn", ("Job",)),
}
# Functions make these calls in the deployment's own account, wherever the cluster is.
_AT_HOME = re.compile(r"(dynamodb|events|lambda|sqs|states|sts|xray):|logs:(CreateLog|PutLog)")
# The ends of the names of policies that are used at home although their actions do not show it.
_POLICIES_AT_HOME = ("OtherCloudsPolicy",)
_RENAMED = {"AWS::StackName": "Deployment", "AWS::Region": "DeploymentRegion"}
_ROLE_ARN = "arn:[a-z-]+:iam::[0-9]{12}:role/.+"
_PARAMETERS = {
    "Deployment": ("String", "[A-Za-z][A-Za-z0-9-]{0,39}", "The name of hpcplane's stack."),
    "DeploymentRegion": ("String", "[a-z0-9-]+", "The Region of that stack."),
    "ReadingRoleArns": ("CommaDelimitedList", _ROLE_ARN, "That stack's output of this name."),
    "StepRoleArn": ("String", _ROLE_ARN, "That stack's output of this name."),
    "JobRoleArn": ("String", _ROLE_ARN, "That stack's output of this name."),
}
_HEADER = "# Made from template.yaml by `python infra/generate.py`. Do not edit.\n"


def account_template(main: Template) -> Template:
    resources = {"NodeBoundary": main["Resources"]["NodeBoundary"]}
    for access, (trusted, functions) in ROLES.items():
        policies = dict(each for function in functions for each in _cloud_policies(main, function))
        resources |= policies
        resources[f"{access.title()}Role"] = _role(access, trusted, list(policies))
    conditions = _used(main["Conditions"], resources)
    own = {
        name: {"Type": type_, "AllowedPattern": pattern, "Description": description}
        for name, (type_, pattern, description) in _PARAMETERS.items()
    }
    template = {
        "AWSTemplateFormatVersion": "2010-09-09",
        "Description": "The roles through which a deployment of hpcplane makes clusters here",
        "Parameters": own | _used(main["Parameters"], [resources, conditions]),
        **({"Conditions": conditions} if conditions else {}),
        "Resources": resources,
    }
    text = json.dumps(template)
    for old, new in _RENAMED.items():
        text = text.replace(old, new)
    renamed: Template = json.loads(text)
    return renamed


def rendered() -> str:
    return _HEADER + yaml.safe_dump(
        account_template(shipped_template()), sort_keys=False, width=120
    )


def _cloud_policies(main: Template, function: str) -> Iterator[tuple[str, Any]]:
    role = main["Resources"][f"{function}Role"]["Properties"]
    managed = {each["Ref"]: main["Resources"][each["Ref"]] for each in role["ManagedPolicyArns"]}
    inline = {
        f"{function}{re.sub(r'[^A-Za-z0-9]', '', each['PolicyName'].title())}Policy": {
            "Type": "AWS::IAM::ManagedPolicy",
            "Properties": each,
        }
        for each in role.get("Policies", [])
    }
    for name, policy in (managed | inline).items():
        document = policy["Properties"]["PolicyDocument"]
        statements = list(filter(_is_for_the_cloud, document["Statement"]))
        if statements and not name.endswith(_POLICIES_AT_HOME):
            properties = {"PolicyDocument": document | {"Statement": statements}}
            yield name, policy | {"Properties": properties}


def _is_for_the_cloud(statement: Any) -> bool:
    if "Fn::If" in statement:
        return any(map(_is_for_the_cloud, statement["Fn::If"][1:]))
    named = statement.get("Action", [])
    actions = named if isinstance(named, list) else [named]
    at_home = {bool(_AT_HOME.match(str(action))) for action in actions}
    if len(at_home) > 1:
        raise ValueError(f"{actions} are for both the control plane and the cloud. Split them.")
    return at_home == {False}


def _role(access: str, trusted: str, policies: list[str]) -> dict[str, Any]:
    trust = {"Effect": "Allow", "Principal": {"AWS": {"Ref": trusted}}, "Action": "sts:AssumeRole"}
    return {
        "Type": "AWS::IAM::Role",
        "Properties": {
            "RoleName": {"Fn::Sub": "${Deployment}-${DeploymentRegion}-" + access},
            "AssumeRolePolicyDocument": {"Version": "2012-10-17", "Statement": [trust]},
            "ManagedPolicyArns": [{"Ref": name} for name in policies],
        },
    }


def _used(declared: dict[str, Any], within: Any) -> dict[str, Any]:
    """The parameters or conditions that `within` refers to, and those that they refer to."""
    words = set(
        re.findall(r'(?:"Ref": "|"Condition": "|"Fn::If": \["|\$\{)(\w+)', json.dumps(within))
    )
    found = {name: each for name, each in declared.items() if name in words}
    rest = {name: each for name, each in declared.items() if name not in found}
    return found | _used(rest, found) if found else {}


if __name__ == "__main__":
    OUTPUT.write_text(rendered(), "utf-8")
