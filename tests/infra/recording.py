"""Runs a scenario and notes what IAM would be asked, and what else the functions rely on."""

import json
from dataclasses import dataclass, field

from hpcplane.deploy.template import shipped_template
from hpcplane.model.base import snake_case
from hpcplane.providers.alibaba import credentials
from tests.infra.iam_rules import cloud_questions, rule_question
from tests.infra.policies import Question
from tests.support.plane import ACCOUNT, REGION
from tests.trust.forking import in_child

_PARAMETERS = {snake_case(name).upper(): name for name in shipped_template()["Parameters"]}
_CONTROL_PLANE = ("dynamodb", "states", "events")
# Functions ask these of their own account, to reach other clouds.
_AT_HOME = ("secretsmanager", "sts")
_OTHER_CLOUDS = ("alibaba-", "google-")


@dataclass(frozen=True)
class Asked:
    function: str
    question: Question
    # The template's parameters, as pairs, that the scenario's settings stand for.
    parameters: tuple
    # The cluster's account, or None for a call that is made at home wherever the cluster is.
    account: str | None


@dataclass
class Recording:
    asked: set = field(default_factory=set)
    # Pairs of a function and an environment variable that it read.
    settings: set = field(default_factory=set)
    # Of each policy that a step gave to a role: the role's tags, and the statements.
    given: list = field(default_factory=list)

    def watch(self, plane):
        # Small pages and throttling would only repeat calls.
        plane.cloud.faults.page_size, plane.cloud.faults.rate_limits = None, False
        _Watcher(self, plane)
        return plane

    def aside(self, work):
        """Run `work` in a fork, and keep only its result and what it asked."""
        result, asked = in_child(lambda: (work(), self.asked))
        self.asked |= asked
        return result


class _Watcher:
    def __init__(self, recording, plane):
        self._recording, self._plane, self._function = recording, plane, None
        plane.settings = _Settings(plane, recording.settings)
        plane.interceptors.append(self._any_call)
        plane.cloud.interceptors.append(self._cloud_call)

    def _any_call(self, made, proceed):
        self._sign_in_afresh()
        if made.service in _CONTROL_PLANE:
            self._note(_control_questions(made), None)
        return proceed()

    def _cloud_call(self, call, proceed):
        cloud = self._plane.cloud
        if self._plane.invocation and not call.service.startswith(_CONTROL_PLANE + _OTHER_CLOUDS):
            cloud.world.catch_up()
            account = None if call.service in _AT_HOME else call.account
            self._note(cloud_questions(call, cloud), account)
            if call.operation == "PutRolePolicy":
                roles = cloud.world.region(call.account, "global").listed("role")
                statements = json.loads(call.params["PolicyDocument"])["Statement"]
                self._recording.given.append((roles[call.params["RoleName"]].tags, statements))
        return proceed()

    def _sign_in_afresh(self):
        """Each function is a process of its own, so none can use the keys of another."""
        function = self._plane.invocation[0]
        if function != self._function:
            credentials._keys.clear()
        self._function = function

    def _note(self, questions, account):
        settings, function = self._plane.settings.items(), self._plane.invocation[0]
        parameters = tuple((_PARAMETERS[k], v) for k, v in settings if k in _PARAMETERS)
        parameters = tuple(pair for pair in parameters if pair[0] != "CloudEndpoint")
        self._recording.asked.update(Asked(function, q, parameters, account) for q in questions)


class _Settings(dict):
    def __init__(self, plane, read):
        super().__init__(plane.settings)
        self._plane, self._read = plane, read

    def __getitem__(self, name):
        self._note(name)
        return super().__getitem__(name)

    def get(self, name, default=None):
        self._note(name)
        return super().get(name, default)

    def _note(self, name):
        if self._plane.invocation:
            self._read.add((self._plane.invocation[0], name))


def _control_questions(made):
    if made.service == "states":
        prefix = f"arn:aws:states:{REGION}:{ACCOUNT}"
        yield Question("states:StartExecution", f"{prefix}:stateMachine:test-{made.params}")
        yield Question("states:DescribeExecution", f"{prefix}:execution:test-{made.params}:name")
    elif made.service == "events" and made.operation != "PutEvents":
        yield rule_question(made, REGION, ACCOUNT)
    elif made.service == "events":
        yield Question("events:PutEvents", "EventBus.Arn")
    elif made.operation == "QueryIndex":
        yield Question("dynamodb:Query", "Table.Arn/index/listing")
    elif made.operation == "TransactWriteItems":
        for write in made.params:
            verb = "Put" if write.row else "Delete" if write.delete else "ConditionCheck"
            yield Question(f"dynamodb:{verb}Item", "Table.Arn")
    else:
        yield Question(f"dynamodb:{made.operation}", "Table.Arn")
