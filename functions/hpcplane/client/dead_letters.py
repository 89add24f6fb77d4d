"""Requests and events that were given up on: looking at them, resending and discarding them."""

import json
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Literal

from hpcplane.client.errors import not_found
from hpcplane.client.stack import Stack
from hpcplane.model.base import Json, Stored, epoch_seconds, timestamp
from hpcplane.model.errors import RefusedError
from hpcplane.model.events import CLUSTER_REQUEST
from hpcplane.model.explain import printable
from hpcplane.model.json_text import read_json
from hpcplane.model.parsing import decode_message, envelope_field
from hpcplane.model.senders import (
    EARLIER_DELIVERIES,
    EVENT_ORIGIN,
    Delivery,
    event_origin,
    message_group,
    read_deliveries,
)

QueueName = Literal["requests", "events"]

_OUTPUTS: dict[QueueName, str] = {
    "requests": "DeadLetterQueueUrl",
    "events": "EventDeadLetterQueueUrl",
}
# Long enough to read a whole queue, and short enough not to matter if we die meanwhile.
_HIDE_SECONDS = 60
# A short poll asks only some of SQS's servers, so its empty answer would prove nothing.
_POLL_SECONDS = 1
# Where EventBridge and Lambda say why they gave up.
_CAUSE_ATTRIBUTES = ("ERROR_MESSAGE", "ERROR_CODE", "ErrorMessage")


class DeadLetter(Stored):
    message_id: str
    queue: QueueName
    send_time: str
    # None for a message that was sent to the request queue.
    detail_type: str | None
    idempotency_key: str | None
    action: str | None
    cluster: str | None
    cause: str | None
    body: str

    @property
    def is_request(self) -> bool:
        return self.queue == "requests" or self.detail_type == CLUSTER_REQUEST


class DeadLetters(Stored):
    # SQS shows at most ten messages of a group at a time, so there may be more than are listed.
    total: int
    messages: list[DeadLetter]


def peek(stack: Stack) -> DeadLetters:
    found = DeadLetters(total=0, messages=[])
    for queue in _queues(stack):
        with closing(queue):
            count = queue.count()
            letters = sorted(queue.letters(), key=lambda letter: letter.send_time)
        found.total += max(count, len(letters))
        found.messages += letters
    return found


def redrive(stack: Stack) -> list[DeadLetter]:
    """Sends before it deletes. Dying in between sends one twice, which its key makes harmless.

    Events other than requests stay: only AWS may put its own, and ours have reached the bus.
    """
    moved = []
    for queue in _queues(stack):
        with closing(queue):
            letters = queue.letters()
            if queue.name == "events":  # This one keeps no order.
                letters = iter(sorted(letters, key=lambda letter: letter.send_time))
            for letter in letters:
                if letter.is_request:
                    # Intake takes an event as it is, with its id as the default key.
                    stack.send(letter.body, queue.group_of(letter), **queue.past_of(letter))
                    queue.delete(letter)
                    moved.append(letter)
    return moved


def discard(stack: Stack, message_ids: Collection[str]) -> list[DeadLetter]:
    """Deletes none unless all are found."""
    requests, events = (_Queue(stack, name, {}) for name in _OUTPUTS)
    with closing(requests), closing(events):
        found = {
            letter.message_id: (queue, letter)
            for queue in (requests, events)
            for letter in queue.letters()
            if letter.message_id in message_ids
        }
        if absent := [id_ for id_ in message_ids if id_ not in found]:
            raise not_found(
                f"No dead letter has the id {printable(absent[0])}. "
                "Take the ids from `hpcplane dead-letters list`."
            )
        for queue, letter in found.values():
            queue.delete(letter)
    return [letter for _, letter in found.values()]


@dataclass
class _Queue:
    stack: Stack
    name: QueueName
    # By id, the messages that we have received, which stay hidden until we close.
    held: dict[str, Json]

    @property
    def url(self) -> str:
        return self.stack.output(_OUTPUTS[self.name])

    def count(self) -> int:
        name = "ApproximateNumberOfMessages"
        answer = self.stack.aws("sqs").get_queue_attributes(
            QueueUrl=self.url, AttributeNames=[name]
        )
        return int(answer["Attributes"][name])

    def letters(self) -> Iterator[DeadLetter]:
        """Each once. Ends when SQS has nothing new to show."""
        while True:
            answer = self.stack.aws("sqs").receive_message(
                QueueUrl=self.url,
                MaxNumberOfMessages=10,
                WaitTimeSeconds=_POLL_SECONDS,
                VisibilityTimeout=_HIDE_SECONDS,
                MessageSystemAttributeNames=["All"],
                MessageAttributeNames=["All"],
            )
            received = {message["MessageId"]: message for message in answer.get("Messages", [])}
            new = [message for id_, message in received.items() if id_ not in self.held]
            self.held |= received
            if not new:
                return
            yield from (_letter(self.name, message) for message in new)

    def group_of(self, letter: DeadLetter) -> str:
        sent_in = self.held[letter.message_id]["Attributes"].get("MessageGroupId")
        return sent_in or message_group(letter.cluster)

    def past_of(self, letter: DeadLetter) -> dict[str, str]:
        """The attributes that tell intake whose request it is, and how old."""
        message = self.held[letter.message_id]
        given = message.get("MessageAttributes", {})
        text = {name: each.get("StringValue") for name, each in given.items()}
        last = Delivery(sender_id=message["Attributes"].get("SenderId"), time=letter.send_time)
        if self.name == "events":
            event = json.loads(letter.body)
            origin = event_origin(event["account"], event["source"])
            last = Delivery(
                sender_id=f"event:{origin}", time=timestamp(epoch_seconds(event["time"]))
            )
        deliveries = [*read_deliveries(text.get(EARLIER_DELIVERIES)), last]
        past = {EARLIER_DELIVERIES: json.dumps([each.model_dump() for each in deliveries])}
        return past | ({EVENT_ORIGIN: text[EVENT_ORIGIN]} if text.get(EVENT_ORIGIN) else {})

    def delete(self, letter: DeadLetter) -> None:
        handle = self.held[letter.message_id]["ReceiptHandle"]
        self.stack.aws("sqs").delete_message(QueueUrl=self.url, ReceiptHandle=handle)
        del self.held[letter.message_id]

    def close(self) -> None:
        for message in self.held.values():
            self.stack.aws("sqs").change_message_visibility(
                QueueUrl=self.url, ReceiptHandle=message["ReceiptHandle"], VisibilityTimeout=0
            )


def _queues(stack: Stack) -> list[_Queue]:
    return [_Queue(stack, name, {}) for name, output in _OUTPUTS.items() if output in stack.outputs]


def _letter(queue: QueueName, message: Json) -> DeadLetter:
    envelope = document = None
    with suppress(RefusedError):
        document = decode_message(message["Body"])
        envelope = next(read_json(message["Body"])).value

    def text(within: object, name: str) -> str | None:
        value = envelope_field(within, name)
        return value if isinstance(value, str) else None

    attributes = message.get("MessageAttributes", {})
    causes = (attributes[name]["StringValue"] for name in _CAUSE_ATTRIBUTES if name in attributes)
    detail_type = text(envelope, "detail-type")
    # Only a request takes its key from the event's id.
    about = (
        document if detail_type in (None, CLUSTER_REQUEST) else envelope_field(envelope, "detail")
    )
    return DeadLetter(
        message_id=message["MessageId"],
        queue=queue,
        send_time=timestamp(int(message["Attributes"]["SentTimestamp"]) / 1000),
        detail_type=detail_type,
        idempotency_key=text(about, "idempotency_key"),
        action=text(about, "action"),
        cluster=text(about, "cluster"),
        cause=next(causes, None),
        body=message["Body"],
    )
