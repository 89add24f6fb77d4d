"""IAM roles, instance profiles and policies. Names are unique per account, ignoring case."""

import json
import re
from urllib.parse import quote

from hpcplane.sandbox.cloud import moto_data, tags
from hpcplane.sandbox.cloud.calls import ApiError, Json, omit, pick
from hpcplane.sandbox.cloud.registry import Handler, operation
from hpcplane.sandbox.cloud.world import Region, Resource

# kind: (the prefix of its fields, the longest name [model])
_KINDS = {
    "role": ("Role", 64),
    "instance_profile": ("InstanceProfile", 128),
    "policy": ("Policy", 128),
}
_SERVICE_LINKED_ROLES = {
    "batch.amazonaws.com": "AWSServiceRoleForBatch",
    "ecs.amazonaws.com": "AWSServiceRoleForECS",
    "spot.amazonaws.com": "AWSServiceRoleForEC2Spot",
    "spotfleet.amazonaws.com": "AWSServiceRoleForEC2SpotFleet",
    "pcs.amazonaws.com": "AWSServiceRoleForPCS",
}
_SPREAD_SECONDS = 10  # [unconfirmed] Until other services see a profile's role.
_INLINE_POLICY_CHARACTERS = 10240  # [docs] "IAM and AWS STS quotas", not counting white space


def _missing(what: str) -> ApiError:
    return ApiError("NoSuchEntity", f"{what} cannot be found.", 404)


def lookup(iam: Region, kind: str, name_or_arn: str) -> Resource | None:
    name = name_or_arn.rpartition("/")[2].lower()
    for each in iam.all(kind):
        is_arn = name_or_arn.startswith("arn:")
        if each.data["Arn"] == name_or_arn if is_arn else each.id.lower() == name:
            return each
    return None


def _find(iam: Region, kind: str, params: Json) -> Resource:
    # [docs] "Changes that I make are not always immediately visible"
    name = params["PolicyArn" if kind == "policy" else f"{_KINDS[kind][0]}Name"]
    found = lookup(iam, kind, name)
    if found is None or not iam.sees(found):
        raise _missing(f"The {kind} with name {name}")
    return found


def _create(iam: Region, kind: str, params: Json, data: Json, implicit: bool = False) -> Resource:
    prefix, longest = _KINDS[kind]
    name, path = params[f"{prefix}Name"], params.get("Path", "/")
    if not re.fullmatch(rf"[\w+=,.@-]{{1,{longest}}}", name, re.ASCII):  # [model]
        raise ApiError("ValidationError", f"{prefix}Name takes up to {longest} of [\\w+=,.@-].")
    if not re.fullmatch(r"/|/[!-~]{1,510}/", path):  # [model]
        raise ApiError("ValidationError", "The path must begin and end with /.")
    if lookup(iam, kind, name):
        raise ApiError("EntityAlreadyExists", f"{prefix} with name {name} already exists.", 409)
    if kind != "policy":
        error = ApiError("LimitExceeded", f"Cannot exceed quota for {prefix}sPerAccount", 409)
        iam.check_quota(f"{kind}s", len(iam.all(kind)), error)
    data |= {
        f"{prefix}Name": name,
        f"{prefix}Id": iam.new_id("AIDA").replace("-", "").upper(),
        "Path": path,
        "Arn": f"arn:aws:iam::{iam.account}:{kind.replace('_', '-')}{path}{name}",
        "CreateDate": iam.timestamp,
    }
    labels = tags.with_pairs({}, params, "ValidationError")
    notes: Json = {"attached": [], "inline": {}, "roles": []}
    return iam.add(Resource(kind, name, data, labels, notes, implicit), lagging=not implicit)


def _shown(resource: Resource, *, in_list: bool = False) -> Json:
    data = dict(resource.data)
    if resource.type == "instance_profile":
        data["Roles"] = [_shown(role, in_list=True) for role in resource.notes["roles"]]
    if in_list:  # [model] Listings leave out tags and boundaries.
        return omit(data, "PermissionsBoundary")
    return data | ({"Tags": tags.to_pairs(resource.tags)} if resource.tags else {})


def _page(iam: Region, items: list[Json] | list[str], params: Json, key: str) -> Json:
    page = iam.page(items, params, key, ("MaxItems", "Marker", "Marker"))
    return page | {"IsTruncated": "Marker" in page}


def _document(text: str, *, trust: bool = False) -> str:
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


def _check_policy_exists(iam: Region, arn: str) -> None:
    if not arn.startswith("arn:aws:iam::aws:"):
        _find(iam, "policy", {"PolicyArn": arn})
    elif arn not in moto_data.managed_policies():
        raise ApiError("NoSuchEntity", f"Policy {arn} does not exist or is not attachable.", 404)


def _boundary(iam: Region, arn: str) -> Json:
    # The control plane's stack makes the boundary, in another emulator, so one of this account
    # is taken on trust.
    if not re.fullmatch(r"arn:aws:iam::(aws|\d{12}):policy/.+", arn):
        raise ApiError("InvalidInput", f"ARN {arn} is not valid.")
    if arn.startswith("arn:aws:iam::aws:"):
        _check_policy_exists(iam, arn)
    return {"PermissionsBoundaryType": "Policy", "PermissionsBoundaryArn": arn}


@operation("iam", "CreateRole")
def create_role(iam: Region, params: Json) -> Json:
    data = {"MaxSessionDuration": 3600} | pick(params, "Description", "MaxSessionDuration")
    data["AssumeRolePolicyDocument"] = _document(params["AssumeRolePolicyDocument"], trust=True)
    if "PermissionsBoundary" in params:
        data["PermissionsBoundary"] = _boundary(iam, params["PermissionsBoundary"])
    return {"Role": _shown(_create(iam, "role", params, data))}


def service_linked_role(iam: Region, service: str) -> Resource:
    name = _SERVICE_LINKED_ROLES[service]
    params = {"RoleName": name, "Path": f"/aws-service-role/{service}/"}
    return lookup(iam, "role", name) or _create(iam, "role", params, {}, implicit=True)


@operation("iam", "CreateServiceLinkedRole")
def create_service_linked_role(iam: Region, params: Json) -> Json:
    name = _SERVICE_LINKED_ROLES.get(params["AWSServiceName"])
    if name is None:
        raise ApiError(
            "InvalidInput", f"Cannot find a role template for {params['AWSServiceName']}"
        )
    if lookup(iam, "role", name):  # [issue]
        raise ApiError("InvalidInput", f"Service role name {name} has been taken in this account.")
    return {"Role": _shown(service_linked_role(iam, params["AWSServiceName"]))}


@operation("iam", "UpdateRole")
def update_role(iam: Region, params: Json) -> Json:
    _find(iam, "role", params).data.update(pick(params, "Description", "MaxSessionDuration"))
    return {}


@operation("iam", "UpdateAssumeRolePolicy")
def update_assume_role_policy(iam: Region, params: Json) -> Json:
    document = _document(params["PolicyDocument"], trust=True)
    _find(iam, "role", params).data["AssumeRolePolicyDocument"] = document
    return {}


@operation("iam", "PutRolePermissionsBoundary")
def put_role_permissions_boundary(iam: Region, params: Json) -> Json:
    boundary = _boundary(iam, params["PermissionsBoundary"])
    _find(iam, "role", params).data["PermissionsBoundary"] = boundary
    return {}


@operation("iam", "DeleteRolePermissionsBoundary")
def delete_role_permissions_boundary(iam: Region, params: Json) -> Json:
    if not _find(iam, "role", params).data.pop("PermissionsBoundary", None):
        raise _missing("The permissions boundary")
    return {}


def _profiles_of(iam: Region, role: Resource) -> list[Resource]:
    return [each for each in iam.all("instance_profile") if role in each.notes["roles"]]


def _delete(iam: Region, resource: Resource, obstacles: object) -> Json:
    if obstacles:  # [model] Policies and memberships must be removed first.
        message = "Cannot delete entity, must remove its policies and roles first."
        raise ApiError("DeleteConflict", message, 409)
    iam.remove(resource)
    return {}


@operation("iam", "DeleteRole")
def delete_role(iam: Region, params: Json) -> Json:
    role = _find(iam, "role", params)
    if role.implicit:
        raise ApiError("UnmodifiableEntity", "This role is only modifiable by AWS")
    return _delete(iam, role, any(role.notes.values()) or _profiles_of(iam, role))


@operation("iam", "AttachRolePolicy")
def attach_role_policy(iam: Region, params: Json) -> Json:
    attached, arn = _find(iam, "role", params).notes["attached"], params["PolicyArn"]
    _check_policy_exists(iam, arn)
    if arn not in attached:
        error = ApiError("LimitExceeded", "Cannot exceed quota for PoliciesPerRole", 409)
        iam.check_quota("policies_per_role", len(attached), error)
        attached.append(arn)
    return {}


@operation("iam", "DetachRolePolicy")
def detach_role_policy(iam: Region, params: Json) -> Json:
    attached = _find(iam, "role", params).notes["attached"]
    if params["PolicyArn"] not in attached:
        raise _missing(f"Policy {params['PolicyArn']}")
    attached.remove(params["PolicyArn"])
    return {}


@operation("iam", "ListAttachedRolePolicies")
def list_attached_role_policies(iam: Region, params: Json) -> Json:
    arns = _find(iam, "role", params).notes["attached"]
    rows = [{"PolicyArn": arn, "PolicyName": arn.rpartition("/")[2]} for arn in arns]
    return _page(iam, rows, params, "AttachedPolicies")


@operation("iam", "PutRolePolicy")
def put_role_policy(iam: Region, params: Json) -> Json:
    role = _find(iam, "role", params)
    _document(params["PolicyDocument"])
    inline = role.notes["inline"] | {params["PolicyName"]: params["PolicyDocument"]}
    if len("".join("".join(inline.values()).split())) > _INLINE_POLICY_CHARACTERS:
        raise ApiError("LimitExceeded", f"Maximum policy size exceeded for role {role.id}", 409)
    role.notes["inline"] = inline
    return {}


def _inline_policies(iam: Region, params: Json) -> dict[str, str]:
    inline: dict[str, str] = _find(iam, "role", params).notes["inline"]
    if params["PolicyName"] not in inline:
        raise _missing(f"The role policy with name {params['PolicyName']}")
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
    return _page(iam, sorted(_find(iam, "role", params).notes["inline"]), params, "PolicyNames")


@operation("iam", "CreateInstanceProfile")
def create_instance_profile(iam: Region, params: Json) -> Json:
    return {"InstanceProfile": _shown(_create(iam, "instance_profile", params, {}))}


@operation("iam", "AddRoleToInstanceProfile")
def add_role_to_instance_profile(iam: Region, params: Json) -> Json:
    profile, role = _find(iam, "instance_profile", params), _find(iam, "role", params)
    roles = profile.notes["roles"]
    if roles:  # [model] One role per profile; [issue] adding the same one again fails too.
        message = "Cannot exceed quota for InstanceSessionsPerInstanceProfile: 1"
        raise ApiError("LimitExceeded", message, 409)
    roles.append(role)
    profile.notes["usable_at"] = iam.world.now + iam.world.scaled(_SPREAD_SECONDS)
    return {}


@operation("iam", "RemoveRoleFromInstanceProfile")
def remove_role_from_instance_profile(iam: Region, params: Json) -> Json:
    profile, role = _find(iam, "instance_profile", params), _find(iam, "role", params)
    roles = profile.notes["roles"]
    if role not in roles:
        raise _missing(f"The role {role.id} in this instance profile")
    roles.remove(role)
    return {}


@operation("iam", "ListInstanceProfilesForRole")
def list_instance_profiles_for_role(iam: Region, params: Json) -> Json:
    profiles = _profiles_of(iam, _find(iam, "role", params))
    return _page(iam, [_shown(each, in_list=True) for each in profiles], params, "InstanceProfiles")


@operation("iam", "DeleteInstanceProfile")
def delete_instance_profile(iam: Region, params: Json) -> Json:
    profile = _find(iam, "instance_profile", params)
    return _delete(iam, profile, profile.notes["roles"])


@operation("iam", "CreatePolicy")
def create_policy(iam: Region, params: Json) -> Json:
    _document(params["PolicyDocument"])
    data = {"DefaultVersionId": "v1", "IsAttachable": True} | pick(params, "Description")
    return {"Policy": _shown(_create(iam, "policy", params, data))}


@operation("iam", "GetPolicy")
def get_policy(iam: Region, params: Json) -> Json:
    arn = params["PolicyArn"]
    if not arn.startswith("arn:aws:iam::aws:"):
        return {"Policy": _shown(_find(iam, "policy", params))}
    _check_policy_exists(iam, arn)
    known = pick(moto_data.managed_policies()[arn], "Path", "DefaultVersionId")
    return {"Policy": known | {"Arn": arn, "PolicyName": arn.rpartition("/")[2]}}


@operation("iam", "DeletePolicy")
def delete_policy(iam: Region, params: Json) -> Json:
    users = [role for role in iam.all("role") if params["PolicyArn"] in role.notes["attached"]]
    return _delete(iam, _find(iam, "policy", params), users)


def _reading_and_tagging(kind: str) -> dict[str, Handler]:
    """The operations that roles and instance profiles have in common."""
    name = _KINDS[kind][0]

    def get(iam: Region, params: Json) -> Json:
        return {name: _shown(_find(iam, kind, params))}

    def list_all(iam: Region, params: Json) -> Json:
        under = [
            e for e in iam.all(kind) if e.data["Path"].startswith(params.get("PathPrefix", ""))
        ]
        rows = [_shown(each, in_list=True) for each in under if iam.sees(each)]
        return _page(iam, rows, params, f"{name}s")

    def tag(iam: Region, params: Json) -> Json:
        tags.add(_find(iam, kind, params), params, "ValidationError")
        return {}

    def untag(iam: Region, params: Json) -> Json:
        tags.remove(_find(iam, kind, params), params["TagKeys"])
        return {}

    def list_tags(iam: Region, params: Json) -> Json:
        return _page(iam, tags.to_pairs(_find(iam, kind, params).tags), params, "Tags")

    return {
        f"Get{name}": get,
        f"List{name}s": list_all,
        f"Tag{name}": tag,
        f"Untag{name}": untag,
        f"List{name}Tags": list_tags,
    }


for _kind in ("role", "instance_profile"):
    for _name, _handler in _reading_and_tagging(_kind).items():
        operation("iam", _name)(_handler)
