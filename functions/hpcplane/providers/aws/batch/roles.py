"""The roles of a Batch cluster: its nodes', and with `access` its jobs'."""

from collections.abc import Iterator

from hpcplane.engine.blueprint import Resource
from hpcplane.engine.design import Design
from hpcplane.model import old_defaults, old_roles
from hpcplane.model.base import Json
from hpcplane.model.people import Access
from hpcplane.providers.aws import tags
from hpcplane.providers.aws.batch.stored import BatchChoices
from hpcplane.providers.aws.iam.access import PULL, access_statements, pull_statements
from hpcplane.providers.aws.iam.entity import PATH
from hpcplane.providers.aws.iam.policies import allow, role_resource
from hpcplane.providers.aws.nodes.identity import identity_resources

JOB_ROLE = "cluster.job_role"

_ANYWHERE = (
    "ec2:DescribeTags",
    "ecr:GetAuthorizationToken",
    "ecs:DiscoverPollEndpoint",
    "logs:CreateLogStream",
    "logs:PutLogEvents",
)
_JOINING = (
    "ecs:DeregisterContainerInstance",
    "ecs:RegisterContainerInstance",
    "ecs:SubmitAttachmentStateChanges",
    "ecs:SubmitContainerStateChange",
    "ecs:SubmitTaskStateChange",
)
_SERVING = ("ecs:Poll", "ecs:StartTelemetrySession", "ecs:UpdateContainerInstancesState")
_TAG, _READ_TAGS = "ecs:TagResource", "ecs:ListTagsForResource"
# By partition, where AWS publishes its Deep Learning Containers to everyone. Any other account
# may trust the cluster's account and not the sender, so `access.ecr` must name its repositories.
_PUBLISHERS = {"aws": "763104351884", "aws-cn": "727897471807"}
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
    pulls = pull_statements(design, access.ecr if access and access.ecr else [own])
    if not old_defaults.is_new(design.choices, old_roles.NODE_RIGHTS):
        others = {"Effect": "Allow", "Action": list(PULL), "NotResource": own}
        actions = sorted([*_ANYWHERE, *_JOINING, *_SERVING, _TAG, _READ_TAGS])
        return identity_resources(design, actions, statements=[*pulls, others])
    if publisher := _PUBLISHERS.get(chosen.partition):
        pulls.append(allow(PULL, [f"arn:{chosen.partition}:ecr:*:{publisher}:repository/*"]))
    return identity_resources(design, _ANYWHERE, statements=[*_agent(design), *pulls])


def _agent(design: Design) -> Iterator[Json]:
    """Batch names an ECS cluster after its compute environment, whose name has the uid."""
    chosen = design.chosen(BatchChoices)
    cluster, instance, task = (
        f"arn:{chosen.partition}:ecs:{design.spec.region}:{chosen.account}:"
        f"{type_}/*-{design.owner.uid}-*"
        for type_ in ("cluster", "container-instance", "task")
    )
    yield allow(_JOINING, [cluster])
    yield allow(_SERVING, ["*"], Condition={"ArnLike": {"ecs:cluster": cluster}})
    on_joining = {"StringEquals": {"ecs:CreateAction": "RegisterContainerInstance"}}
    yield allow([_TAG], ["*"], Condition=on_joining)
    yield allow([_READ_TAGS], [instance, task])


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
    submit = ["batch:SubmitJob"]
    if old_defaults.is_new(design.choices, old_roles.TAGGED_JOBS):
        submit.append("batch:TagResource")  # Batch checks a job's tags on all that it names.
    yield allow(submit, [f"{batch}:job-queue/{name}" for name in names], Condition=ours)
    yield allow(submit, [f"{batch}:job-definition/*"], Condition=ours)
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
