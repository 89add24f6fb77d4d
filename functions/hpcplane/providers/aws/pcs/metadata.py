"""What keeps users from the role of their node, and gives them the spec's access instead.

Root on the node assumes the node's own role with a policy that denies the node's rights, and hands
that session to users. So policies that name the role hold for jobs too.
"""

from hpcplane.engine.design import Design
from hpcplane.model import old_defaults, old_roles
from hpcplane.model.spec import Spec
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.iam.allow_lists import name_of
from hpcplane.providers.aws.iam.entity import PATH
from hpcplane.providers.aws.iam.instance_profile import role_of_profile
from hpcplane.providers.aws.pcs.stored import PcsChoices

# PCS passes only roles with this in their path to EC2.
ROLE_PATH = f"{PATH}aws-pcs/"


def is_guarded(design: Design) -> bool:
    return old_defaults.is_new(design.choices, old_roles.SHARED_ROLE)


def grants_access(spec: Spec) -> bool:
    return bool(spec.access or spec.iam.policies)


def has_sessions(design: Design) -> bool:
    return is_guarded(design) and grants_access(design.spec)


def choose_profile_role(aws: Aws, spec: Spec) -> str | None:
    """A node can read its role's name, but not the path. Other checks report a missing role."""
    if not (spec.iam.instance_profile and grants_access(spec)):
        return None
    role = role_of_profile(aws, spec.iam.instance_profile)
    return role["Arn"] if role else None


def guard_arguments(design: Design) -> list[str]:
    """The role's name is left out, so that a role which is made again replaces no node."""
    chosen, region = design.chosen(PcsChoices), str(design.spec.region)
    if not has_sessions(design):
        return [region]
    role = chosen.profile_role or f"arn:{chosen.partition}:iam::{chosen.account}:role{ROLE_PATH}"
    return [region, role.removesuffix(name_of(role))]
