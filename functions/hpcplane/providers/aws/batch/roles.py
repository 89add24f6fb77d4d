"""The roles of a Batch cluster: its nodes', and with `access` its jobs'."""

from collections.abc import Iterator

from hpcplane.engine.blueprint import Resource
from hpcplane.engine.design import Design
from hpcplane.model.base import Json
from hpcplane.model.people import Access
from hpcplane.providers.aws import tags
from hpcplane.providers.aws.batch.stored import BatchChoices
from hpcplane.providers.aws.iam.access import PULL, access_statements, pull_statements
from hpcplane.providers.aws.iam.entity import PATH
from hpcplane.providers.aws.iam.policies import allow, role_resource
from hpcplane.providers.aws.nodes.identity import identity_resources

JOB_ROLE = "cluster.job_role"

NODE_ACTIONS = (
    "ec2:DescribeTags",
    "ecr:GetAuthorizationToken",
    "ecs:DeregisterContainerInstance",
    "ecs:DiscoverPollEndpoint",
    "ecs:ListTagsForResource",
    "ecs:Poll",
    "ecs:RegisterContainerInstance",
    "ecs:StartTelemetrySession",
    "ecs:SubmitAttachmentStateChanges",
    "ecs:SubmitContainerStateChange",
    "ecs:SubmitTaskStateChange",
    "ecs:TagResource",
    "ecs:UpdateContainerInstancesState",
    "logs:CreateLogStream",
    "logs:PutLogEvents",
)
# How Nextflow and Snakemake follow their jobs, and find the machine that each ran on.
_WATCHING = (
    "batch:DescribeComputeEnvironments",
    "batch:DescribeJobDefinitions",
    "batch:DescribeJobQueues",
    "batch:DescribeJobs",
    "batch:ListJobs",
    "ec2:DescribeInstances",
    "ecs:DescribeContainerInstances",
    "ecs:DescribeTasks",
)
_DEFINING = (
    "batch:DeregisterJobDefinition",
    "batch:RegisterJobDefinition",
    "batch:SubmitJob",
    "batch:TagResource",
)
_STEERING = ("batch:CancelJob", "batch:SubmitJob", "batch:TagResource", "batch:TerminateJob")
_TASKS = "ecs-tasks.amazonaws.com"


def node_identity(design: Design) -> list[Resource]:
    chosen, access = design.chosen(BatchChoices), design.spec.access
    own = f"arn:{chosen.partition}:ecr:*:{chosen.account}:repository/*"
    pulls = [
        *pull_statements(design, access.ecr if access and access.ecr else [own]),
        # Other accounts' repositories, such as AWS's own, decide for themselves who may pull.
        {"Effect": "Allow", "Action": list(PULL), "NotResource": own},
    ]
    return identity_resources(design, NODE_ACTIONS, statements=pulls)


def job_role(design: Design, access: Access) -> Resource:
    statements = access_statements(design, access)
    if access.submit_jobs:
        statements += _submitting(design)
    return role_resource(design, JOB_ROLE, trusted=_TASKS, statements=statements)


def _submitting(design: Design) -> Iterator[Json]:
    chosen = design.chosen(BatchChoices)
    partition, account = chosen.partition, chosen.account
    owner, place = design.owner, f"{design.spec.region}:{account}"
    batch = f"arn:{partition}:batch:{place}"
    imported = (each.imported.job_queue.name for each in chosen.queues.values() if each.imported)
    names = [f"{owner.cluster}_*", *sorted(imported)]
    # Anyone may give a queue such a name, so it must have our tag as well.
    ours = {"StringEquals": {f"aws:ResourceTag/{tags.UID}": owner.uid}}
    yield allow(
        ["batch:SubmitJob"], [f"{batch}:job-queue/{name}" for name in names], Condition=ours
    )
    yield allow(["batch:SubmitJob"], [f"{batch}:job-definition/*"], Condition=ours)
    prefixes = ("nf-", "snakejob-", f"{owner.cluster}_")
    yield allow(_DEFINING, [f"{batch}:job-definition/{prefix}*" for prefix in prefixes])
    yield allow(_STEERING, [f"{batch}:job/*"])
    yield allow(_WATCHING, ["*"])
    yield allow(["logs:GetLogEvents"], [f"arn:{partition}:logs:{place}:log-group:/aws/batch/job:*"])
    # The role has no name yet, so match all of this cluster's. Only this one trusts ECS tasks.
    yield allow(
        ["iam:PassRole"],
        [f"arn:{partition}:iam::{account}:role{PATH}*-{owner.uid}-*"],
        Condition={"StringEquals": {"iam:PassedToService": ["batch.amazonaws.com", _TASKS]}},
    )
