"""The checks of storage that need the cloud, and the choices made for each entry."""

from collections.abc import Iterator, Sequence

from hpcplane.engine.design import Design
from hpcplane.engine.kind import Owner
from hpcplane.model.errors import Error, Errors, invalid
from hpcplane.model.spec import Spec, Storage
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.network.subnet import Subnet
from hpcplane.providers.aws.network.vpc import DNS_SETTINGS, dns_setting
from hpcplane.providers.aws.storage import efs
from hpcplane.providers.aws.storage.existing import Survey
from hpcplane.providers.aws.storage.file_system import FileSystem
from hpcplane.providers.aws.storage.lustre_choices import choose_lustre
from hpcplane.providers.aws.stored import AwsChoices, NetworkChoices, StorageChoices


def choose_storage(
    aws: Aws,
    owner: Owner,
    spec: Spec,
    network: NetworkChoices,
    before: Design | None,
    preferred_zones: Sequence[str] = (),
    kms_key: str | None = None,
) -> dict[str, StorageChoices]:
    """A new Lustre file system goes in the first of `preferred_zones`, else in a zone that a
    queue names, else in the network's first."""
    earlier = before.chosen(AwsChoices).storage if before else {}
    survey = Survey(aws, owner, spec, network)
    preferred = [*preferred_zones, *(zone for q in spec.queues.values() for zone in q.zones)]
    chosen, errors = {}, Errors()
    new = [name for name, each in spec.storage.items() if name not in earlier and not each.server]
    if network.vpc_id and new:
        errors += _check_dns(aws, network.vpc_id, f"spec.storage.{min(new)}")
    for name, storage in spec.storage.items():
        kept = earlier.get(name) or StorageChoices()
        subnets = kept.subnets
        if before and not storage.server and not (name in earlier and _is_same(storage, kept)):
            subnets = _spare_subnets(aws, network)
        elif None in subnets.values():
            subnets = _with_returned(survey, name, kept)
        zones = [zone for zone in (*preferred, *network.zones) if subnets.get(zone, True)]
        with errors.collecting():
            entry = _choose_entry(survey, name, kept, zones)
            entry = chosen[name] = _placed(entry, subnets, network)
            # A file system that the spec names by its id keeps the key that it was made with.
            key = kept.kms_key if entry.own_id else kms_key
            if key and not (entry.existing_id or entry.server):
                chosen[name] = StorageChoices(kms_key=key).over(entry)
    errors.raise_any()
    return chosen


def _is_same(storage: Storage, kept: StorageChoices) -> bool:
    same_id = storage.existing_id in (kept.existing_id, kept.own_id or "")
    return same_id and storage.type == kept.type and not kept.server


def _spare_subnets(aws: Aws, network: NetworkChoices) -> dict[str, str | None]:
    """See `StorageChoices.subnets`."""
    named = [id_ for ids in network.subnet_ids.values() for id_ in ids]
    left = Subnet().describe_ids(aws, named) if named else {}
    return {
        zone: next((id_ for id_ in ids if id_ in left), None)
        for zone, ids in network.subnet_ids.items()
        if left and ids[0] not in left  # With none left, the plan is refused.
    }


def _with_returned(survey: Survey, name: str, kept: StorageChoices) -> dict[str, str | None]:
    """A shared subnet can be shared again, and nodes there need a mount target."""
    aws, named = survey.aws, survey.network.subnet_ids
    empty = {zone: named[zone] for zone, id_ in kept.subnets.items() if id_ is None}
    back = Subnet().describe_ids(aws, [id_ for ids in empty.values() for id_ in ids])
    if back and kept.type == "nfs":
        for zone in _served_zones(survey, name, kept):  # A zone takes only one.
            empty.pop(zone, None)
    found = {zone: next((i for i in ids if i in back), None) for zone, ids in empty.items()}
    return kept.subnets | found


def _served_zones(survey: Survey, name: str, kept: StorageChoices) -> set[str]:
    named = kept.existing_id or kept.own_id
    ours = () if named else FileSystem().list_tagged(survey.aws, [survey.owner])
    ids = [named] if named else [i.id for i in ours if i.address == f"storage.{name}.file_system"]
    targets = (each for id_ in ids for each in efs.mount_targets(survey.aws, FileSystemId=id_))
    return {each["AvailabilityZoneName"] for each in targets}


def _placed(
    entry: StorageChoices, subnets: dict[str, str | None], network: NetworkChoices
) -> StorageChoices:
    if not subnets or entry.server:
        return entry
    placed = StorageChoices(subnets=subnets).over(entry)
    if entry.size_gib and (id_ := subnets.get(entry.zone)):  # Our own Lustre.
        placed.cidr = network.ranges[entry.zone][network.subnet_ids[entry.zone].index(id_)]
    return placed


def _choose_entry(
    survey: Survey, name: str, kept: StorageChoices, preferred: Sequence[str]
) -> StorageChoices:
    storage = survey.spec.storage[name]
    if kept.type != storage.type:
        kept = StorageChoices()
    if storage.server:
        return StorageChoices(server=storage.server)
    if storage.type == "lustre":
        return choose_lustre(survey, name, kept, preferred)
    if storage.existing_id is None:
        return StorageChoices(retain=storage.retain)
    checked = kept.existing_id == storage.existing_id and {*survey.network.zones} <= {*kept.zones}
    if checked or kept.own_id == storage.existing_id:
        return kept
    return survey.choose(name, storage.existing_id)


def _check_dns(aws: Aws, vpc_id: str, path: str) -> Iterator[Error]:
    if off := [field for name, field in DNS_SETTINGS.items() if not dns_setting(aws, vpc_id, name)]:
        yield invalid(
            path,
            f"Nodes find a file system by its DNS name, which {vpc_id} cannot resolve. "
            f"Turn on {' and '.join(off)} for that VPC.",
        )
