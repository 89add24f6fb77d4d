"""The turns of a step: what it tells the state machine, and when it must give up."""

import math
from contextlib import suppress
from dataclasses import dataclass

from hpcplane.engine.faults import UnreachableError
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Reason
from hpcplane.store.items import OperationItem
from hpcplane.store.store import Store
from hpcplane.store.table import ConflictError

# With the widest provision machine this keeps an execution within 25,000 history events.
MOST_TURNS = 250
# A read-only check gets the same time as a step of an operation.
READ_TIMEOUT_SECONDS = 1800
_UNREACHABLE_SECONDS = 120
_LONGEST_HINT_SECONDS = 120
_PROMPT_SECONDS = 15
_MESSAGE_LENGTH = 1000

DONE: Json = {"outcome": "done", "wait_seconds": 0}


@dataclass(frozen=True)
class Turn:
    name: str
    number: int
    started: float
    now: float
    # Since when no turn has reached the service.
    unreachable_since: float

    @classmethod
    def after(cls, previous: Json, name: str, now: float) -> "Turn":
        if previous.get("outcome") == "wait" and previous.get("name") == name:
            since = previous.get("unreachable_since", now)
            return cls(name, previous["turn"] + 1, previous["started"], now, since)
        return cls(name, 1, now, now, now)

    def out_of_time(self, timeout_seconds: float = READ_TIMEOUT_SECONDS) -> bool:
        return self.number >= MOST_TURNS or self.now - self.started > timeout_seconds

    def wait(self, seconds: float) -> Json:
        # The minimum wait grows, so that MOST_TURNS last over five hours even with short waits.
        floor = (self.number / 16) ** 2
        if floor > _PROMPT_SECONDS:  # Keep every other wait short, or a scheduler's answers expire.
            floor = 2 * floor - _PROMPT_SECONDS if self.number % 2 else _PROMPT_SECONDS
        return {
            "outcome": "wait",
            "wait_seconds": math.ceil(max(min(seconds, _LONGEST_HINT_SECONDS), floor, 1)),
            "name": self.name,
            "turn": self.number,
            "started": self.started,
        }

    def retry(self, fault: Exception) -> Json:
        unreachable = isinstance(fault, UnreachableError)
        return self.wait(2) | ({"unreachable_since": self.unreachable_since} if unreachable else {})


def failed(error: Error) -> Json:
    """Shortened, since an execution's state holds 256 KiB for all its branches together."""

    def short(one: Error) -> Json:
        return {"reason": one.reason, "path": one.path, "message": one.message[:_MESSAGE_LENGTH]}

    shortened = {**short(error), "details": [short(detail) for detail in error.details[:15]]}
    return {"outcome": "failed", "wait_seconds": 0, "error": shortened}


def superseded() -> Json:
    return failed(Error(reason=Reason.CANCELLED, message="The operation has already ended."))


def gave_up(cause: object) -> Error:
    message = f"Gave up waiting ({str(cause).rstrip('.')}). Send it again under a new key."
    return Error(reason=Reason.TIMED_OUT, message=message)


def after_fault(
    store: Store, cluster: str, turn: Turn, fault: Exception, said: str
) -> Error | None:
    """None while a request's reads are worth another try. `said` is the fault, redacted."""
    lasting = turn.now - turn.unreachable_since > _UNREACHABLE_SECONDS
    # The Region of a cluster that exists does have the service, so there the fault will pass.
    if isinstance(fault, UnreachableError) and lasting and not store.cluster(cluster):
        remedy = "The service may not be offered in this Region. If it is, try under a new key."
        return Error(reason=Reason.CLOUD_ERROR, message=f"{said.rstrip('.')}. {remedy}")
    return gave_up(said) if turn.out_of_time() else None


def note_waiting(store: Store, item: OperationItem, reason: str) -> None:
    if item.operation.waiting_for != reason[:_MESSAGE_LENGTH]:
        item.operation.waiting_for = reason[:_MESSAGE_LENGTH]
        with suppress(ConflictError):  # The note is informational, and another step's will do.
            store.transaction().put(item).commit()
