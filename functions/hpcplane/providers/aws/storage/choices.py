"""The checks of storage that need the cloud, and the choices stored for each entry.

retain           our own file system: what the spec says
own_id           our own file system, which the spec has since come to name as `existing_id`
existing_id      someone else's file system
zones            with `existing_id`: the zones that were checked
mount_targets    with `existing_id`: those that it already had, by zone
kms_key          our own file system: the ARN of its key, if that is the customer's
server           an NFS server, of which nothing can be checked

For Lustre, see `lustre_choices`.
"""

from collections.abc import Iterator, Sequence

from hpcplane.engine.kind import Owner
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, RefusedError, invalid
from hpcplane.model.spec import Spec
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.network.vpc import DNS_SETTINGS, dns_setting
from hpcplane.providers.aws.storage.existing import Survey
from hpcplane.providers.aws.storage.lustre_choices import choose_lustre


def choose_storage(
    aws: Aws,
    owner: Owner,
    spec: Spec,
    network_choices: Json,
    before: Json | None,
    *,
    preferred_zones: Sequence[str] = (),
    kms_key: str | None = None,
) -> Json:
    """A new Lustre file system goes in the first of `preferred_zones`, else in a zone that a
    queue names, else in the network's first."""
    earlier = before or {}
    survey = Survey(aws, owner, spec, network_choices, earlier)
    preferred = [*preferred_zones, *(zone for q in spec.queues.values() for zone in q.zones)]
    chosen: Json = {}
    errors: list[Error] = []
    new = [name for name, each in spec.storage.items() if name not in earlier and not each.server]
    if "vpc_id" in network_choices and new:
        errors += _check_dns(aws, network_choices["vpc_id"], f"spec.storage.{min(new)}")
    for name in spec.storage:
        try:
            chosen[name] = _choose_entry(survey, name, preferred)
        except RefusedError as refusal:
            errors.append(refusal.error)
        else:
            chosen[name] = _with_key(chosen[name], earlier.get(name, {}), kms_key)
    if errors:
        raise RefusedError(*errors)
    return chosen


def _choose_entry(survey: Survey, name: str, preferred: Sequence[str]) -> Json:
    storage, kept = survey.spec.storage[name], survey.earlier.get(name, {})
    if kept.get("type", "nfs") != storage.type:
        kept = {}
    if storage.server:
        return {"server": storage.server}
    if storage.type == "lustre":
        return choose_lustre(survey, name, kept, preferred)
    if storage.existing_id is None:
        return {"retain": storage.retain}
    if _still_fits(kept, storage.existing_id, survey.network["zones"]):
        return dict(kept)
    return survey.choose(name, storage.existing_id)


def _with_key(chosen: Json, kept: Json, kms_key: str | None) -> Json:
    """A file system that the spec names by its id keeps the key that it was made with."""
    if "existing_id" in chosen or "server" in chosen:
        return chosen
    key = kept.get("kms_key") if "own_id" in chosen else kms_key
    return chosen | {"kms_key": key} if key else chosen


def _still_fits(chosen: Json, existing_id: str, zones: list[str]) -> bool:
    if chosen.get("own_id") == existing_id:
        return True
    return chosen.get("existing_id") == existing_id and set(zones) <= set(chosen["zones"])


def _check_dns(aws: Aws, vpc_id: str, path: str) -> Iterator[Error]:
    if off := [field for name, field in DNS_SETTINGS.items() if not dns_setting(aws, vpc_id, name)]:
        yield invalid(
            path,
            f"Nodes find a file system by its DNS name, which {vpc_id} cannot resolve. "
            f"Turn on {' and '.join(off)} for that VPC.",
        )
