"""The instance profile and policies that a spec names, held against the deployment's lists."""

from collections.abc import Iterator

from hpcplane.model.errors import Error, Reason, invalid
from hpcplane.model.people import Iam
from hpcplane.providers.aws import tags
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.iam.entity import MISSING
from hpcplane.providers.aws.iam.policies import matches

_PROFILE_PATH = "spec.iam.instance_profile"


def name_of(arn: str) -> str:
    return arn.rpartition("/")[2]


def check_iam(aws: Aws, iam: Iam, before: Iam, *, for_pcs: bool) -> Iterator[Error]:
    """The lists are asked every time, and the cloud only about what is new."""
    if profile := iam.instance_profile:
        if not _is_listed(aws, "ALLOWED_INSTANCE_PROFILES", profile):
            yield _off_the_list(profile, "AllowedInstanceProfiles", _PROFILE_PATH)
        elif profile != before.instance_profile:
            yield from _check_profile(aws, profile, for_pcs)
    for index, policy in enumerate(iam.policies):
        path = f"spec.iam.policies.{index}"
        if not _is_listed(aws, "ALLOWED_POLICIES", policy):
            yield _off_the_list(policy, "AllowedPolicies", path)
        elif policy not in before.policies and not _policy_exists(aws, policy):
            yield _not_found(aws, policy, path)


def _is_listed(aws: Aws, setting: str, arn: str) -> bool:
    patterns = aws.deployment.settings.get(setting, "").split(",")
    return any(matches(pattern.strip(), arn) for pattern in patterns)


def _off_the_list(arn: str, parameter: str, path: str) -> Error:
    message = (
        f"This deployment does not allow {arn}. Ask its administrator to add it to {parameter}."
    )
    return Error(reason=Reason.NOT_ALLOWED, message=message, path=path)


def _not_found(aws: Aws, arn: str, path: str) -> Error:
    message = f"Account {aws.account} has no {arn}. Check the ARN, and the path in it."
    return Error(reason=Reason.NOT_FOUND, message=message, path=path)


def _policy_exists(aws: Aws, arn: str) -> bool:
    if arn.split(":")[4] not in ("aws", aws.account):
        return False
    answer = aws.call("iam", "get_policy", ignore=MISSING, PolicyArn=arn)
    return bool(answer and answer["Policy"]["Arn"] == arn)


def _check_profile(aws: Aws, arn: str, for_pcs: bool) -> Iterator[Error]:
    answer = aws.call(
        "iam", "get_instance_profile", ignore=MISSING, InstanceProfileName=name_of(arn)
    )
    found = answer.get("InstanceProfile", {})
    # IAM finds it by name alone, so a listed path could otherwise be put before any name.
    if found.get("Arn") != arn:
        yield _not_found(aws, arn, _PROFILE_PATH)
    elif tags.UID in tags.tag_map(found.get("Tags")):
        message = f"{arn} belongs to a cluster, and goes with it. Name a profile of your own."
        yield Error(reason=Reason.NOT_ALLOWED, message=message, path=_PROFILE_PATH)
    elif not found["Roles"]:
        yield invalid(_PROFILE_PATH, f"{arn} holds no role. Add one to it.")
    elif for_pcs and not _pcs_may_pass(role := found["Roles"][0]["Arn"]):
        message = (
            f"PCS cannot use {role}. Start its name with AWSPCS, or put /aws-pcs/ in its path."
        )
        yield invalid(_PROFILE_PATH, message)


def _pcs_may_pass(role: str) -> bool:
    return name_of(role).startswith("AWSPCS") or "/aws-pcs/" in role
