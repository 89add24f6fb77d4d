"""What roles and instance profiles have in common. The id of either is its name."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

from hpcplane.engine.kind import Created, Kind, Observed, Owner, Tagged, Target
from hpcplane.model.base import Json
from hpcplane.providers.aws import tags
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.names import generated_name, require_ours

PATH = "/hpcplane/"
MISSING = ("NoSuchEntity",)
_LONGEST_PAGE = 1000


class IamEntity(Kind[Aws]):
    replace_on = frozenset({"path"})
    # As in the calls' names (`get_role`) and in their fields (`RoleName`).
    noun: ClassVar[str]
    title: ClassVar[str]
    name_limit: ClassVar[int]

    @abstractmethod
    def read_properties(self, cloud: Aws, entity: Json) -> Json:
        """The observed properties, besides path and tags."""

    def create_parameters(self, target: Target) -> Json:
        return {}

    def observe(self, cloud: Aws, target: Target) -> Observed | None:
        assert target.id
        if not (entity := self._get(cloud, target.id)):
            return None
        properties = {"path": entity["Path"], **self.read_properties(cloud, entity)}
        attributes = {"name": target.id, "arn": entity["Arn"]}
        observed = Observed(target.id, properties=properties, attributes=attributes)
        return tags.with_tags(observed, target, tags.tag_map(entity.get("Tags")))

    def find(self, cloud: Aws, target: Target) -> list[str]:
        name = generated_name(target, self.name_limit)
        return [name] if tags.made_for(target, self._tags(cloud, name) or {}) else []

    def create(self, cloud: Aws, target: Target) -> Created:
        name = generated_name(target, self.name_limit)
        answer = self.call(
            cloud,
            f"create_{self.noun}",
            name,
            ignore=("EntityAlreadyExists",),
            Path=target.properties["path"],
            Tags=tags.tag_list(tags.creation_tags(target)),
            **self.create_parameters(target),
        )
        if not answer:
            require_ours(target, name, self._tags(cloud, name))
        return Created(name)

    def list_unrecorded(
        self, cloud: Aws, owners: Sequence[Owner], recorded: Collection[str]
    ) -> list[Tagged]:
        # A listing has no tags, so the uid in the name says which are worth reading.
        which: Json = {"PathPrefix": PATH, "MaxItems": _LONGEST_PAGE}
        listed = cloud.pages("iam", f"list_{self.noun}s", f"{self.title}s", **which)
        names = (entity[f"{self.title}Name"] for entity in listed)
        likely = (n for n in names if n not in recorded and any(o.uid in n for o in owners))
        return tags.owned_by(owners, ((name, self._tags(cloud, name) or {}) for name in likely))

    def call(self, cloud: Aws, operation: str, name: str, **parameters: Any) -> Json:
        """A call on one entity. IAM can report a new one as not found for a while."""
        parameters[f"{self.title}Name"] = name
        retry_on = (*MISSING, "ConcurrentModification", "DeleteConflict")
        return cloud.call("iam", operation, retry_on=retry_on, **parameters)

    def update_tags(self, cloud: Aws, target: Target, observed: Observed) -> None:
        to_set, to_remove = tags.tag_changes(target, observed.properties)
        # Removal comes first: IAM ignores case in keys, so it could undo a renamed label.
        if to_remove:
            self.call(cloud, f"untag_{self.noun}", observed.id, TagKeys=to_remove)
        if to_set:
            self.call(cloud, f"tag_{self.noun}", observed.id, Tags=tags.tag_list(to_set))

    def _get(self, cloud: Aws, name: str) -> Json | None:
        return self.call(cloud, f"get_{self.noun}", name, ignore=MISSING).get(self.title)

    def _tags(self, cloud: Aws, name: str) -> tags.Tags | None:
        entity = self._get(cloud, name)
        return tags.tag_map(entity.get("Tags")) if entity else None


def list_of_role(cloud: Aws, operation: str, items: str, role: str) -> list[Any]:
    return list(cloud.pages("iam", operation, items, retry_on=MISSING, RoleName=role))
