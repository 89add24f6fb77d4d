"""The role that a cluster's nodes run as, and its instance profile."""

from collections.abc import Sequence

from hpcplane.engine.blueprint import Ref, Resource, Stage
from hpcplane.engine.provider import Design
from hpcplane.model.base import Json
from hpcplane.model.errors import Reason, RefusedError
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.iam.entity import PATH
from hpcplane.providers.aws.iam.instance_profile import InstanceProfile
from hpcplane.providers.aws.iam.policies import allow, literal, partition_of, role_resource
from hpcplane.providers.aws.tags import desired_tags

ROLE = "cluster.node_role"
PROFILE = "cluster.instance_profile"

_S3 = "s3://"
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
        return boundary
    raise RefusedError.because(
        Reason.NOT_ALLOWED,
        "This deployment has no NODE_BOUNDARY_ARN, and makes no role without a permissions "
        "boundary. Deploy its template again.",
        "spec",
    )


def identity_resources(
    design: Design,
    boundary: str,
    actions: Sequence[str],
    *,
    statements: Sequence[Json] = (),
    path: str = PATH,
) -> list[Resource]:
    """`actions` are allowed on every resource. `path` is that of the role and of the profile."""
    every = [allow([*actions, *_SESSION_MANAGER], ["*"]), *statements]
    spec = design.spec
    scripts = [
        *spec.post_install,
        *(s for queue in spec.queues.values() for s in queue.post_install),
    ]
    if keys := sorted({s.url.removeprefix(_S3) for s in scripts if s.url.startswith(_S3)}):
        arns = [f"arn:{partition_of(boundary)}:s3:::{literal(key)}" for key in keys]
        every.append(allow(["s3:GetObject"], arns))
    profile = {"path": path, "role": Ref(ROLE), "tags": desired_tags(design, PROFILE)}
    return [
        role_resource(
            design, ROLE, boundary, trusted="ec2.amazonaws.com", statements=every, path=path
        ),
        Resource(PROFILE, InstanceProfile.name, Stage.CLUSTER, profile),
    ]
