"""An instance profile, which hands one role to instances."""

from hpcplane.engine.kind import Observed, Target
from hpcplane.model.base import Json
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.iam.entity import MISSING, IamEntity


def role_of_profile(aws: Aws, arn: str) -> Json | None:
    name = arn.rpartition("/")[2]
    answer = aws.call("iam", "get_instance_profile", ignore=MISSING, InstanceProfileName=name)
    return next(iter(answer.get("InstanceProfile", {}).get("Roles", [])), None)


class InstanceProfile(IamEntity):
    """Properties: path, role (its name), tags."""

    name = "aws.instance_profile"
    # A scheduler that is given a profile too early finds it missing or empty, and stays broken.
    spread_seconds = 15
    noun, title, name_limit = "instance_profile", "InstanceProfile", 128

    def read_properties(self, cloud: Aws, entity: Json) -> Json:
        return {"role": next((role["RoleName"] for role in entity["Roles"]), None)}

    def update(
        self, cloud: Aws, target: Target, observed: Observed, changed: frozenset[str]
    ) -> None:
        if (role := target.properties["role"]) != observed.properties["role"]:
            self._remove_role(cloud, observed)
            # A profile holds one role. If a stale read hid it, the next read will judge it.
            full = ("LimitExceeded", "EntityAlreadyExists")
            self.call(
                cloud, "add_role_to_instance_profile", observed.id, ignore=full, RoleName=role
            )
        self.update_tags(cloud, target, observed)

    def delete(self, cloud: Aws, target: Target, observed: Observed) -> bool:
        self._remove_role(cloud, observed)
        self.call(cloud, "delete_instance_profile", observed.id)
        return True

    def _remove_role(self, cloud: Aws, observed: Observed) -> None:
        if role := observed.properties["role"]:
            operation = "remove_role_from_instance_profile"
            self.call(cloud, operation, observed.id, ignore=MISSING, RoleName=role)
