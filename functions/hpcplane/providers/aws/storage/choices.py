"""The checks of storage that need the cloud, and the choices stored for each entry.

retain           our own file system: what the spec says
own_id           our own file system, which the spec has since come to name as `existing_id`
existing_id      someone else's file system
zones            with `existing_id`: the zones that were checked
mount_targets    with `existing_id`: those that it already had, by zone
"""

from collections.abc import Iterator

from hpcplane.engine.kind import Owner
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, RefusedError, invalid
from hpcplane.model.spec import Spec
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.network.vpc import DNS_SETTINGS, dns_setting
from hpcplane.providers.aws.storage.existing import Survey


def choose_storage(
    aws: Aws, owner: Owner, spec: Spec, network_choices: Json, before: Json | None
) -> Json:
    earlier = before or {}
    survey = Survey(aws, owner, spec, network_choices, earlier)
    chosen: Json = {}
    errors: list[Error] = []
    if "vpc_id" in network_choices and (new := sorted(spec.storage.keys() - earlier.keys())):
        errors += _check_dns(aws, network_choices["vpc_id"], f"spec.storage.{new[0]}")
    for name, storage in spec.storage.items():
        if storage.existing_id is None:
            chosen[name] = {"retain": storage.retain}
        elif _still_fits(earlier.get(name, {}), storage.existing_id, network_choices["zones"]):
            chosen[name] = earlier[name]
        else:
            try:
                chosen[name] = survey.choose(name, storage.existing_id)
            except RefusedError as refusal:
                errors.append(refusal.error)
    if errors:
        raise RefusedError(*errors)
    return chosen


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
