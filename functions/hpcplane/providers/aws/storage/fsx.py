"""What FSx's kinds have in common: an id, an ARN that takes the tags, and a lifecycle."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from hpcplane.engine.kind import Kind, Observed, Owner, Phase, Tagged, Target
from hpcplane.model.base import Json
from hpcplane.providers.aws import tags
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.ec2 import tags_of

_ABSENT = ("FileSystemNotFound", "DataRepositoryAssociationNotFound", "ResourceNotFound")
_PHASES = {
    "AVAILABLE": Phase.READY,
    "CREATING": Phase.PENDING,
    "UPDATING": Phase.PENDING,
    "DELETING": Phase.DELETING,
}


def phase(item: Json) -> Phase:
    return _PHASES.get(item["Lifecycle"], Phase.FAILED)


def write(cloud: Aws, operation: str, *, retry_on: Sequence[str] = (), **parameters: Any) -> Json:
    return cloud.call("fsx", operation, retry_on=(*_ABSENT, *retry_on), **parameters)


class FsxKind(Kind[Aws]):
    describe_operation: ClassVar[str]
    items_field: ClassVar[str]
    id_field: ClassVar[str]

    @abstractmethod
    def read(self, target: Target, item: Json) -> Observed:
        """A described item in our terms. The property `tags` is added afterwards."""

    def describe(self, cloud: Aws, **which: Any) -> Iterator[Json]:
        return cloud.pages(
            "fsx", self.describe_operation, self.items_field, ignore=_ABSENT, **which
        )

    def describe_id(self, cloud: Aws, id_: str) -> Json | None:
        return next(self.describe(cloud, **{f"{self.id_field}s": [id_]}), None)

    def observe(self, cloud: Aws, target: Target) -> Observed | None:
        assert target.id
        item = self.describe_id(cloud, target.id)
        return self._with_tags(target, item) if item else None

    def observe_many(self, cloud: Aws, targets: Sequence[Target]) -> list[Observed | None]:
        # One missing id fails a call for several. A listing can skip an item, so absence is
        # checked by id.
        listed = {i[self.id_field]: i for i in self.describe(cloud)} if len(targets) > 1 else {}
        return [
            self._with_tags(t, listed[t.id]) if t.id in listed else self.observe(cloud, t)
            for t in targets
        ]

    def _with_tags(self, target: Target, item: Json) -> Observed:
        observed = self.read(target, item)
        observed.attributes["arn"] = item["ResourceARN"]
        return tags.with_tags(observed, target, tags_of(item))

    def find(self, cloud: Aws, target: Target) -> list[str]:
        return [i[self.id_field] for i in self._live(cloud) if tags.made_for(target, tags_of(i))]

    def list_tagged(self, cloud: Aws, owners: Sequence[Owner]) -> list[Tagged]:
        return tags.owned_by(owners, ((i[self.id_field], tags_of(i)) for i in self._live(cloud)))

    def update_tags(self, cloud: Aws, target: Target, observed: Observed) -> None:
        to_set, to_remove = tags.tag_changes(target, observed.properties)
        arn = observed.attributes["arn"]
        if to_remove:
            write(cloud, "untag_resource", ResourceARN=arn, TagKeys=to_remove)
        if to_set:
            write(cloud, "tag_resource", ResourceARN=arn, Tags=tags.tag_list(to_set))

    def _live(self, cloud: Aws) -> Iterator[Json]:
        return (item for item in self.describe(cloud) if phase(item) is not Phase.DELETING)
