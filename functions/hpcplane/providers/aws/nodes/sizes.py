"""The limits on the length of user data and of policies."""

import json
from collections.abc import Callable, Iterator

from hpcplane.engine.blueprint import Blueprint, Ref, entry_of, resolve, spec_path_of
from hpcplane.engine.design import Design
from hpcplane.model.errors import Error, invalid
from hpcplane.providers.aws.iam.role import Role
from hpcplane.providers.aws.nodes.boot import user_data
from hpcplane.providers.aws.nodes.launch_template import LaunchTemplate
from hpcplane.providers.aws.nodes.node import Node

USER_DATA_BYTES = 16 * 1024
POLICY_CHARACTERS = 10_240


def check_sizes(
    draw: Callable[[Design], Blueprint], design: Design, before: Design | None, advice: str = ""
) -> Iterator[Error]:
    """`advice` is the back end's own way to shorten user data."""
    for address, resource in draw(design).resources.items():
        path = spec_path_of(address)
        if resource.kind == LaunchTemplate.name:
            text = resource.properties["user_data"]
            for error in _check_length(text, path, advice):
                # With the same inputs, the nodes keep the text that they have, which did fit.
                old = draw(before).resources.get(address) if before else None
                same = old and old.properties["user_data"] == text
                if not (before and same) or entry_of(address) in before.refreshing:
                    yield error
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


def check_user_data(node: Node, agent: str) -> Iterator[Error]:
    """Checks the shortest user data that the node could get. Needs no choices."""
    sources = {name: "" for name, _, _ in node.mounts}
    return _check_length(user_data(node, sources, agent=agent), node.path)


def _check_length(text: object, path: str, advice: str = "") -> Iterator[Error]:
    if (size := len(resolve(text, _longest))) > USER_DATA_BYTES:
        message = (
            f"Its nodes would have {size} bytes of user data, and EC2 takes {USER_DATA_BYTES}. "
            "Give them fewer mounts, scripts and certificates, or shorter paths and arguments."
        )
        yield invalid(path, f"{message} {advice}".rstrip())


def _longest(ref: Ref) -> str:
    """The longest value that a reference could have."""
    return "fs-" + "0" * (17 if ref.attribute == "id" else 100)
