"""The role that a cluster's nodes run as, and its instance profile."""

from collections.abc import Sequence

from hpcplane.engine.blueprint import Ref, Resource, Stage
from hpcplane.engine.provider import Design
from hpcplane.model.base import Json
from hpcplane.model.errors import Reason, RefusedError
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.iam.entity import PATH
from hpcplane.providers.aws.iam.instance_profile import InstanceProfile
from hpcplane.providers.aws.iam.role import Role
from hpcplane.providers.aws.tags import desired_tags

ROLE = "cluster.node_role"
PROFILE = "cluster.instance_profile"


def choose_boundary(aws: Aws) -> str:
    if boundary := aws.deployment.settings.get("NODE_BOUNDARY_ARN"):
        return boundary
    raise RefusedError.because(
        Reason.NOT_ALLOWED,
        "This deployment has no NODE_BOUNDARY_ARN, and makes no role without a permissions "
        "boundary. Deploy its template again.",
        "spec",
    )


def identity_resources(design: Design, boundary: str, actions: Sequence[str]) -> list[Resource]:
    role = {
        "path": PATH,
        "boundary": boundary,
        "trust": _allow(Principal={"Service": "ec2.amazonaws.com"}, Action="sts:AssumeRole"),
        "policies": {"node": _allow(Action=list(actions), Resource="*")},
        "attached": [],
        "tags": desired_tags(design, ROLE),
    }
    profile = {"path": PATH, "role": Ref(ROLE), "tags": desired_tags(design, PROFILE)}
    return [
        Resource(ROLE, Role.name, Stage.CLUSTER, role),
        Resource(PROFILE, InstanceProfile.name, Stage.CLUSTER, profile),
    ]


def _allow(**statement: object) -> Json:
    return {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]}
