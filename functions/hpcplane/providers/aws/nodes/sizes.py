"""The limits on length that only a whole blueprint can be held against."""

import json
from collections.abc import Iterator

from hpcplane.engine.blueprint import Blueprint, Ref, entry_of, resolve
from hpcplane.model.errors import Error, invalid
from hpcplane.providers.aws.iam.role import Role
from hpcplane.providers.aws.nodes.launch_template import LaunchTemplate

USER_DATA_BYTES = 16 * 1024
POLICY_CHARACTERS = 10_240


def check_sizes(blueprint: Blueprint) -> Iterator[Error]:
    for address, resource in blueprint.resources.items():
        entry = entry_of(address)
        path = "spec" if entry == "cluster" else f"spec.{entry}"
        if resource.kind == LaunchTemplate.name:
            size = len(resolve(resource.properties["user_data"], _longest))
            if size > USER_DATA_BYTES:
                yield invalid(
                    path,
                    f"Its nodes would have {size} bytes of user data, and EC2 takes "
                    f"{USER_DATA_BYTES}. Give them fewer mounts and scripts, or shorter paths, "
                    "options and arguments.",
                )
        elif resource.kind == Role.name:
            policies = resolve(resource.properties["policies"], _longest).values()
            size = sum(len(json.dumps(policy, separators=(",", ":"))) for policy in policies)
            if size > POLICY_CHARACTERS:
                yield invalid(
                    path,
                    f"The policies of {address} would have {size} characters, and IAM takes "
                    f"{POLICY_CHARACTERS}. Name fewer or shorter S3 prefixes, scripts and "
                    "repositories.",
                )


def _longest(ref: Ref) -> str:
    """Stands in for what is not yet known."""
    return "fs-" + "0" * (17 if ref.attribute == "id" else 100)
