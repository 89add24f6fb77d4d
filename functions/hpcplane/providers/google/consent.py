"""Who may add a subnet, a reservation or a script in a bucket to a spec.

The first two take no labels, so they have Resource Manager's tags, which a project passes down.
"""

from collections.abc import Collection

from hpcplane.engine.design import Design
from hpcplane.providers.aws import tags
from hpcplane.providers.google.cloud import COMPUTE, Google, last_part
from hpcplane.providers.google.node_rights import script_objects
from hpcplane.providers.google.stored import GoogleChoices

_ANY_OBJECT = (
    "The nodes would be allowed to read this object, and it may be anyone's. Add its bucket to "
    "storage by existing_id with a read_only mount, or give an https:// address"
)


def named_objects(design: Design) -> dict[str, str]:
    chosen = design.chosen(GoogleChoices)
    named = {
        f"spec.queues.{name}.capacity.reservation": machine.reservation
        for name, queue in chosen.queues.items()
        for machine in queue.machines
        if machine.reservation
    }
    if chosen.network.existing:
        named["spec.network.existing.subnet_ids.0"] = chosen.network.existing.subnet
    return named


def needs_administrator(design: Design, before: Design | None) -> dict[str, str]:
    had = {*script_objects(before).values()} if before else set()
    return {path: _ANY_OBJECT for path, name in script_objects(design).items() if name not in had}


def object_tags(cloud: Google, ids: Collection[str]) -> dict[str, tags.Tags]:
    return {name: _tags(cloud, name) for name in ids}


def _tags(google: Google, name: str) -> tags.Tags:
    if (found := google.get(COMPUTE, name)) is None:
        return {}
    # Resource Manager knows it by its number, and only in its own Region or zone.
    parent = f"//compute.googleapis.com/{name.rpartition('/')[0]}/{found['id']}"
    service = f"{name.split('/')[3]}-cloudresourcemanager"
    own: tags.Tags = {}
    inherited: tags.Tags = {}
    for tag in google.listed(
        service, "effectiveTags", "effectiveTags", version="v3", parent=parent
    ):
        key, value = last_part(tag["namespacedTagKey"]), last_part(tag["namespacedTagValue"])
        (inherited if tag.get("inherited") else own)[key] = value
    return tags.deciding(own, inherited)
