"""Messages that the functions gave up on: looking at them, and sending them again."""

from collections.abc import Iterator
from contextlib import suppress

from hpcplane.client.stack import Stack
from hpcplane.model.base import Json, Stored, timestamp
from hpcplane.model.errors import RefusedError
from hpcplane.model.parsing import decode_message, envelope_field

# Long enough to read a whole queue, and short enough not to matter if we die meanwhile.
_HIDE_SECONDS = 60
# A short poll asks only some of SQS's servers, so its empty answer would prove nothing.
_POLL_SECONDS = 1


class DeadLetter(Stored):
    message_id: str
    send_time: str
    idempotency_key: str | None
    action: str | None
    cluster: str | None
    body: str


class DeadLetters(Stored):
    # SQS shows at most ten messages of a group at a time, so there may be more than are listed.
    total: int
    messages: list[DeadLetter]


def peek(stack: Stack) -> DeadLetters:
    sqs, url = stack.aws("sqs"), stack.output("DeadLetterQueueUrl")
    count = "ApproximateNumberOfMessages"
    total = int(sqs.get_queue_attributes(QueueUrl=url, AttributeNames=[count])["Attributes"][count])
    held: dict[str, Json] = {}
    try:
        for message in _receive(stack):
            seen = message["MessageId"] in held
            held[message["MessageId"]] = message
            if seen:
                break
    finally:
        for message in held.values():
            sqs.change_message_visibility(
                QueueUrl=url, ReceiptHandle=message["ReceiptHandle"], VisibilityTimeout=0
            )
    return DeadLetters(total=max(total, len(held)), messages=list(map(_letter, held.values())))


def redrive(stack: Stack) -> list[DeadLetter]:
    """Sends before it deletes. Dying in between sends one twice, which its key makes harmless."""
    moved = []
    for message in _receive(stack):
        letter = _letter(message)
        stack.send(letter.body, message["Attributes"].get("MessageGroupId", "redriven"))
        stack.aws("sqs").delete_message(
            QueueUrl=stack.output("DeadLetterQueueUrl"), ReceiptHandle=message["ReceiptHandle"]
        )
        moved.append(letter)
    return moved


def _receive(stack: Stack) -> Iterator[Json]:
    while messages := (
        stack.aws("sqs")
        .receive_message(
            QueueUrl=stack.output("DeadLetterQueueUrl"),
            MaxNumberOfMessages=10,
            WaitTimeSeconds=_POLL_SECONDS,
            VisibilityTimeout=_HIDE_SECONDS,
            MessageSystemAttributeNames=["All"],
        )
        .get("Messages")
    ):
        yield from messages


def _letter(message: Json) -> DeadLetter:
    document = None
    with suppress(RefusedError):
        document = decode_message(message["Body"])

    def text(name: str) -> str | None:
        value = envelope_field(document, name)
        return value if isinstance(value, str) else None

    return DeadLetter(
        message_id=message["MessageId"],
        send_time=timestamp(int(message["Attributes"]["SentTimestamp"]) / 1000),
        idempotency_key=text("idempotency_key"),
        action=text("action"),
        cluster=text("cluster"),
        body=message["Body"],
    )
