"""Step Functions and EventBridge, as the control plane uses them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError

from hpcplane.model.base import Json
from hpcplane.model.events import SOURCE
from hpcplane.store.items import PendingEvent

# Ten details of this size fit in one PutEvents call, and each fits what SNS and SQS targets take.
_LARGEST_DETAIL_BYTES = 90_000
_BULKY_FIELDS: Json = {"result": None, "findings": [], "context": {}}


@dataclass(frozen=True)
class StepFunctions:
    client: Any
    machine_arn_prefix: str

    def start(self, machine: str, name: str, state: Json) -> bool:
        arn = self.machine_arn_prefix + machine
        try:
            self.client.start_execution(stateMachineArn=arn, name=name, input=json.dumps(state))
        except ClientError as error:
            if error.response["Error"]["Code"] != "ExecutionAlreadyExists":
                raise
            # A running one answers so too if an earlier release gave it another input.
            execution = f"{arn.replace(':stateMachine:', ':execution:')}:{name}"
            return bool(
                self.client.describe_execution(executionArn=execution)["status"] == "RUNNING"
            )
        return True


@dataclass(frozen=True)
class EventBridge:
    client: Any
    bus_name: str

    def publish(self, events: Sequence[PendingEvent]) -> list[bool]:
        entries = [
            {
                "EventBusName": self.bus_name,
                "Source": SOURCE,
                "DetailType": event.detail_type,
                "Time": event.time,
                "Detail": _fitted(event.detail),
            }
            for event in events
        ]
        answers = self.client.put_events(Entries=entries)["Entries"]
        return [not answer.get("ErrorCode") for answer in answers]


def _fitted(detail: Json) -> str:
    """An event too large to send would stay in the outbox for ever. The table has all of it."""
    text = json.dumps(detail)
    if len(text) <= _LARGEST_DETAIL_BYTES:
        return text
    emptied = {name: empty for name, empty in _BULKY_FIELDS.items() if name in detail}
    if detail.get("error"):
        emptied["error"] = {**detail["error"], "details": []}
    return json.dumps({**detail, **emptied, "truncated": True})
