"""`Cluster Request` events, put on the queue under their cluster's group."""

import json

from hpcplane.control.services import Services
from hpcplane.handlers.runtime import control_client, entry_point, settings
from hpcplane.model.base import Json
from hpcplane.model.parsing import envelope_field, open_envelope
from hpcplane.model.senders import EVENT_ORIGIN, event_origin, message_group


def message_for(event: Json) -> Json:
    """A redelivered event has the same id and so the same key. Intake judges the rest."""
    # EventBridge names no principal. It sets the account itself, and IAM can pin the source.
    origin = event_origin(event["account"], event["source"])
    return {
        "MessageBody": json.dumps(event, separators=(",", ":")),
        "MessageGroupId": message_group(envelope_field(open_envelope(event), "cluster")),
        "MessageDeduplicationId": event["id"],
        "MessageAttributes": {EVENT_ORIGIN: {"DataType": "String", "StringValue": origin}},
    }


def forward(services: Services, event: Json) -> None:
    control_client("sqs").send_message(QueueUrl=settings().queue_url, **message_for(event))


handler = entry_point(forward)
