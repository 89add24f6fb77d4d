"""Names: those that Alibaba Cloud refuses, and imported ones as keys of a spec."""

import re
from collections.abc import Collection

from hpcplane.engine.kind import Owner
from hpcplane.model.errors import RefusedError, invalid


def check_owner(owner: Owner) -> None:
    """These names become the values of tags. Raises RefusedError."""
    for what, name in (("cluster", owner.cluster), ("stack", owner.deployment)):
        if name.startswith("aliyun"):
            message = f"Alibaba Cloud keeps tags that start with aliyun. Rename the {what} {name}."
            raise RefusedError(invalid("cluster", message))


def spec_key(name: str, noun: str, taken: Collection[str]) -> str:
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower())[:50].strip("-")
    plain = plain if plain[:1].isalpha() else f"{noun}-{plain}".rstrip("-")
    tries = (plain, *(f"{plain}-{number}" for number in range(2, len(taken) + 2)))
    return next(key for key in tries if key not in taken)
