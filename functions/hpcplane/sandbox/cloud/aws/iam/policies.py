"""Managed policies, and the policies that are attached to a role or written into it."""

import json
from urllib.parse import quote

from hpcplane.sandbox.cloud.aws import moto_data
from hpcplane.sandbox.cloud.aws.iam.entities import (
    create,
    delete,
    find,
    missing,
    paged,
    shown,
)
from hpcplane.sandbox.cloud.calls import ApiError, Json, pick
from hpcplane.sandbox.cloud.registry import operation
from hpcplane.sandbox.cloud.world import Region

_INLINE_POLICY_CHARACTERS = 10240  # [docs] "IAM and AWS STS quotas", not counting white space


def checked_document(text: str, *, trust: bool = False) -> str:
    """Check a policy's grammar. [model] It comes back URL-encoded."""
    try:
        statements = json.loads(text)["Statement"]
        statements = [statements] if isinstance(statements, dict) else statements
        needed, barred = ("Principal", "Resource") if trust else ("Resource", "Principal")
        valid = statements and all(
            each["Effect"] in ("Allow", "Deny")
            and (each.get("Action") or each.get("NotAction"))
            and (each.get(needed) or each.get(f"Not{needed}"))
            and barred not in each
            for each in statements
        )
    except (ValueError, KeyError, TypeError):
        valid = False
    if not valid:
        raise ApiError("MalformedPolicyDocument", "Syntax errors in policy.")
    return quote(text)


def check_policy_exists(iam: Region, arn: str) -> None:
    if not arn.startswith("arn:aws:iam::aws:"):
        find(iam, "policy", {"PolicyArn": arn})
    elif arn not in moto_data.managed_policies():  # [moto]
        raise ApiError("NoSuchEntity", f"Policy {arn} does not exist or is not attachable.", 404)


@operation("iam", "AttachRolePolicy")
def attach_role_policy(iam: Region, params: Json) -> Json:
    attached, arn = find(iam, "role", params).notes["attached"], params["PolicyArn"]
    check_policy_exists(iam, arn)
    if arn not in attached:  # [IAM guide: reference_iam-quotas] The default quota.
        error = ApiError("LimitExceeded", "Cannot exceed quota for PoliciesPerRole", 409)
        iam.check_quota("policies_per_role", len(attached), error)
        attached.append(arn)
    return {}


@operation("iam", "DetachRolePolicy")
def detach_role_policy(iam: Region, params: Json) -> Json:
    attached = find(iam, "role", params).notes["attached"]
    if params["PolicyArn"] not in attached:
        raise missing(f"Policy {params['PolicyArn']}")  # [moto]
    attached.remove(params["PolicyArn"])
    return {}


@operation("iam", "ListAttachedRolePolicies")
def list_attached_role_policies(iam: Region, params: Json) -> Json:
    arns = find(iam, "role", params).notes["attached"]
    rows = [{"PolicyArn": arn, "PolicyName": arn.rpartition("/")[2]} for arn in arns]
    return paged(iam, rows, params, "AttachedPolicies")


@operation("iam", "PutRolePolicy")
def put_role_policy(iam: Region, params: Json) -> Json:
    role = find(iam, "role", params)
    checked_document(params["PolicyDocument"])
    inline = role.notes["inline"] | {params["PolicyName"]: params["PolicyDocument"]}
    if len("".join("".join(inline.values()).split())) > _INLINE_POLICY_CHARACTERS:
        # [cdk-preflight: pf-iam-inline-policy-size]
        raise ApiError("LimitExceeded", f"Maximum policy size exceeded for role {role.id}", 409)
    role.notes["inline"] = inline
    return {}


def _inline_policies(iam: Region, params: Json) -> dict[str, str]:
    inline: dict[str, str] = find(iam, "role", params).notes["inline"]
    if params["PolicyName"] not in inline:
        raise missing(f"The role policy with name {params['PolicyName']}")  # [model]
    return inline


@operation("iam", "GetRolePolicy")
def get_role_policy(iam: Region, params: Json) -> Json:
    return params | {"PolicyDocument": quote(_inline_policies(iam, params)[params["PolicyName"]])}


@operation("iam", "DeleteRolePolicy")
def delete_role_policy(iam: Region, params: Json) -> Json:
    del _inline_policies(iam, params)[params["PolicyName"]]
    return {}


@operation("iam", "ListRolePolicies")
def list_role_policies(iam: Region, params: Json) -> Json:
    return paged(iam, sorted(find(iam, "role", params).notes["inline"]), params, "PolicyNames")


@operation("iam", "CreatePolicy")
def create_policy(iam: Region, params: Json) -> Json:
    document = checked_document(params["PolicyDocument"])
    data = {"DefaultVersionId": "v1", "IsAttachable": True} | pick(params, "Description")
    policy = create(iam, "policy", params, data)
    policy.notes["document"] = document
    return {"Policy": shown(policy)}


@operation("iam", "GetPolicy")
def get_policy(iam: Region, params: Json) -> Json:
    arn = params["PolicyArn"]
    if not arn.startswith("arn:aws:iam::aws:"):
        return {"Policy": shown(find(iam, "policy", params))}
    check_policy_exists(iam, arn)
    known = pick(moto_data.managed_policies()[arn], "Path", "DefaultVersionId")
    return {"Policy": known | {"Arn": arn, "PolicyName": arn.rpartition("/")[2]}}


@operation("iam", "GetPolicyVersion")
def get_policy_version(iam: Region, params: Json) -> Json:
    """[model] The document is URL-encoded. Only the default version is kept here."""
    policy = get_policy(iam, params)["Policy"]
    if params["VersionId"] != policy["DefaultVersionId"]:
        raise missing(f"Version {params['VersionId']} of {policy['Arn']}")
    if managed := moto_data.managed_policies().get(policy["Arn"]):
        document = quote(json.dumps(managed["Document"]))
    else:
        document = find(iam, "policy", params).notes["document"]
    version = {"Document": document, "VersionId": params["VersionId"], "IsDefaultVersion": True}
    return {"PolicyVersion": version}


@operation("iam", "DeletePolicy")
def delete_policy(iam: Region, params: Json) -> Json:
    users = [role for role in iam.all("role") if params["PolicyArn"] in role.notes["attached"]]
    return delete(iam, find(iam, "policy", params), users)
