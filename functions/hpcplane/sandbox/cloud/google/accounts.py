"""Service accounts, and the project's IAM policy. Roles are stored, and not enforced."""

import re

from hpcplane.sandbox.cloud.calls import Json
from hpcplane.sandbox.cloud.google.api import error, paged, require, route
from hpcplane.sandbox.cloud.google.compute import existing
from hpcplane.sandbox.cloud.world import Region, Resource

SERVICE_ACCOUNT = "google_service_account"

_ALL = "v1/projects/<project>/serviceAccounts"


def require_account(region: Region, email: str, project: str) -> None:
    """Other projects' accounts are taken on trust."""
    if email.endswith(f"@{project}.iam.gserviceaccount.com"):
        found = region.get(SERVICE_ACCOUNT, f"projects/{project}/serviceAccounts/{email}")
        require(found, f"Service account {email} does not exist.")  # [unconfirmed]


def policy_of(region: Region, project: str) -> Json:
    policies: dict[str, Json] = region.notes.setdefault("policies", {})
    return policies.setdefault(project, {"etag": "0", "version": 1})


def _account(region: Region, params: Json) -> Resource:
    name = f"projects/{params['project']}/serviceAccounts/{params['email']}"
    return existing(region, SERVICE_ACCOUNT, name)


@route("iam", "CreateServiceAccount", "POST", _ALL)
def create(region: Region, params: Json) -> Json:
    id_, given = params["body"].get("accountId", ""), params["body"].get("serviceAccount", {})
    require(re.fullmatch(r"[a-z][-a-z0-9]{4,28}[a-z0-9]", id_), "Bad account id.")  # [api]
    require(len(given.get("displayName", "").encode()) <= 100, "The name is too long.")  # [api]
    require(len(given.get("description", "").encode()) <= 256, "The text is too long.")  # [api]
    email = f"{id_}@{params['project']}.iam.gserviceaccount.com"
    name = f"projects/{params['project']}/serviceAccounts/{email}"
    if region.get(SERVICE_ACCOUNT, name):  # [api] The id is unique within a project.
        raise error("ALREADY_EXISTS", f"Service account {id_} already exists.")
    data = given | {"name": name, "email": email}
    return region.add(Resource(SERVICE_ACCOUNT, name, data, {})).data


@route("iam", "ListServiceAccounts", "GET", _ALL)
def list_all(region: Region, params: Json) -> Json:
    start = f"projects/{params['project']}/"
    found = [each.data for each in region.all(SERVICE_ACCOUNT) if each.id.startswith(start)]
    return paged(region, found, params, "accounts")


@route("iam", "GetServiceAccount", "GET", f"{_ALL}/<email>")
def get(region: Region, params: Json) -> Json:
    return _account(region, params).data


@route("iam", "DeleteServiceAccount", "DELETE", f"{_ALL}/<email>")
def delete(region: Region, params: Json) -> Json:
    region.remove(_account(region, params))
    # [api] Its bindings stay, under another name.
    member, policy = f"serviceAccount:{params['email']}", policy_of(region, params["project"])
    gone = f"deleted:{member}?uid={region.world.call_number}"
    for binding in policy.get("bindings", []):
        binding["members"] = [gone if each == member else each for each in binding["members"]]
    policy["etag"] = str(region.world.call_number)
    return {}


@route("cloudresourcemanager", "GetIamPolicy", "POST", "v1/projects/<project>:getIamPolicy")
def get_policy(region: Region, params: Json) -> Json:
    policy = policy_of(region, params["project"])
    asked = params["body"].get("options", {}).get("requestedPolicyVersion", 1)
    require(asked >= policy["version"], "A policy with conditions needs version 3.")  # [api]
    return policy


@route("cloudresourcemanager", "SetIamPolicy", "POST", "v1/projects/<project>:setIamPolicy")
def set_policy(region: Region, params: Json) -> Json:
    policy, given = policy_of(region, params["project"]), params["body"].get("policy", {})
    if given.get("etag", policy["etag"]) != policy["etag"]:  # [docs]
        raise error("ABORTED", "There were concurrent policy changes.")
    bindings = given.get("bindings", [])
    version = 3 if any("condition" in binding for binding in bindings) else 1
    needed = max(version, policy["version"])
    require(given.get("version", 1) >= needed, "A policy with conditions needs version 3.")  # [api]
    for binding in bindings:
        require(binding.get("members"), "A binding needs a member.")  # [api]
        for member in binding["members"]:
            if member.startswith("serviceAccount:"):
                require_account(region, member.partition(":")[2], params["project"])
    policy.clear()
    policy |= {"etag": str(region.world.call_number), "version": version}
    policy |= {"bindings": bindings} if bindings else {}
    return policy


@route(
    "cloudresourcemanager", "TestIamPermissions", "POST", "v1/projects/<project>:testIamPermissions"
)
def held_permissions(region: Region, params: Json) -> Json:
    return {"permissions": params["body"].get("permissions", [])}
