"""A template as it would be deployed, and what its policies then answer."""

import json
from dataclasses import dataclass, field
from functools import cache

from ministack.core import iam_evaluator

from hpcplane.deploy.resolved import Resolved
from hpcplane.deploy.template import shipped_template
from tests.support.plane import ACCOUNT, REGION

FUNCTIONS = tuple(
    name.removesuffix("Function").lower()
    for name, resource in shipped_template()["Resources"].items()
    if resource["Type"] == "AWS::Serverless::Function"
)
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
            principal_arn=question.context.get("aws:PrincipalArn", ""),
            principal_type="AssumedRole",
            principal_account=question.context.get("aws:ResourceAccount", ""),
            action=question.action,
            resource_arn=question.resource,
            region="",
            service_context={key.lower(): value for key, value in question.context.items()},
        )
        return iam_evaluator.evaluate(context, [self._statements]).decision == "Allow"


class Deployed(Resolved):
    def __init__(self, given=(), file="template.yaml", account=ACCOUNT):
        names = {
            **dict.fromkeys(("AWS::StackName", "Deployment"), "test"),
            **dict.fromkeys(("AWS::Region", "DeploymentRegion"), REGION),
            "AWS::Partition": "aws",
            "AWS::AccountId": account,
            "NodeBoundary": f"arn:aws:iam::{account}:policy/test-node-boundary",
        }
        super().__init__(_template(file), names | dict(given))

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
        return self.variables(f"{function.title()}Function")
