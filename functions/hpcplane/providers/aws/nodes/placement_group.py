"""A placement group. Properties: strategy, tags. Its users refer to its `name`."""

from collections.abc import Iterable

from hpcplane.engine.kind import Created, Observed, Target
from hpcplane.model.base import Json
from hpcplane.providers.aws import ec2
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.names import generated_name, require_ours
from hpcplane.providers.aws.network import users

_NAME_LIMIT = 255


class PlacementGroup(ec2.Ec2Kind):
    name = "aws.placement_group"
    replace_on = frozenset({"strategy"})

    resource_type = "placement-group"
    describe_operation = "describe_placement_groups"
    items_field, id_field = "PlacementGroups", "GroupId"

    def describe_ids(self, cloud: Aws, ids: Iterable[str]) -> dict[str, Json]:
        # There is no filter on ids, and one missing id fails a call for several.
        wanted = set(ids)
        return {
            item["GroupId"]: item for item in self.describe(cloud, {}) if item["GroupId"] in wanted
        }

    def read(self, cloud: Aws, target: Target, item: Json) -> Observed:
        properties, attributes = {"strategy": item["Strategy"]}, {"name": item["GroupName"]}
        return Observed(item["GroupId"], self.phase(item), properties, attributes)

    def create(self, cloud: Aws, target: Target) -> Created:
        name = generated_name(target, _NAME_LIMIT)
        answer = self.make(
            cloud,
            target,
            "create_placement_group",
            ignore=("InvalidPlacementGroup.Duplicate",),
            GroupName=name,
            Strategy=target.properties["strategy"],
        )
        if answer:
            return Created(answer["PlacementGroup"]["GroupId"], {"name": name})
        holder = next(self.describe(cloud, {"group-name": [name]}), {})
        require_ours(target, name, ec2.tags_of(holder) if holder else None)
        return Created(holder["GroupId"], {"name": name})

    def delete(self, cloud: Aws, target: Target, observed: Observed) -> bool:
        name, held = observed.attributes["name"], ["InvalidPlacementGroup.InUse"]
        with users.naming(name, users.of_placement_group(cloud, name)):
            ec2.call(cloud, "delete_placement_group", retry_on=held, GroupName=name)
        return True
