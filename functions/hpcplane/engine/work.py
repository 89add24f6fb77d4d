"""One step's work on one address: its record, its claim and its outcome."""

import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from hpcplane.engine.blueprint import Blueprint
from hpcplane.engine.faults import (
    DeniedError,
    ForbiddenError,
    InDoubtError,
    NotYetError,
    PassingError,
)
from hpcplane.engine.inventory import Inventory
from hpcplane.engine.kind import Kind, Observed
from hpcplane.engine.ledger import Ledger, ObjectError
from hpcplane.model.errors import Error, Reason
from hpcplane.model.offers import Offer
from hpcplane.model.redaction import Redactor
from hpcplane.model.resources import Claim, Incarnation

# A call in flight reaches the service at most this long after its sender has stopped.
CALL_LINGER_SECONDS = 30
# Each poll is a turn of the state machine, and turns are most of an operation's cost.
LEAST_POLL_SECONDS = 3
# By default one minute. A read has shown each id that a write names, so any lag is nearly over.
_PATIENCE_IF_FORBIDDEN = 0.2


@dataclass(frozen=True)
class Done:
    pass


@dataclass(frozen=True)
class Wait:
    seconds: float
    reason: str


@dataclass(frozen=True)
class Deferred:
    """Left until jobs have ended. The operation does not wait for that."""


@dataclass(frozen=True)
class Failed:
    error: Error


Outcome = Done | Wait | Deferred | Failed


class UnsettledError(NotYetError):
    """Eventual consistency: a new object can be reported as not found."""

    def __init__(self, seconds: float) -> None:
        super().__init__("it is not visible yet")
        self.seconds = seconds


@dataclass(frozen=True)
class Run:
    """One invocation of a step."""

    inventory: Inventory
    blueprint: Blueprint
    ledger: Ledger
    operation: str
    scope: frozenset[str]
    clock: Callable[[], float]
    # When the function is killed. No claim is taken in the second half of its time.
    deadline: float
    last_start_time: float
    # Eventual consistency: how long the cloud may report a new object as not found.
    grace_seconds: float
    end_jobs: bool = False
    delete_data: bool = False
    workers: int = 8
    # Removes the cluster's secrets from the cloud's messages.
    redactor: Redactor = field(default_factory=Redactor)
    # By address, the new offers that give jobs less than the current ones.
    lesser_offers: Mapping[str, Offer] = field(default_factory=dict)
    # For a clean-up: addresses outside its scope, at which it changes only limits that are due.
    limits_only: frozenset[str] = frozenset()
    # Whether a queue's resource must stay open for jobs that the scheduler does not have yet.
    awaits_jobs: Callable[[str], bool] = lambda address: False
    # Whether a job's result there is still to be polled, given when it became idle.
    has_unseen_ends: Callable[[str, float], bool] = lambda address, since: False

    def poll_seconds(self, incarnation: Incarnation) -> float:
        """Wait until near the typical duration, then poll at a small fraction of the time spent.

        The first waits grow fivefold, so that an early success or failure is noticed soon.
        """
        age = self.clock() - incarnation.write_time if incarnation.write_time else 0
        usual = self.inventory.kinds[incarnation.kind].typical_seconds
        creating = not (incarnation.was_ready or incarnation.retired_by)
        leap = min(0.7 * usual - age, 4 * age + 4) if creating else 0
        steady = 0.06 * age if creating else 0.06 * max(age, usual)
        return max(leap, steady, LEAST_POLL_SECONDS)


class Work:
    """Changes go to a private copy of the record. Other threads see only what was saved."""

    def __init__(self, run: Run, address: str) -> None:
        self.run = run
        self.inventory = run.inventory
        self.address = address
        stored = run.inventory.records.get(address)
        self.record = stored.copied() if stored else run.ledger.blank(address)

    def save(self, *, fenced: bool = True) -> None:
        """Raises DeniedError if the record now names an object that the cluster cannot use."""
        try:
            self._store(fenced=fenced)
        except ObjectError as error:
            for incarnation in [each for each in self.record.live() if each.id == error.id]:
                incarnation.unanswered_creates = 0
                self.forget(incarnation)
            self._store(fenced=fenced)
            message = f"{error.id} cannot be used: {error}. Name another."
            raise DeniedError(message, reason=Reason.NOT_ALLOWED) from error

    def _store(self, *, fenced: bool = True, deleting: Incarnation | None = None) -> None:
        self.record.note_progress(self.run.operation, self.run.clock())
        self.run.ledger.save(self.record, fenced=fenced, deleting=deleting)
        self.inventory.records[self.address] = self.record.copied()

    def judge(self, failure: Error | None = None, *, deferred: bool = False) -> None:
        self.record.judged_by = self.run.operation
        self.record.failure = failure
        self.record.failure_time = self.run.clock() if failure else 0
        self.record.deferred = deferred
        self.record.claim = None
        self.save()

    def open_claim(self) -> Wait | None:
        """Wait until a claim expires, because a crashed worker may still have a call in flight."""
        claim = self.record.claim
        remaining = claim.until - self.run.clock() if claim else 0
        return Wait(remaining, "a write that is under way") if remaining > 0 else None

    @contextmanager
    def claimed(
        self, incarnation: Incarnation, *, creating: bool = False, deleting: bool = False
    ) -> Iterator[None]:
        """Hold the claim around cloud writes, saving the record before and after them.

        If the process dies inside, the record already says that the outcome is unknown.
        A claim for `deleting` raises ObjectError unless the object is ours to delete.
        """
        run = self.run
        if run.clock() > run.last_start_time:
            raise NotYetError("the step ran out of time")
        linger = min(CALL_LINGER_SECONDS, run.grace_seconds)
        earlier_settle_time = incarnation.settle_time
        if creating:
            incarnation.unanswered_creates += 1
            incarnation.settle_time = run.deadline + run.grace_seconds
        self.record.note_write(run.operation, incarnation, run.clock())
        self.record.claim = Claim(
            token=secrets.token_hex(8), operation=run.operation, until=run.deadline + linger
        )
        try:
            self._store(deleting=incarnation if deleting else None)
        except ObjectError:
            self.record.claim = None
            raise
        try:
            yield
        except InDoubtError:
            if creating:
                incarnation.settle_time = run.clock() + run.grace_seconds
            self.record.claim.until = run.clock() + linger
            self.save(fenced=False)
            raise
        except (NotYetError, DeniedError) as error:
            if creating:
                incarnation.unanswered_creates -= 1
                incarnation.settle_time = earlier_settle_time
            self._release()
            if isinstance(error, ForbiddenError):
                raise PassingError(
                    str(error),
                    code=error.code,
                    patience=_PATIENCE_IF_FORBIDDEN,
                    reason=error.reason,
                ) from error
            raise
        if creating:
            incarnation.unanswered_creates -= 1
            incarnation.settle_time = run.clock() + run.grace_seconds
        incarnation.write_time = run.clock()
        self._release()

    def _release(self) -> None:
        # Not fenced: what a superseded worker learned is still true.
        self.record.claim = None
        self.save(fenced=False)

    def search(self, incarnation: Incarnation) -> bool:
        """Look for what an unanswered create made, and record it if it is there."""
        if not incarnation.unanswered_creates:
            return False
        found = self.inventory.find(self.address, incarnation)
        if found:
            incarnation.id = min(found)
            incarnation.unanswered_creates -= 1
            incarnation.settle_time = self.run.clock() + self.run.grace_seconds
            self.save()
        return bool(found)

    def believe_absent(self, incarnation: Incarnation) -> None:
        remaining = incarnation.settle_time - self.run.clock()
        if remaining > 0 and not incarnation.delete_accepted:
            # A new object usually appears within seconds, so poll early and then less often.
            waited = max(self.run.grace_seconds - remaining, 0)
            raise UnsettledError(min(remaining, max(LEAST_POLL_SECONDS, waited / 2)))

    def forget(self, incarnation: Incarnation, *, remember: bool = False) -> None:
        """Take an incarnation off the record. The caller saves."""
        record = self.record
        if incarnation is record.current:
            record.current = None
        record.retiring = [other for other in record.retiring if other is not incarnation]
        if remember or incarnation.unanswered_creates:
            record.former.append(incarnation)

    def kind(self, incarnation: Incarnation) -> Kind[Any]:
        return self.inventory.kinds[incarnation.kind]

    def pending(self, incarnation: Incarnation, observed: Observed, doing: str) -> Wait:
        seconds = self.run.poll_seconds(incarnation)
        return Wait(seconds, f"{doing}: {observed.message}" if observed.message else doing)
