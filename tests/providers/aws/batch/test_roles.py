"""What the job role and the node role allow, by IAM's rules of matching."""

import re

import pytest

from hpcplane.providers.aws.batch.provider import PROVIDER
from tests.providers.aws.batch.test_choices import OWNER, design, findings

BATCH = "arn:aws:batch:us-east-1:123456789012"
ECR = "arn:aws:ecr:us-east-1:123456789012:repository"
IAM = "arn:aws:iam::123456789012:role/hpcplane"
S3 = "arn:aws:s3:::"
OURS = {"aws:ResourceTag/hpcplane:uid": OWNER.uid}
TO_TASKS = {"iam:PassedToService": "ecs-tasks.amazonaws.com"}
ACCESS = {
    "s3": [
        {"prefix": "s3://data"},
        {"prefix": "s3://work/runs/", "mode": "write"},
        {"prefix": "s3://odd/a?${aws:userid}"},
    ],
    "ecr": ["team/solver"],
    "submit_jobs": True,
}


def listed(value):
    return value if isinstance(value, list) else [value]


def matches(patterns, text):
    wild = {"*": ".*", "?": "."}
    for pattern in listed(patterns):
        parts = re.findall(r"\$\{[*?$]\}|.", pattern)
        if re.fullmatch("".join(wild.get(p) or re.escape(p[len(p) // 2]) for p in parts), text):
            return True
    return False


def allows(role, action, arn, context):
    """Unless the context says otherwise, the resource is the account's own, and has the tag."""
    context = {
        "aws:ResourceAccount": "123456789012",
        "aws:ResourceTag/hpcplane:allow": "true",
    } | context
    return any(
        matches(each["Action"], action)
        and matches(each.get("Resource", "*"), arn)
        and not matches(each.get("NotResource", []), arn)
        and all(
            (context.get(key) in listed(values))
            == {"StringEquals": True, "StringNotEquals": False}[operator]
            for operator, tests in each.get("Condition", {}).items()
            for key, values in tests.items()
        )
        for policy in role.properties["policies"].values()
        for each in policy["Statement"]
    )


def blueprint(aws, **fields):
    return PROVIDER.blueprint(design(aws, {"q": {}}, **fields))


def test_jobs_reach_what_access_names_and_nothing_beside_it(aws):
    made = blueprint(aws, access=ACCESS)
    role = made.resources[made.outputs["roles"]["job"].address]
    assert role.properties["boundary"] == aws.deployment.settings["NODE_BOUNDARY_ARN"]
    assert role.properties["trust"]["Statement"][0]["Principal"] == {
        "Service": "ecs-tasks.amazonaws.com"
    }
    cases = [
        (True, "s3:GetObject", f"{S3}data/a/b", {}),
        (False, "s3:PutObject", f"{S3}data/a/b", {}),
        (False, "s3:GetObject", f"{S3}data-other/a", {}),
        (True, "s3:PutObject", f"{S3}work/runs/1", {}),
        (True, "s3:GetObject", f"{S3}work/runs/1", {}),
        (True, "s3:ListBucket", f"{S3}work", {}),
        (False, "s3:GetObject", f"{S3}work/runs-old/1", {}),
        (True, "s3:GetObject", S3 + "odd/a?${aws:userid}/1", {}),
        (False, "s3:GetObject", S3 + "odd/ab${aws:userid}/1", {}),
        (True, "ecr:BatchGetImage", f"{ECR}/team/solver", {}),
        (False, "ecr:BatchGetImage", f"{ECR}/other", {}),
        (True, "batch:SubmitJob", f"{BATCH}:job-queue/lab_q", OURS),
        (False, "batch:SubmitJob", f"{BATCH}:job-queue/lab_hand_made", {}),
        (False, "batch:SubmitJob", f"{BATCH}:job-queue/lab-2_q", OURS),
        (False, "batch:TagResource", f"{BATCH}:job-queue/lab_hand_made", {}),
        (True, "batch:RegisterJobDefinition", f"{BATCH}:job-definition/nf-ubuntu", {}),
        (True, "batch:SubmitJob", f"{BATCH}:job-definition/snakejob-def-all-1:1", {}),
        (False, "batch:SubmitJob", f"{BATCH}:job-definition/payroll:1", {}),
        (True, "iam:PassRole", f"{IAM}/lab-{OWNER.uid}-1-abcdef", TO_TASKS),
        (False, "iam:PassRole", f"{IAM}/lab-{OWNER.uid}-1-abcdef", {}),
        (False, "iam:PassRole", f"{IAM}/other-ba9876543210-1-abcdef", TO_TASKS),
    ]
    assert [case for case in cases if allows(role, *case[1:]) != case[0]] == []


def test_there_is_no_job_role_without_access_and_no_submitting_unless_asked(aws):
    assert "job" not in blueprint(aws).outputs["roles"]
    assert blueprint(aws, access={}).resources["cluster.job_role"].properties["policies"] == {}
    role = blueprint(aws, access=ACCESS | {"submit_jobs": False}).resources["cluster.job_role"]
    assert not allows(role, "batch:SubmitJob", f"{BATCH}:job-queue/lab_q", OURS)


@pytest.mark.parametrize("access", [None, ACCESS], ids=["any-repository", "named"])
def test_nodes_read_their_scripts_and_pull_the_named_repositories(aws, access):
    made = blueprint(aws, access=access, post_install=[{"url": "s3://ops/setup.sh"}])
    role = made.resources["cluster.node_role"]
    assert allows(role, "s3:GetObject", f"{S3}ops/setup.sh", {})
    assert not allows(role, "s3:GetObject", f"{S3}ops/other", {})
    assert allows(role, "ecr:BatchGetImage", f"{ECR}/team/solver", {})
    assert allows(role, "ecr:BatchGetImage", f"{ECR.replace('1234', '4321')}/pytorch", {})
    assert allows(role, "ecr:BatchGetImage", f"{ECR}/other", {}) == (access is None)
    untagged = {"aws:ResourceTag/hpcplane:allow": None}
    assert not allows(role, "ecr:BatchGetImage", f"{ECR}/team/solver", untagged)


def test_a_closed_network_lets_jobs_reach_batch_and_promises_no_cli(aws):
    made = blueprint(aws, access=ACCESS, network={"internet": "none"})
    assert "network.endpoints.batch" in made.resources
    assert "aws_cli_path" not in made.outputs


def test_a_policy_that_iam_would_refuse_for_its_length_is_refused_first(aws):
    long = [{"prefix": f"s3://data/{number}{'x' * 900}"} for number in range(6)]
    assert findings(aws, {}, access={"s3": long}) == {"spec": "INVALID_REQUEST"}
