"""What a CloudTrail or Batch event says: which objects changed, and who changed them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from hpcplane.model.base import Json

# CloudTrail spells these fields in several ways: groupId, SubnetId, resourceId, roleName, arn.
_NAMING_FIELD = re.compile(
    r"(ids?|arn|name|identifier|content|computeEnvironment|jobQueue)$", re.IGNORECASE
)
_MOST_NAMES = 50


@dataclass(frozen=True)
class CloudChange:
    names: list[str]
    # None for a change of state, which nobody made.
    principal: str | None


def read_change(event: Json, own_role_arn: str) -> CloudChange | None:
    """None for our own calls and for calls that failed."""
    detail = event.get("detail") or {}
    identity = detail.get("userIdentity") or {}
    issuer = (identity.get("sessionContext") or {}).get("sessionIssuer") or {}
    if detail.get("errorCode") or issuer.get("arn") == own_role_arn:
        return None
    if "userIdentity" in detail:
        named = [*_names(detail.get("requestParameters")), *_names(detail.get("responseElements"))]
    else:
        named = list(event.get("resources") or [])
    principal = identity.get("arn") or identity.get("invokedBy") or identity.get("principalId")
    return CloudChange(list(dict.fromkeys(named))[:_MOST_NAMES], principal)


def _names(value: Any, field: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _names(child, key)
    elif isinstance(value, list):
        for child in value:
            yield from _names(child, field)
    elif isinstance(value, str) and 0 < len(value) <= 1000 and _NAMING_FIELD.search(field):
        yield unquote(value)  # An ARN that was in the path of a URL is logged as it was sent.
