"""The checks of a Lustre entry that need the cloud, and the choices made for it."""

from collections.abc import Sequence

from hpcplane.engine.kind import Phase
from hpcplane.model.backends.aws.common import SMALLEST_LUSTRE_GIB
from hpcplane.model.backends.aws.mounts import keeps_root_closed
from hpcplane.model.base import Json
from hpcplane.model.errors import Reason, RefusedError, invalid
from hpcplane.model.spec import Storage
from hpcplane.providers.aws import tags
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.iam.sources import Whose, bucket_of, look_at_bucket
from hpcplane.providers.aws.network.choices import not_found
from hpcplane.providers.aws.network.security_group import LUSTRE_PORTS
from hpcplane.providers.aws.network.subnet import Subnet
from hpcplane.providers.aws.storage import fsx
from hpcplane.providers.aws.storage.existing import Survey
from hpcplane.providers.aws.storage.lustre import Lustre
from hpcplane.providers.aws.stored import StorageChoices


def choose_lustre(
    survey: Survey, name: str, kept: StorageChoices, preferred: Sequence[str]
) -> StorageChoices:
    storage, path = survey.spec.storage[name], f"spec.storage.{name}"
    id_ = storage.existing_id
    if id_ and id_ == kept.existing_id:
        return kept
    if id_ and id_ != kept.own_id:
        return _existing(survey, name, id_, f"{path}.existing_id")
    own = kept if kept.size_gib else StorageChoices()
    zones = survey.network.zones
    zone = own.zone or next(zone for zone in (*preferred, *zones) if zone in zones)
    if zone not in zones:
        message = f"The storage {name} is in {zone}, and cannot move. Keep that zone."
        raise RefusedError.because(Reason.IMMUTABLE_FIELD, message, "spec.network.zones")
    if id_:
        return own
    chosen = StorageChoices(
        type="lustre",
        zone=zone,
        cidr=survey.network.ranges[zone][0],
        size_gib=storage.size_gib or own.size_gib or SMALLEST_LUSTRE_GIB,
        s3_link=_choose_link(survey.aws, storage, own.s3_link, f"{path}.s3_link"),
    )
    if own.by_group or not own.size_gib:
        chosen = StorageChoices(by_group=True).over(chosen)
    born_linked = own.born_linked if own.size_gib else chosen.s3_link
    if born_linked and not keeps_root_closed(storage):
        return StorageChoices(born_linked=True).over(chosen)
    return chosen


def _choose_link(aws: Aws, storage: Storage, earlier: str | None, path: str) -> str | None:
    link = storage.s3_link and storage.s3_link.rstrip("/")
    if earlier and link != earlier:
        message = (
            f"The file system is linked to {earlier}, and without that link would lose the files "
            "that it has not yet read. Keep it, and add another entry for other data."
        )
        raise RefusedError.because(Reason.IMMUTABLE_FIELD, message, path)
    # FSx must edit the bucket's settings to follow it, which another account would not allow.
    if link and not earlier and look_at_bucket(aws, bucket_of(link), path) is not Whose.OWN:
        message = (
            f"Account {aws.account} has no bucket {bucket_of(link)}, and a link needs one of its "
            f"own with the tag {tags.ALLOW}=true. Check the name, or make the bucket first."
        )
        raise RefusedError.because(Reason.NOT_ALLOWED, message, path)
    return link


def _existing(survey: Survey, name: str, id_: str, path: str) -> StorageChoices:
    found = Lustre().describe_id(survey.aws, id_)
    if not found or fsx.phase(found) is Phase.DELETING:
        raise RefusedError(not_found(survey.aws, id_, path))
    survey.require_allowed(id_, tags.tag_map(found.get("Tags")), path)
    if found["FileSystemType"] != "LUSTRE":
        message = f"{id_} is {found['FileSystemType']}, not Lustre. Give its name as `server`."
        raise RefusedError(invalid(path, message))
    if found["VpcId"] not in survey.our_vpcs:
        message = f"{id_} is in {found['VpcId']}. Put this cluster there through network.existing."
        raise RefusedError(invalid(path, message))
    if problem := admission_problem(survey, name, found):
        raise RefusedError(invalid(path, problem))
    subnet_id = found["SubnetIds"][0]
    subnet = Subnet().describe_ids(survey.aws, [subnet_id])[subnet_id]
    zone, cidr = subnet["AvailabilityZone"], subnet["CidrBlock"]
    return StorageChoices(type="lustre", existing_id=id_, zone=zone, cidr=cidr)


def admission_problem(survey: Survey, name: str, found: Json) -> str | None:
    groups, ranges = _groups_of(survey.aws, found), survey.client_ranges(name, survey.network.zones)
    if survey.admits(groups, LUSTRE_PORTS[0][0], ranges):
        return None
    others = survey.peers(groups, LUSTRE_PORTS[0][0]).difference(groups)
    admitted = " or ".join(sorted(peer for peer in others if peer.startswith("sg-")))
    join = f" Or create the cluster with {admitted} in network.existing.security_group_ids."
    return (
        f"{found['FileSystemId']} does not admit the nodes. In "
        f"{' or '.join(groups) or 'its security group'}, allow TCP 988 and 1018-1023 from a group "
        f"of the nodes, or from {' and '.join(ranges)} if every machine there may mount it."
        f"{join if admitted else ''}"
    )


def _groups_of(aws: Aws, found: Json) -> list[str]:
    """FSx does not report a file system's groups, but EC2 does those of its interfaces."""
    if not (ids := found.get("NetworkInterfaceIds")):
        return []
    filters = [{"Name": "network-interface-id", "Values": ids[:1]}]
    cards = aws.pages("ec2", "describe_network_interfaces", "NetworkInterfaces", Filters=filters)
    return [group["GroupId"] for card in cards for group in card["Groups"]]
