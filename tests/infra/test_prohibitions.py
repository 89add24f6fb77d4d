"""What the functions and the nodes may not do. Each case has a near duplicate that is allowed, so
that none passes by a slip in its own wording."""

import re
from dataclasses import replace
from fnmatch import fnmatch

import pytest

from hpcplane.deploy.template import shipped_template
from hpcplane.model.backends.aws.pcs.users import SECRET_PREFIX
from tests.infra.iam_rules import CAPACITY_BLOCK_CHECKS, tag_keys
from tests.infra.policies import FUNCTIONS, Deployed, Question
from tests.support.plane import ACCOUNT, REGION


def arn(service, path):
    return f"arn:aws:{service}:{REGION}:{ACCOUNT}:{path}"


def secret(name):
    return arn("secretsmanager", f"secret:{name}-AbCdEf")


IAM = f"arn:aws:iam::{ACCOUNT}"
NODE_ROLE, STEP_ROLE = f"{IAM}:role/hpcplane/node", f"{IAM}:role/test-StepRole"
POLICY = "arn:aws:iam::aws:policy/CloudWatchAgentServerPolicy"
SHELL = f"arn:aws:ssm:{REGION}::document/AWS-RunShellScript"
FIXED_SCRIPT = arn("ssm", "document/hpcplane-slurm-read-pcs_1")
INSTANCE, LUSTRE = arn("ec2", "instance/i-1"), arn("fsx", "file-system/fs-1")
OURS = tag_keys("Resource", {"hpcplane:deployment": "test"})
THEIRS = tag_keys("Resource", {"hpcplane:deployment": "another"})
ALLOWED = tag_keys("Resource", {"hpcplane:allow": "true"})
TAGGING = tag_keys("Request", {"hpcplane:deployment": "test"})
BOUNDED = {"iam:PermissionsBoundary": f"{IAM}:policy/test-node-boundary"}
TO_EC2 = {"iam:PassedToService": "ec2.amazonaws.com"}
TO_EC2_IN_CHINA = {"iam:PassedToService": "ec2.amazonaws.com.cn"}
PROFILES = f"{IAM}:instance-profile"
BY_FSX = {"aws:CalledVia": ["fsx.amazonaws.com"], "aws:ResourceAccount": ACCOUNT}
THROUGH_FSX = {"kms:ViaService": f"fsx.{REGION}.amazonaws.com"}
OUR_NODE = {"ssm:resourceTag/hpcplane:deployment": "test"}
PCS_NODE = {"ssm:resourceTag/aws:pcs:cluster-id": "pcs_2"}
READERS = ("begin", "drift", "sweep", "query")
STACK = Deployed(
    {
        "AllowedPolicies": POLICY,
        "AllowedInstanceProfiles": f"{IAM}:instance-profile/lab",
        "AllowedInstanceRoles": f"{IAM}:role/team/other-name",
    }
)


def unless(allowed, **differences):
    """An allowed question, and the same with these fields changed."""
    return pytest.param(allowed, replace(allowed, **differences), id=allowed.action)


def check(policy, allowed, forbidden):
    assert (policy.allows(allowed), policy.allows(forbidden)) == (True, False)


@pytest.mark.parametrize(
    ("allowed", "forbidden"),
    [
        unless(Question("iam:CreateRole", NODE_ROLE, BOUNDED), context={}),
        unless(Question("iam:PutRolePolicy", NODE_ROLE, BOUNDED), context=OURS),
        unless(Question("iam:PutRolePolicy", NODE_ROLE, BOUNDED), resource=STEP_ROLE),
        unless(
            Question("iam:DeleteRole", NODE_ROLE, OURS), action="iam:DeleteRolePermissionsBoundary"
        ),
        unless(
            Question("iam:AttachRolePolicy", NODE_ROLE, BOUNDED | {"iam:PolicyARN": POLICY}),
            context=BOUNDED | {"iam:PolicyARN": "arn:aws:iam::aws:policy/AdministratorAccess"},
        ),
        unless(Question("iam:PassRole", NODE_ROLE, TO_EC2), resource=STEP_ROLE),
        unless(Question("iam:PassRole", f"{IAM}:role/lab", TO_EC2), resource=f"{IAM}:role/lab-2"),
        unless(Question("iam:PassRole", f"{IAM}:role/team/other-name", TO_EC2), context={}),
        # [AWSBatchFullAccess] It lists the profile's ARN as well as the role's.
        unless(Question("iam:PassRole", f"{PROFILES}/hpcplane/node"), resource=f"{PROFILES}/admin"),
        unless(Question("iam:PassRole", f"{PROFILES}/lab"), resource=f"{PROFILES}/lab-2"),
        # [terraform-aws-eks#3422] EC2 has another name in China.
        unless(Question("iam:PassRole", f"{IAM}:role/lab", TO_EC2_IN_CHINA), context={}),
        unless(
            Question("iam:PassRole", f"{IAM}:role/team/other-name", TO_EC2_IN_CHINA), context={}
        ),
        unless(Question("ec2:DeleteVpc", "vpc", OURS), context=THEIRS),
        unless(Question("ec2:CreateTags", "vpc", OURS), context=TAGGING),
        unless(Question("ec2:ModifyVpcEndpoint", arn("ec2", "vpc-endpoint/1"), OURS), context={}),
        unless(Question("ec2:DeletePlacementGroup", "group", OURS), context={}),
        unless(Question("ec2:RunInstances", INSTANCE, {"aws:ViaAWSService": "true"}), context={}),
        unless(Question("batch:DeleteJobQueue", "queue", OURS), context={}),
        unless(Question("elasticfilesystem:DeleteFileSystem", "fs", OURS), context=ALLOWED),
        unless(Question("fsx:DeleteFileSystem", LUSTRE, OURS), context=ALLOWED),
        unless(Question("fsx:CreateFileSystem", LUSTRE, TAGGING), context={}),
        unless(Question("fsx:CreateDataRepositoryAssociation", LUSTRE, OURS), context=TAGGING),
        unless(Question("pcs:DeleteCluster", "cluster", OURS), context=THEIRS),
        unless(Question("pcs:CreateComputeNodeGroup", "cluster", OURS), context=TAGGING),
        unless(Question("s3:GetObject", "arn:aws:s3:::data/a", BY_FSX), context=OURS),
        unless(
            Question("kms:Decrypt", arn("kms", "key/1"), ALLOWED | THROUGH_FSX), context=ALLOWED
        ),
        unless(
            Question("kms:Decrypt", arn("kms", "key/1"), ALLOWED | THROUGH_FSX), context=THROUGH_FSX
        ),
        unless(Question("ssm:SendCommand", INSTANCE, PCS_NODE), context={}),
        unless(Question("ssm:DeleteDocument", FIXED_SCRIPT, OURS), context=THEIRS),
        unless(
            Question("secretsmanager:GetSecretValue", secret("hpcplane/a")),
            resource=secret("pcs!slurm-secret"),
        ),
    ],
)
def test_a_step_may_not_reach_beyond_its_deployment(allowed, forbidden):
    check(STACK.role("step"), allowed, forbidden)


def test_without_allow_lists_a_step_attaches_no_policy_and_passes_no_role_of_others():
    step = Deployed().role("step")
    assert not step.allows(Question("iam:AttachRolePolicy", NODE_ROLE, BOUNDED))
    assert not step.allows(Question("iam:PassRole", f"{IAM}:role/lab", TO_EC2))


@pytest.mark.parametrize(
    ("file", "role"), [("template.yaml", "step"), ("account-role.yaml", "write")]
)
def test_a_step_may_make_a_node_group_in_a_capacity_block(file, role):
    assert set(CAPACITY_BLOCK_CHECKS) <= Deployed(file=file).role(role).granted


RULE = arn("events", "rule/test.1")
TO_THE_JOB_FUNCTION = {"events:TargetArn": [arn("lambda", "function:test-job")]}


@pytest.mark.parametrize(
    ("allowed", "forbidden"),
    [
        unless(Question("events:PutRule", RULE), resource=arn("events", "rule/test-sweep")),
        unless(
            Question("events:DeleteRule", RULE), resource=arn("events", "rule/test/test-requests")
        ),
        unless(
            Question("events:PutTargets", RULE, TO_THE_JOB_FUNCTION),
            context={"events:TargetArn": [arn("sqs", "queue")]},
        ),
        unless(Question("batch:SubmitJob", "queue", OURS), context=TAGGING),
        unless(Question("batch:TerminateJob", arn("batch", "job/1"), OURS), context={}),
        unless(Question("iam:PassRole", NODE_ROLE), resource=STEP_ROLE),
        unless(Question("ssm:SendCommand", INSTANCE, OUR_NODE), context=PCS_NODE),
        unless(
            Question("ssm:SendCommand", INSTANCE, {"ssm:resourceTag/hpcplane:allow": "true"}),
            context={},
        ),
        unless(Question("ssm:SendCommand", FIXED_SCRIPT), action="ssm:CreateDocument"),
    ],
)
def test_the_job_function_may_not_reach_beyond_its_jobs_and_rules(allowed, forbidden):
    check(STACK.role("job"), allowed, forbidden)


@pytest.mark.parametrize("function", READERS)
@pytest.mark.parametrize("file", ["template.yaml", "account-role.yaml"])
def test_a_reader_can_change_nothing_in_the_cloud_and_gets_no_shell(function, file):
    role = Deployed(file=file).role(function if file == "template.yaml" else "read")
    its_own = r"(dynamodb|states|xray):|events:PutEvents|logs:|sts:AssumeRole"
    others = {a for a in role.granted if not re.match(rf"{its_own}|[\w-]+:(Describe|Get|List)", a)}
    assert others == {"ssm:SendCommand"}
    check(role, Question("ssm:SendCommand", FIXED_SCRIPT), Question("ssm:SendCommand", SHELL))
    everything = OURS | OUR_NODE | PCS_NODE | BY_FSX
    for action, resource in (
        ("ssm:SendCommand", SHELL),
        ("ssm:SendCommand", arn("ssm", "document/theirs")),
        ("secretsmanager:GetSecretValue", secret("hpcplane/password")),
        ("ssm:GetParameter", arn("ssm", "parameter/password")),
        ("s3:GetObject", "arn:aws:s3:::data/a"),
    ):
        assert not role.allows(Question(action, resource, everything))


@pytest.mark.parametrize("function", sorted({*FUNCTIONS} - {*READERS, "step", "job"}))
def test_the_other_functions_cannot_reach_the_cloud_at_all(function):
    services = {action.partition(":")[0] for action in STACK.role(function).granted}
    assert services <= {"dynamodb", "events", "logs", "sqs", "states", "xray"}


def test_an_identity_token_is_for_alibaba_alone():
    def token(*audiences):
        return Question("sts:GetWebIdentityToken", "*", {"sts:IdentityTokenAudience": [*audiences]})

    check(STACK.role("step"), token("sts.aliyuncs.com"), token("sts.aliyuncs.com", "example.com"))


# Nodes and jobs. Whatever their own policies say, they have no more than the boundary.

NODE = {"hpcplane:deployment": "test", "hpcplane:cluster": "lab", "hpcplane:uid": "1111"}
OWN = tag_keys("Resource", NODE)
NEIGHBOURS = tag_keys("Resource", NODE | {"hpcplane:cluster": "other", "hpcplane:uid": "2222"})
TO_TASKS = {"iam:PassedToService": "ecs-tasks.amazonaws.com"}
# [recordings] Batch calls an environment's ECS cluster AWSBatch-ENVIRONMENT-UUID.
OWN_ECS, NEIGHBOURS_ECS, WEB_ECS = (
    arn("ecs", f"cluster/{name}")
    for name in ("AWSBatch-lab-q-1111-1-a-uuid", "AWSBatch-other-q-2222-1-a-uuid", "web")
)
MEMBER = arn("ecs", "container-instance/1")
PASSWORD = Question("secretsmanager:GetSecretValue", secret(f"{SECRET_PREFIX}ldap"))


@pytest.mark.parametrize(
    ("allowed", "forbidden"),
    [
        unless(Question("pcs:RegisterComputeNodeGroupInstance", "pcs", OWN), context=NEIGHBOURS),
        unless(Question("ecs:RegisterContainerInstance", OWN_ECS), resource=NEIGHBOURS_ECS),
        unless(Question("ecs:RegisterContainerInstance", OWN_ECS), resource=WEB_ECS),
        unless(Question("ecs:DeregisterContainerInstance", OWN_ECS), resource=WEB_ECS),
        unless(Question("ecs:SubmitTaskStateChange", OWN_ECS), resource=WEB_ECS),
        *(
            unless(
                Question(f"ecs:{verb}", MEMBER, {"ecs:cluster": OWN_ECS}),
                context={"ecs:cluster": NEIGHBOURS_ECS},
            )
            for verb in ("Poll", "StartTelemetrySession", "UpdateContainerInstancesState")
        ),
        unless(
            Question("ecs:TagResource", MEMBER, {"ecs:CreateAction": "RegisterContainerInstance"}),
            context={},
        ),
        unless(PASSWORD, resource=secret("hpcplane/alibaba-key")),
        unless(PASSWORD, resource=secret("pcs!slurm-secret")),
        unless(replace(PASSWORD, context=OWN), context=NEIGHBOURS),
        unless(Question("batch:SubmitJob", arn("batch", "job-queue/q"), OWN), context=NEIGHBOURS),
        unless(Question("batch:SubmitJob", arn("batch", "job-queue/q"), OWN), context={}),
        unless(Question("batch:TerminateJob", arn("batch", "job/1")), context=NEIGHBOURS),
        unless(Question("batch:TagResource", arn("batch", "job-queue/q"), OWN), context=NEIGHBOURS),
        unless(Question("batch:TagResource", arn("batch", "job-queue/q"), OWN), context={}),
        unless(
            Question("batch:TagResource", arn("batch", "job-queue/q"), OWN),
            context=OWN | {"aws:TagKeys": ["hpcplane:uid"]},
        ),
        unless(
            Question("batch:TagResource", arn("batch", "job/1"), {"aws:TagKeys": ["task"]}),
            context={"aws:TagKeys": ["task", "hpcplane:deployment"]},
        ),
        unless(
            Question("iam:PassRole", f"{IAM}:role/hpcplane/lab-1111-1-a", TO_TASKS),
            resource=f"{IAM}:role/hpcplane/other-2222-1-a",
        ),
        unless(
            Question("iam:PassRole", f"{IAM}:role/hpcplane/lab-1111-1-a", TO_TASKS), context=TO_EC2
        ),
        unless(
            Question("sts:AssumeRole", f"{IAM}:role/hpcplane/aws-pcs/lab-1111-1-a"),
            resource=f"{IAM}:role/hpcplane/aws-pcs/other-2222-1-a",
        ),
        unless(
            Question("s3:PutObject", "arn:aws:s3:::data/functions.zip"),
            resource=f"arn:aws:s3:::hpcplane-{ACCOUNT}-{REGION}/functions.zip",
        ),
        unless(Question("ssm:GetDocument", SHELL), action="ssm:SendCommand"),
    ],
)
def test_a_node_may_not_reach_beyond_its_cluster(allowed, forbidden):
    check(STACK.boundary(NODE), allowed, forbidden)


def test_nodes_share_no_other_right_of_the_control_plane_than_those_narrowed_above():
    control = {action for function in FUNCTIONS for action in STACK.role(function).granted}
    boundary = STACK.boundary(NODE).granted
    shared = {a for a in control if any(fnmatch(a, b) or fnmatch(b, a) for b in boundary)}
    jobs = ("DeregisterJobDefinition", "RegisterJobDefinition", "SubmitJob", "TagResource")
    assert {a for a in shared if not re.match(r"logs:|s3:|\w+:(Describe|List)", a)} == {
        *(f"batch:{verb}" for verb in (*jobs, "TerminateJob")),
        "iam:PassRole",
        "secretsmanager:GetSecretValue",
        "sts:AssumeRole",
    }


@pytest.mark.parametrize(
    ("action", "theirs", "ours"),
    [
        ("sqs:SendMessage", "results", "test-requests.fifo"),
        ("dynamodb:PutItem", "table/results", "table/test"),
        ("dynamodb:Query", "table/results/index/a", "table/test/index/listing"),
        ("events:PutEvents", "event-bus/default", "event-bus/test"),
        ("events:PutTargets", "rule/theirs", "rule/test/test-requests"),
        ("lambda:InvokeFunction", "function:theirs", "function:test-job"),
        ("states:StartExecution", "stateMachine:theirs", "stateMachine:test-teardown"),
        ("cloudformation:UpdateStack", "stack/theirs/1", "stack/test/1"),
    ],
)
def test_extra_actions_do_not_open_the_control_plane(action, theirs, ours):
    service = action.partition(":")[0]
    boundary = Deployed({"ExtraNodeActions": f"ec2:DescribeVolumes,{service}:*"}).boundary(NODE)
    check(boundary, Question(action, arn(service, theirs)), Question(action, arn(service, ours)))


@pytest.mark.parametrize("text", ["*", "*:*", "iam:CreateUser", "s3:GetObject,iam:*", "IAM:*"])
def test_extra_actions_cannot_be_iams(text):
    pattern = shipped_template()["Parameters"]["ExtraNodeActions"]["AllowedPattern"]
    assert re.fullmatch(pattern, "cloudwatch:PutMetricData,logs:*")
    assert not re.fullmatch(pattern, text)
