"""Resource Manager's tags on subnets, reservations and projects."""

import re

from hpcplane.sandbox.cloud.calls import Json
from hpcplane.sandbox.cloud.google.api import not_found, paged, require, route
from hpcplane.sandbox.cloud.google.catalog import RESERVATION
from hpcplane.sandbox.cloud.google.compute import SUBNET
from hpcplane.sandbox.cloud.world import Region

_PARENT = re.compile(r"//compute\.googleapis\.com/((projects/[^/]+)/\w+/([^/]+)/\w+)/(\d+)")


def bind(region: Region, name: str, key: str, value: str) -> None:
    """Tag a resource or a project by hand. `key` is `PARENT/SHORT_NAME`."""
    region.notes.setdefault("tag_bindings", {}).setdefault(name, {})[key] = value


@route("cloudresourcemanager", "ListEffectiveTags", "GET", "v3/effectiveTags")
def list_effective_tags(region: Region, params: Json) -> Json:
    parent = params["query"].get("parent", "")
    # [docs] Compute Engine's resources go by their numbers.
    if not (parts := _PARENT.fullmatch(parent)):
        raise not_found(parent)
    collection, project, location, number = parts.groups()
    # [docs] Only the endpoint of its own Region or zone knows a resource.
    require(params.get("endpoint_location") == location, f"Use the endpoint of {location}.")
    numbered = (each for type_ in (SUBNET, RESERVATION) for each in region.all(type_, id=number))
    if not (found := next((r for r in numbered if r.id.startswith(f"{collection}/")), None)):
        raise not_found(parent)  # [unconfirmed]
    bindings = region.notes.get("tag_bindings", {})
    own = bindings.get(found.id, {})
    # [api] A resource inherits its project's tags, unless it has the same key.
    listed = [
        {"namespacedTagKey": key, "namespacedTagValue": f"{key}/{value}"}
        | ({} if key in own else {"inherited": True})
        for key, value in (bindings.get(project, {}) | own).items()
    ]
    return paged(region, listed, params["query"], "effectiveTags")
