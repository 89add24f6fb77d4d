"""`Cluster Request` events, put on the queue under their cluster's group."""

import json
import re

from hpcplane.control.services import Services
from hpcplane.handlers.runtime import control_client, entry_point, settings
from hpcplane.model.base import NAME_PATTERN, Json
from hpcplane.model.parsing import envelope_field


def message_for(event: Json) -> Json:
    """A redelivered event has the same id and so the same key. Intake judges the rest."""
    request = event.get("detail")
    if isinstance(request, dict) and envelope_field(request, "idempotency_key") is None:
        request = {**request, "idempotency_key": event["id"]}
    cluster = envelope_field(request, "cluster")
    named = isinstance(cluster, str) and re.fullmatch(NAME_PATTERN, cluster)
    return {
        "MessageBody": json.dumps(request, separators=(",", ":")),
        "MessageGroupId": cluster if named else "-",
        "MessageDeduplicationId": event["id"],
    }


def forward(services: Services, event: Json) -> None:
    control_client("sqs").send_message(QueueUrl=settings().queue_url, **message_for(event))


handler = entry_point(forward)
