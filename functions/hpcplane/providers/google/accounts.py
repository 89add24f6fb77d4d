"""The nodes' service account, and its bindings in the project's IAM policy."""

import json
from collections.abc import Callable

from hpcplane.engine.faults import DeniedError, PassingError
from hpcplane.engine.kind import Observed, Ownership, Target
from hpcplane.model.base import Json
from hpcplane.providers.google import labels
from hpcplane.providers.google.cloud import NOT_FOUND, Google, last_part
from hpcplane.providers.google.kind import GoogleKind, Started
from hpcplane.providers.google.network import is_described_as

_PROJECTS = "cloudresourcemanager"
# A lower version would drop the conditions of everyone's bindings.
_VERSION = 3
_NEEDED = {
    "iam.serviceAccounts.create": "iam.serviceAccountCreator",
    "iam.serviceAccounts.delete": "iam.serviceAccountDeleter",
    # Not setIamPolicy, which is granted with a condition that only a real write settles.
    "resourcemanager.projects.getIamPolicy": "resourcemanager.projectIamAdmin",
}


class ServiceAccount(GoogleKind):
    """Its `roles` hold in the whole project. Roles that others give it are left alone."""

    name = "google.service_account"
    service = "iam"
    sets = frozenset({"roles"})

    def id_for(self, google: Google, target: Target) -> str:
        email = f"{_account_id(target)}@{google.project}.iam.gserviceaccount.com"
        return google.path(f"serviceAccounts/{email}")

    def lacking_rights(self, cloud: Google) -> str | None:
        path = f"projects/{cloud.project}:testIamPermissions"
        try:
            held = cloud.rest(_PROJECTS, "POST", path, {"permissions": [*_NEEDED]})
            # This fails if the IAM API is off.
            cloud.rest(self.service, "GET", cloud.path("serviceAccounts"), pageSize=1)
        except DeniedError as error:
            return str(error)
        roles = [role for each, role in _NEEDED.items() if each not in held.get("permissions", [])]
        return f"Grant the deployment's identity {', '.join(roles)}." if roles else None

    def read(self, google: Google, id_: str) -> Json | None:
        try:
            found = google.get(self.service, id_)
        except DeniedError:
            # IAM can answer 403 for an account that it does not see. A list has no such doubt.
            listed = google.listed(self.service, google.path("serviceAccounts"), "accounts")
            found = next((each for each in listed if each["email"] == last_part(id_)), None)
        return found and found | {"bindings": _bindings_of(google, last_part(id_))}

    def describe(self, target: Target, id_: str, found: Json) -> Observed:
        held = {binding["role"] for binding in found["bindings"] if "condition" not in binding}
        roles = sorted(held.intersection(target.properties["roles"]))
        return Observed(id_, properties={"roles": roles}, attributes={"email": last_part(id_)})

    def made_for(self, target: Target, found: Json) -> bool:
        return is_described_as(target.owner, found)

    def ownership(self, target: Target, found: Json) -> Ownership | None:
        return None  # It takes no labels, and is never imported.

    def insert(self, google: Google, target: Target, id_: str) -> Started:
        account = {
            "displayName": f"Nodes of {target.owner.cluster}",
            "description": f"{labels.UID}={target.owner.uid}",
        }
        body = {"accountId": _account_id(target), "serviceAccount": account}
        google.rest(self.service, "POST", google.path("serviceAccounts"), body)
        return None

    def patch(
        self, google: Google, target: Target, observed: Observed, changed: frozenset[str]
    ) -> Started:
        given = [{"role": role} for role in target.properties["roles"]]
        _bind(google, last_part(observed.id), given)
        return None

    def remove(self, google: Google, target: Target, observed: Observed) -> Started:
        # Google would keep them in the policy, which has a size limit.
        _unbind(google, last_part(observed.id), lambda b: b["role"] in target.properties["roles"])
        google.rest(self.service, "DELETE", observed.id, ignore=[NOT_FOUND])
        return None


class Grant(GoogleKind):
    """A role that holds only for the buckets or objects that its condition names.

    Its id is the account's address, a slash and the title of the binding's condition.
    """

    name = "google.grant"
    service = _PROJECTS
    replace_on = frozenset({"account", "role", "condition"})
    spread_seconds = 120

    def id_for(self, google: Google, target: Target) -> str:
        return f"{target.properties['account']}/{_account_id(target)}"

    def read(self, google: Google, id_: str) -> Json | None:
        email, title = id_.split("/")
        return next((b for b in _bindings_of(google, email) if _title(b) == title), None)

    def describe(self, target: Target, id_: str, found: Json) -> Observed:
        properties = {
            "account": id_.partition("/")[0],
            "role": found["role"],
            "condition": found["condition"]["expression"],
        }
        return Observed(id_, properties=properties)

    def made_for(self, target: Target, found: Json) -> bool:
        return True  # Its title has the token.

    def ownership(self, target: Target, found: Json) -> Ownership | None:
        return None

    def insert(self, google: Google, target: Target, id_: str) -> Started:
        email, title = id_.split("/")
        condition = {"title": title, "expression": target.properties["condition"]}
        _bind(google, email, [{"role": target.properties["role"], "condition": condition}])
        return None

    def remove(self, google: Google, target: Target, observed: Observed) -> Started:
        email, title = observed.id.split("/")
        _unbind(google, email, lambda binding: _title(binding) == title)
        return None


def is_named(name: str) -> str:
    return f"resource.name == {_quoted(name)}"


def starts_with(name: str) -> str:
    return f"resource.name.startsWith({_quoted(name)})"


def _quoted(name: str) -> str:
    return json.dumps(f"projects/_/buckets/{name}", ensure_ascii=False)


def _account_id(target: Target) -> str:
    return f"hpcplane-{target.token[:20]}"


def _title(binding: Json) -> str | None:
    return dict(binding.get("condition", {})).get("title")


def _is_account(member: str, email: str) -> bool:
    return member.removeprefix("deleted:").partition("?")[0] == f"serviceAccount:{email}"


def _policy(google: Google) -> Json:
    body = {"options": {"requestedPolicyVersion": _VERSION}}
    path = f"projects/{google.project}:getIamPolicy"
    return {"bindings": []} | google.rest(_PROJECTS, "POST", path, body)


def _bindings_of(google: Google, email: str) -> list[Json]:
    bindings = _policy(google)["bindings"]
    return [b for b in bindings if any(_is_account(member, email) for member in b["members"])]


def _bind(google: Google, email: str, wanted: list[Json]) -> None:
    policy, member = _policy(google), f"serviceAccount:{email}"
    for each in wanted:
        same = (b for b in policy["bindings"] if b == each | {"members": b["members"]})
        if (binding := next(same, None)) is None:
            policy["bindings"].append(each | {"members": [member]})
        elif member not in binding["members"]:
            binding["members"].append(member)
    try:
        _save(google, policy)
    except DeniedError as error:
        if f"{email} does not exist" in str(error):  # A new account takes a while to be known.
            raise PassingError(str(error), code=error.code) from error
        raise


def _unbind(google: Google, email: str, matches: Callable[[Json], bool]) -> None:
    policy = _policy(google)
    for binding in filter(matches, policy["bindings"]):
        binding["members"] = [each for each in binding["members"] if not _is_account(each, email)]
    _save(google, policy | {"bindings": [b for b in policy["bindings"] if b["members"]]})


def _save(google: Google, policy: Json) -> None:
    """The policy has the etag of its read, so Google refuses to overwrite a later change."""
    body = {"policy": policy | {"version": _VERSION}}
    google.rest(_PROJECTS, "POST", f"projects/{google.project}:setIamPolicy", body)
