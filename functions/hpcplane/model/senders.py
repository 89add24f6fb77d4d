"""Who sent a request, as SQS and EventBridge report it, and its group on the queue."""

import re
from typing import Annotated
from urllib.parse import quote

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from hpcplane.model.base import NAME_PATTERN, Stored

# The message attribute in which the forward function says where an event came from.
EVENT_ORIGIN = "event_origin"
# The one in which a redriven dead letter lists its earlier deliveries, oldest first.
EARLIER_DELIVERIES = "earlier_deliveries"

_IDENTITY = re.compile(
    r"AIDA[A-Z0-9]{1,124}|AROA[A-Z0-9]{1,124}(:[\w+=,.@-]{2,64})?|[0-9]{12}"
    r"|event:[0-9]{12}/([\w.~%/:-]{1,768}|\*)",
    re.ASCII,
)


class Delivery(Stored):
    sender_id: Annotated[str, Field(max_length=1024)] | None
    time: Annotated[str, Field(max_length=40)]


def read_deliveries(text: str | None) -> list[Delivery]:
    """Anyone can write the attribute, so nonsense in it must not hold up the message."""
    try:
        return TypeAdapter(list[Delivery]).validate_json(text) if text else []
    except ValidationError:
        return []


def event_origin(account: str, source: str) -> str:
    return f"{account}/{quote(source, safe='/:')}"


def _identity(text: str) -> str:
    if not _IDENTITY.fullmatch(text):
        raise ValueError(
            "Give the id of a role (AROA...) or a user (AIDA...), or event:ACCOUNT/SOURCE, and not "
            "a name or an ARN. `aws sts get-caller-identity --query UserId` prints the caller's"
        )
    return text


Identity = Annotated[str, AfterValidator(_identity)]


def message_group(cluster: object) -> str:
    """A request's group on the queue. Those with no usable name share one, and are rejected."""
    return cluster if isinstance(cluster, str) and re.fullmatch(NAME_PATTERN, cluster) else "-"
