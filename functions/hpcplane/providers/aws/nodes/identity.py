"""The role that a cluster's nodes run as, and its instance profile."""

from collections.abc import Sequence

from hpcplane.engine.blueprint import Ref, Resource, Stage
from hpcplane.engine.design import Design
from hpcplane.model import old_defaults, old_roles
from hpcplane.model.base import Json
from hpcplane.model.errors import Reason, RefusedError
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.iam.access import s3_statements
from hpcplane.providers.aws.iam.allow_lists import name_of
from hpcplane.providers.aws.iam.entity import PATH
from hpcplane.providers.aws.iam.instance_profile import InstanceProfile
from hpcplane.providers.aws.iam.policies import account_of, allow, literal, role_resource
from hpcplane.providers.aws.iam.sources import S3, s3_scripts
from hpcplane.providers.aws.tags import desired_tags

ROLE = "cluster.node_role"
PROFILE = "cluster.instance_profile"

_EC2 = "ec2.amazonaws.com"
# The id ends in the session's name. [IAM guide: reference_policies_variables]
_NOT_JOBS = {"StringNotLike": {"aws:userid": "*:jobs-*"}}
# Nodes have no key pair. This is how an administrator gets a shell on one.
_SESSION_MANAGER = (
    "ssm:UpdateInstanceInformation",
    "ssmmessages:CreateControlChannel",
    "ssmmessages:CreateDataChannel",
    "ssmmessages:OpenControlChannel",
    "ssmmessages:OpenDataChannel",
)


def choose_boundary(aws: Aws) -> str:
    if boundary := aws.deployment.settings.get("NODE_BOUNDARY_ARN"):
        # Each account that clusters may use has a policy of the same name.
        return boundary.replace(f"::{account_of(boundary)}:", f"::{aws.account}:", 1)
    raise RefusedError.because(
        Reason.NOT_ALLOWED,
        "This deployment has no NODE_BOUNDARY_ARN, and makes no role without a permissions "
        "boundary. Deploy its template again.",
        "spec",
    )


def identity_outputs(design: Design) -> Json:
    role = {} if design.spec.iam.instance_profile else {"node": Ref(ROLE, "arn")}
    return role | {"instance_profile": Ref(PROFILE, "arn")}


def identity_resources(
    design: Design,
    actions: Sequence[str],
    *,
    statements: Sequence[Json],
    path: str = PATH,
    job_sessions: bool = False,
) -> list[Resource]:
    """`actions` are allowed on every resource. `path` is that of the role and of the profile.
    With `job_sessions`, nodes assume their own role for jobs, as `jobs-INSTANCE`."""
    if given := design.spec.iam.instance_profile:
        name = name_of(given)
        return [Resource(PROFILE, InstanceProfile.name, Stage.CLUSTER, {}, existing_id=name)]
    scripts = {literal(url.removeprefix(S3)) for url in s3_scripts(design.spec).values()}
    reads = list(s3_statements(design, ["s3:GetObject"], scripts))
    # A script may hold a secret, and a session can outlast `job_sessions` by an hour.
    if old_defaults.is_new(design.choices, old_roles.SHARED_ROLE):
        reads = [each | {"Condition": each["Condition"] | _NOT_JOBS} for each in reads]
    every = [allow([*actions, *_SESSION_MANAGER], ["*"]), *statements, *reads]
    role = role_resource(
        design, ROLE, trusted=_EC2, statements=every, path=path, assumes_itself=job_sessions
    )
    profile = {"path": path, "role": Ref(ROLE), "tags": desired_tags(design, PROFILE)}
    return [role, Resource(PROFILE, InstanceProfile.name, Stage.CLUSTER, profile)]
