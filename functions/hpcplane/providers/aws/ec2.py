"""What all EC2 kinds share: batched describes, searches by tag, and tag updates."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from hpcplane.engine.kind import Kind, Observed, Owner, Phase, Tagged, Target
from hpcplane.model.base import Json
from hpcplane.providers.aws import tags
from hpcplane.providers.aws.cloud import Aws

# EC2 refuses a describe whose filters hold more values than this.
FILTER_VALUES = 200

# Eventual consistency: for minutes, EC2 can report a new id as unknown or an object as in use.
NOT_YET = frozenset(
    {"InvalidVpcID.NotFound", "InvalidSubnetID.NotFound", "InvalidSubnetId.NotFound"}
    | {"InvalidGroup.NotFound", "InvalidSecurityGroupID.NotFound"}
    | {"InvalidSecurityGroupId.NotFound", "InvalidRouteTableID.NotFound"}
    | {"InvalidRouteTableId.NotFound", "InvalidInternetGatewayID.NotFound"}
    | {"InvalidGatewayID.NotFound", "InvalidAllocationID.NotFound", "InvalidVpcId.NotFound"}
    | {"NatGatewayNotFound", "InvalidNatGatewayID.NotFound", "InvalidVpcEndpointId.NotFound"}
    | {"InvalidVpcEndpoint.NotFound", "InvalidLaunchTemplateId.NotFound", "InvalidID"}
    | {"InvalidPlacementGroup.Unknown", "InvalidPlacementGroupId.NotFound"}
    | {"DependencyViolation", "IncorrectState", "InvalidState"}
)


def call(aws: Aws, operation: str, *, retry_on: Collection[str] = (), **parameters: Any) -> Json:
    """An EC2 call in which an id that is not yet visible, or still in use, means "later"."""
    return aws.call("ec2", operation, retry_on=NOT_YET.union(retry_on), **parameters)


class Ec2Kind(Kind[Aws]):
    """A subclass names its API below, and writes `read`, `create`, `delete` and `change`."""

    # As in TagSpecifications: `vpc`.
    resource_type: ClassVar[str]
    # The describe call, the list in its answer, and an item's id: `describe_vpcs`, `Vpcs`, `VpcId`.
    describe_operation: ClassVar[str]
    items_field: ClassVar[str]
    id_field: ClassVar[str]
    # The filter on ids: `vpc-id`. Where the API has none, override `describe_ids`.
    id_filter: ClassVar[str]
    filters_parameter: ClassVar[str] = "Filters"

    @abstractmethod
    def read(self, cloud: Aws, target: Target, item: Json) -> Observed:
        """A described item in our terms. The property `tags` is added afterwards."""

    def change(
        self, cloud: Aws, target: Target, observed: Observed, changed: frozenset[str]
    ) -> Json | None:
        """`update`, for the properties other than `tags`."""
        return super().update(cloud, target, observed, changed)

    def state(self, item: Json) -> str:
        return str(item.get("State", "available")).lower()

    def phase(self, item: Json) -> Phase:
        phases = {"available": Phase.READY, "pending": Phase.PENDING, "deleting": Phase.DELETING}
        return phases.get(self.state(item), Phase.FAILED)

    def describe(self, cloud: Aws, filters: Mapping[str, Sequence[str]]) -> Iterator[Json]:
        """The matching items, without the deleted ones that EC2 goes on listing."""
        listed = [{"Name": name, "Values": list(values)} for name, values in filters.items()]
        parameters: Json = {self.filters_parameter: listed}
        items = cloud.pages("ec2", self.describe_operation, self.items_field, **parameters)
        return (item for item in items if self.state(item) != "deleted")

    def describe_ids(self, cloud: Aws, ids: Iterable[str]) -> dict[str, Json]:
        """Those that exist, by id. Unlike a list of ids, a filter survives a missing one."""
        return {item[self.id_field]: item for item in self._any_of(cloud, self.id_filter, ids)}

    def make(self, cloud: Aws, target: Target, operation: str, **parameters: Any) -> Json:
        """A create call, with our tags in it."""
        listed = tags.tag_list(tags.creation_tags(target))
        tagging = [{"ResourceType": self.resource_type, "Tags": listed}]
        return call(cloud, operation, TagSpecifications=tagging, **parameters)

    def observe(self, cloud: Aws, target: Target) -> Observed | None:
        return self.observe_many(cloud, [target])[0]

    def observe_many(self, cloud: Aws, targets: Sequence[Target]) -> list[Observed | None]:
        items = self.describe_ids(cloud, (target.id for target in targets if target.id))
        return [
            self._with_tags(cloud, target, items[target.id]) if target.id in items else None
            for target in targets
        ]

    def find(self, cloud: Aws, target: Target) -> list[str]:
        filters = {f"tag:{key}": [value] for key, value in tags.identity_tags(target).items()}
        return sorted(
            item[self.id_field]
            for item in self.describe(cloud, filters)
            if self.state(item) != "deleting" and tags.made_for(target, tags_of(item))
        )

    def list_tagged(self, cloud: Aws, owners: Sequence[Owner]) -> list[Tagged]:
        items = self._any_of(cloud, f"tag:{tags.UID}", (owner.uid for owner in owners))
        live = (item for item in items if self.state(item) != "deleting")
        return tags.owned_by(owners, ((item[self.id_field], tags_of(item)) for item in live))

    def update(
        self, cloud: Aws, target: Target, observed: Observed, changed: frozenset[str]
    ) -> Json | None:
        if "tags" in changed:
            to_set, to_remove = tags.tag_changes(target, observed.properties)
            # Removing comes first, so that a swap of labels stays within the limit of 50 tags.
            if to_remove:
                keys = [{"Key": key} for key in to_remove]
                call(cloud, "delete_tags", Resources=[observed.id], Tags=keys)
            if to_set:
                call(cloud, "create_tags", Resources=[observed.id], Tags=tags.tag_list(to_set))
        others = changed - {"tags"}
        return self.change(cloud, target, observed, others) if others else None

    def _any_of(self, cloud: Aws, name: str, values: Iterable[str]) -> Iterator[Json]:
        distinct = sorted(set(values))
        for start in range(0, len(distinct), FILTER_VALUES):
            yield from self.describe(cloud, {name: distinct[start : start + FILTER_VALUES]})

    def _with_tags(self, cloud: Aws, target: Target, item: Json) -> Observed:
        return tags.with_tags(self.read(cloud, target, item), target, tags_of(item))


def tags_of(item: Json) -> tags.Tags:
    return tags.tag_map(item.get("Tags"))
