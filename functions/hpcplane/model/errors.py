"""The error object of the contract, and the exception that carries it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from itertools import accumulate, islice

from hpcplane.model import limits
from hpcplane.model.base import Stored
from hpcplane.model.redaction import Redactor, without_credentials


class Reason(StrEnum):
    """Callers branch on these, so none is ever renamed."""

    INVALID_REQUEST = "INVALID_REQUEST"
    KEY_REUSED = "KEY_REUSED"
    ALREADY_EXISTS = "ALREADY_EXISTS"
    NOT_FOUND = "NOT_FOUND"
    GENERATION_MISMATCH = "GENERATION_MISMATCH"
    UID_MISMATCH = "UID_MISMATCH"
    DELETION_PROTECTED = "DELETION_PROTECTED"
    CLUSTER_DELETING = "CLUSTER_DELETING"
    JOBS_RUNNING = "JOBS_RUNNING"
    WOULD_DELETE_DATA = "WOULD_DELETE_DATA"
    IMMUTABLE_FIELD = "IMMUTABLE_FIELD"
    NOT_ALLOWED = "NOT_ALLOWED"
    NAME_TAKEN = "NAME_TAKEN"
    NOT_OWNER = "NOT_OWNER"
    LIMIT_EXCEEDED = "LIMIT_EXCEEDED"
    STORAGE_IN_USE = "STORAGE_IN_USE"
    NETWORK_IN_USE = "NETWORK_IN_USE"
    DELETE_BLOCKED = "DELETE_BLOCKED"
    QUOTA_EXCEEDED = "QUOTA_EXCEEDED"
    ACCESS_DENIED = "ACCESS_DENIED"
    CLOUD_ERROR = "CLOUD_ERROR"
    RESOURCE_FAILED = "RESOURCE_FAILED"
    STORAGE_LOST = "STORAGE_LOST"
    TIMED_OUT = "TIMED_OUT"
    OUTCOME_UNKNOWN = "OUTCOME_UNKNOWN"
    ALREADY_ENDED = "ALREADY_ENDED"
    CANCELLED = "CANCELLED"
    INTERRUPTED = "INTERRUPTED"
    INTERNAL = "INTERNAL"


class Error(Stored):
    reason: str
    message: str
    path: str | None = None
    details: list["Error"] = []  # noqa: RUF012 - pydantic copies defaults

    def all(self) -> list["Error"]:
        """This error and the further ones, as a flat list."""
        return [self.model_copy(update={"details": []}), *self.details]

    def redacted(self, redactor: Redactor) -> "Error":
        update = {
            "message": redactor.text(self.message),
            "path": self.path and without_credentials(self.path),
            "details": [each.redacted(redactor) for each in self.details],
        }
        return self.model_copy(update=update)


def invalid(path: str, message: str) -> Error:
    """Both may hold the sender's own keys, which can be of any length."""
    message, path = (without_credentials(_cut(text, 8000)) for text in (message, path))
    return Error(reason=Reason.INVALID_REQUEST, message=_cut(message, 2000), path=_cut(path, 400))


def _cut(text: str, length: int) -> str:
    """From the middle: a message ends in its remedy, and a path in its field."""
    return text if len(text) <= length else f"{text[: length // 2]}...{text[3 - length // 2 :]}"


def combine(errors: Sequence[Error]) -> Error:
    """The first error, with as many of the others as fit as its details."""
    singles = (single for error in errors for single in error.all())
    first, *further = islice(singles, 1 + limits.REPORTED_ERRORS)
    totals = accumulate(len(json.dumps([each.message, each.path])) for each in further)
    fitting = sum(total <= limits.ERROR_BYTES for total in totals)
    return first.model_copy(update={"details": further[:fitting]})


class RefusedError(Exception):
    """A request cannot be carried out. Asking again unchanged would give the same answer."""

    def __init__(self, *errors: Error) -> None:
        self.error = combine(errors)
        super().__init__(self.error.message)

    @classmethod
    def because(cls, reason: Reason, message: str, path: str | None = None) -> "RefusedError":
        return cls(Error(reason=reason, message=message, path=path))


class Errors(list[Error]):
    """Collects what is wrong with a request, so that it is all reported together."""

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """A refusal inside is added, and ends only this block."""
        try:
            yield
        except RefusedError as refusal:
            self.append(refusal.error)

    def raise_any(self) -> None:
        if self:
            raise RefusedError(*self)
