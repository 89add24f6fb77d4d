"""Every call that a function makes over a cluster's life, against its role in the template."""

from collections import defaultdict
from fnmatch import fnmatch

import pytest

from hpcplane.providers.aws.batch.roles import NODE_ACTIONS
from hpcplane.sandbox.cloud import Call
from tests.infra.iam_rules import Question, Role, cloud_questions, rule_question
from tests.infra.scenarios import SCENARIOS
from tests.infra.stack import listed, resources
from tests.support.plane import ACCOUNT, REGION, Plane

pytestmark = pytest.mark.xdist_group("permissions")

NAMES = {
    "AWS::StackName": "test",
    "AWS::Partition": "aws",
    "AWS::Region": REGION,
    "AWS::AccountId": ACCOUNT,
    "NodeBoundary": f"arn:aws:iam::{ACCOUNT}:policy/test-node-boundary",
}
FUNCTIONS = ("intake", "forward", "begin", "step", "finish", "drift", "sweep", "trigger")
FUNCTIONS += ("job", "query")
READS = resources()["CloudReadPolicy"]["Properties"]["PolicyDocument"]["Statement"][0]["Action"]

# Why a function may hold a grant that no scenario uses: (functions, actions, reason).
UNUSED = [
    (FUNCTIONS, ("logs:*", "xray:*"), "Lambda makes these calls for the function"),
    (FUNCTIONS, ("sts:AssumeRole",), "made as a client is built; see test_account_role.py"),
    (("intake",), ("sqs:*",), "the event source mapping makes them"),
    (("forward",), ("sqs:SendMessage",), "its one call; the sandbox's tests enforce it"),
    (("job",), ("sqs:SendMessage",), "Lambda sends its dead letters in its name"),
    (("step",), ("iam:AttachRolePolicy",), "Batch's node role has an inline policy only"),
    (
        ("begin", "drift", "sweep"),
        READS,
        "imports, plans, job counts and searches for strays may observe any kind, as steps do",
    ),
    (
        ("intake", "finish", "sweep", "trigger", "job"),
        ("dynamodb:ConditionCheckItem", "dynamodb:DeleteItem"),
        "parts of the store's one transaction call; PutItem can already do as much harm",
    ),
]


def control_questions(made):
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


@pytest.fixture(scope="module")
def asked():
    """Each function's questions to IAM, over all the scenarios."""
    questions = defaultdict(list)
    for scenario in SCENARIOS:
        plane = Plane()

        def record(made, proceed, plane=plane):
            if made.service in ("dynamodb", "states", "events"):
                new = control_questions(made)
            else:
                call = Call(made.service, made.operation, made.params, REGION, ACCOUNT)
                new = cloud_questions(call, plane.cloud.inventory)
            questions[made.function] += [q for q in new if q not in questions[made.function]]
            return proceed()

        plane.interceptors.append(record)
        scenario(plane)
    return questions


@pytest.mark.parametrize("function", FUNCTIONS)
def test_nothing_used_is_missing(asked, function):
    role = Role(function, NAMES)
    assert [question for question in asked[function] if not role.allows(question)] == []


@pytest.mark.parametrize("function", FUNCTIONS)
def test_each_unused_grant_has_a_reason(asked, function):
    excused = [pattern for who, actions, _ in UNUSED if function in who for pattern in actions]
    unused = Role(function, NAMES).granted - {question.action for question in asked[function]}
    assert sorted(a for a in unused if not any(fnmatch(a, pattern) for pattern in excused)) == []


def test_the_boundary_allows_all_that_nodes_are_given():
    boundary = resources()["NodeBoundary"]["Properties"]["PolicyDocument"]["Statement"]
    allowed = [action for each in boundary for action in listed(each["Action"])]
    assert [a for a in NODE_ACTIONS if not any(fnmatch(a, pattern) for pattern in allowed)] == []


NODE_ROLE = f"arn:aws:iam::{ACCOUNT}:role/hpcplane/node"
OURS = {"aws:ResourceTag/hpcplane:deployment": "test"}


@pytest.mark.parametrize(
    "question",
    [
        Question("iam:CreateRole", NODE_ROLE),
        Question("iam:PutRolePolicy", NODE_ROLE, OURS | {"iam:PermissionsBoundary": "another"}),
        Question("iam:DeleteRolePermissionsBoundary", NODE_ROLE, OURS),
        Question("iam:PassRole", f"arn:aws:iam::{ACCOUNT}:role/test-StepRole"),
        Question("ec2:DeleteVpc", "vpc", {"aws:ResourceTag/hpcplane:deployment": "another"}),
        Question("ec2:CreateTags", "vpc", {"aws:RequestTag/hpcplane:deployment": "test"}),
        Question("batch:DeleteJobQueue", "queue"),
        Question(
            "elasticfilesystem:DeleteFileSystem", "fs", {"aws:ResourceTag/hpcplane:allow": "true"}
        ),
    ],
    ids=lambda question: question.action,
)
def test_a_step_may_not_reach_beyond_its_deployment(question):
    assert not Role("step", NAMES).allows(question)


RULE = f"arn:aws:events:{REGION}:{ACCOUNT}:rule"


@pytest.mark.parametrize(
    "question",
    [
        Question("events:PutRule", f"{RULE}/test-sweep"),
        Question("events:DeleteRule", f"{RULE}/test/test-requests"),
        Question("events:PutTargets", f"{RULE}/test.1", {"events:TargetArn": ["arn:aws:sqs:::q"]}),
        Question("batch:SubmitJob", "queue", {"aws:RequestTag/hpcplane:deployment": "test"}),
        Question("batch:TerminateJob", f"arn:aws:batch:{REGION}:{ACCOUNT}:job/theirs"),
        Question("iam:PassRole", f"arn:aws:iam::{ACCOUNT}:role/test-StepRole"),
    ],
    ids=lambda question: question.action,
)
def test_the_job_function_may_not_reach_beyond_its_jobs_and_rules(question):
    assert not Role("job", NAMES).allows(question)
