"""A template as it would be deployed, and what its policies then answer."""

import json
import re
from dataclasses import dataclass, field
from functools import cache, cached_property

from ministack.core import iam_evaluator

from hpcplane.deploy.template import shipped_template
from tests.support.plane import ACCOUNT, REGION

FUNCTIONS = tuple(
    name.removesuffix("Function").lower()
    for name, resource in shipped_template()["Resources"].items()
    if resource["Type"] == "AWS::Serverless::Function"
)
_NOTHING = object()
_template = cache(shipped_template)


@dataclass(frozen=True)
class Question:
    action: str
    resource: str = "*"
    context: dict = field(default_factory=dict)

    def __hash__(self):
        return hash((self.action, self.resource))


class Policy:
    """`tags` are the principal's, which a statement may use as variables."""

    def __init__(self, statements, tags=None):
        text = json.dumps({"Statement": statements})
        for key, value in (tags or {}).items():
            text = text.replace(f"${{aws:PrincipalTag/{key}}}", value)
        self._statements = iam_evaluator.parse_policy_document(text)
        self.granted = {a for s in self._statements if s.effect == "Allow" for a in s.actions}

    def allows(self, question):
        context = iam_evaluator.EvalContext(
            principal_arn="",
            principal_type="AssumedRole",
            principal_account=question.context.get("aws:ResourceAccount", ""),
            action=question.action,
            resource_arn=question.resource,
            region="",
            service_context={key.lower(): value for key, value in question.context.items()},
        )
        return iam_evaluator.evaluate(context, [self._statements]).decision == "Allow"


class Deployed:
    """References to what is not in `given`, nor a parameter, stand for themselves."""

    def __init__(self, given=(), file="template.yaml", account=ACCOUNT):
        self._template = _template(file)
        parameters = self._template["Parameters"].items()
        self._names = {
            **{name: str(each["Default"]) for name, each in parameters if "Default" in each},
            **dict.fromkeys(("AWS::StackName", "Deployment"), "test"),
            **dict.fromkeys(("AWS::Region", "DeploymentRegion"), REGION),
            "AWS::Partition": "aws",
            "AWS::AccountId": account,
            "AWS::NoValue": _NOTHING,
            "NodeBoundary": f"arn:aws:iam::{account}:policy/test-node-boundary",
            **dict(given),
        }

    @cached_property
    def resources(self):
        listed = self._template["Resources"].items()
        return {name: self._value(each.get("Properties", {})) for name, each in listed}

    def policies(self, role):
        """By name, the statements of each policy of a role such as "step"."""
        properties = self.resources[f"{role.title()}Role"]
        managed = {name: self.resources[name] for name in properties["ManagedPolicyArns"]}
        inline = {f"{role}/{each['PolicyName']}": each for each in properties.get("Policies", [])}
        return {name: p["PolicyDocument"]["Statement"] for name, p in (managed | inline).items()}

    def role(self, role):
        return Policy([each for listed in self.policies(role).values() for each in listed])

    def boundary(self, tags):
        return Policy(self.resources["NodeBoundary"]["PolicyDocument"]["Statement"], tags)

    def environment(self, function):
        own = self.resources[f"{function.title()}Function"].get("Environment", {})
        shared = self._value(self._template["Globals"]["Function"]["Environment"])
        return shared["Variables"] | own.get("Variables", {})

    def _value(self, value):
        if isinstance(value, list):
            return [item for item in map(self._value, value) if item is not _NOTHING]
        if not isinstance(value, dict):
            return value
        match {key: self._value(item) for key, item in value.items()}:
            case {"Ref": name}:
                return self._names.get(name, name)
            case {"Fn::GetAtt": parts}:
                return self._value({"Ref": ".".join(parts)})
            case {"Fn::Sub": text}:
                filled = re.sub(r"\$\{([^!].*?)\}", lambda at: self._value({"Ref": at[1]}), text)
                return filled.replace("${!", "${")
            case {"Fn::If": [condition, *_]}:
                holds = self._value(self._template["Conditions"][condition])
                return self._value(value["Fn::If"][1 if holds else 2])
            case {"Fn::Equals": [left, right]}:
                return left == right
            case {"Fn::Not": [holds]}:
                return not holds
            case {"Fn::Split": [separator, text]}:
                return text.split(separator)
            case {"Fn::Join": [separator, parts]}:
                return separator.join(parts)
            case plain:
                assert not any(key.startswith("Fn::") for key in plain), f"No rule for {plain}"
                return plain
