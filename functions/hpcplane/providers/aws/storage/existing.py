"""Whether, and through which mount targets, a cluster can mount an existing file system."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Network

from hpcplane.engine.kind import Owner, Phase
from hpcplane.model.backends.aws.common import has_login_in_gateway_subnet
from hpcplane.model.base import Json
from hpcplane.model.errors import Errors, Reason, RefusedError, invalid
from hpcplane.model.spec import Spec
from hpcplane.providers.aws import ec2, tags
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.network.choices import not_found
from hpcplane.providers.aws.network.parts import NODE_GROUP
from hpcplane.providers.aws.network.security_group import SELF, SecurityGroup, admits_tcp, rules_of
from hpcplane.providers.aws.storage import efs
from hpcplane.providers.aws.stored import NetworkChoices, StorageChoices


@dataclass(frozen=True)
class _MountTarget:
    id: str
    vpc_id: str
    zone: str
    groups: list[str]


@dataclass
class Survey:
    aws: Aws
    owner: Owner
    spec: Spec
    network: NetworkChoices

    def choose(self, name: str, id_: str) -> StorageChoices:
        """The entry's choices. Raises RefusedError."""
        path = f"spec.storage.{name}.existing_id"
        found = efs.file_systems(self.aws, FileSystemId=id_)
        if not found or efs.phase(found[0]) is Phase.DELETING:
            raise RefusedError(not_found(self.aws, id_, path))
        self.require_allowed(id_, tags.tag_map(found[0].get("Tags")), path)
        foreign = list(self._foreign_mount_targets(id_))
        problems = [*self._zone_problems(found[0]), *self._access_problems(name, id_, foreign)]
        Errors(invalid(path, problem) for problem in problems).raise_any()
        zones = self.network.zones
        usable = {target.zone: target.id for target in foreign if target.zone in zones}
        return StorageChoices(existing_id=id_, zones=zones, mount_targets=usable)

    def require_allowed(self, id_: str, actual: tags.Tags, path: str) -> None:
        ours = actual.get(tags.DEPLOYMENT) == self.owner.deployment
        if not ours and actual.get(tags.ALLOW) != "true":
            raise RefusedError.because(
                Reason.NOT_ALLOWED,
                f"This deployment did not make {id_}. Ask its owner to tag it {tags.ALLOW}=true.",
                path,
            )

    def _foreign_mount_targets(self, id_: str) -> Iterator[_MountTarget]:
        ours = {id_ for id_, (at, _) in self._our_groups.items() if at.startswith("storage.")}
        for item in efs.mount_targets(self.aws, FileSystemId=id_):
            if efs.phase(item) is Phase.DELETING:
                continue
            target, zone = item["MountTargetId"], item["AvailabilityZoneName"]
            if ours.isdisjoint(groups := efs.security_groups(self.aws, target)):
                yield _MountTarget(target, item["VpcId"], zone, groups)

    def _zone_problems(self, file_system: Json) -> Iterator[str]:
        only = file_system.get("AvailabilityZoneName")
        if only and self.network.zones != [only]:
            yield (
                f"{file_system['FileSystemId']} is a One Zone file system in {only}. "
                "Give the cluster that zone alone, or use a Regional file system."
            )

    def _access_problems(self, name: str, id_: str, foreign: list[_MountTarget]) -> Iterator[str]:
        if outside := [target for target in foreign if target.vpc_id not in self.our_vpcs]:
            yield (
                f"{id_} has mount targets in {outside[0].vpc_id}, and EFS allows them in one VPC "
                f"only. Delete {', '.join(target.id for target in outside)} or the cluster that "
                "uses them, or put this cluster in that VPC through network.existing."
            )
            return
        for each in (target for target in foreign if target.zone in self.network.zones):
            if problem := self.admission_problem(name, each.id, each.zone, each.groups):
                yield problem

    def admission_problem(self, name: str, target: str, zone: str, groups: list[str]) -> str | None:
        if self.admits(groups, efs.NFS_PORT, ranges := self.client_ranges(name, [zone])):
            return None
        return (
            f"The mount target {target} in {zone} does not admit the nodes. "
            f"In {' or '.join(groups)}, allow TCP {efs.NFS_PORT} from {' and '.join(ranges)} "
            "or from a security group of the nodes."
        )

    def client_ranges(self, name: str, zones: list[str]) -> list[str]:
        """Where the nodes that mount an entry are, in these zones."""
        ranges = [cidr for zone in zones for cidr in self.network.ranges.get(zone, [])]
        gateway, on_login = self.network.gateway, dict(self.spec.mounts_of(None, "login"))
        public = has_login_in_gateway_subnet(self.spec) and name in on_login
        return [*ranges, gateway.cidr] if public and gateway and gateway.zone in zones else ranges

    @property
    def our_vpcs(self) -> set[str | None]:
        return {self.network.vpc_id, *(vpc for _, vpc in self._our_groups.values())}

    def peers(self, groups: list[str], port: int) -> set[str]:
        """The ranges, prefix lists and groups that these groups let in."""
        return {
            group_id if rule["peer"] == SELF else rule["peer"]
            for group_id, group in SecurityGroup().describe_ids(self.aws, groups).items()
            for rule in rules_of(group, "ingress")
            if admits_tcp(rule, port)
        }

    def admits(self, groups: list[str], port: int, ranges: list[str]) -> bool:
        """Whether these groups let in the nodes of these ranges."""
        peers, existing = self.peers(groups, port), self.spec.network.existing
        node_groups = {id_ for id_, (at, _) in self._our_groups.items() if at == NODE_GROUP.address}
        node_groups.update(existing.security_group_ids if existing else [])
        # We may not read a prefix list's entries, so we assume that it admits the nodes.
        if peers & node_groups or any(peer.startswith("pl-") for peer in peers):
            return True
        allowed = [IPv4Network(peer) for peer in peers if "/" in peer and ":" not in peer]
        return all(any(IPv4Network(cidr).subnet_of(wider) for wider in allowed) for cidr in ranges)

    @cached_property
    def _our_groups(self) -> dict[str, tuple[str, str]]:
        """The address and VPC of each of this cluster's security groups, by id."""
        groups = SecurityGroup().describe(self.aws, {f"tag:{tags.UID}": [self.owner.uid]})
        return {g["GroupId"]: (ec2.tags_of(g).get(tags.ADDRESS, ""), g["VpcId"]) for g in groups}
