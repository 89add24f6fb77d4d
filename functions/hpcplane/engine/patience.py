"""Gives up on an error that has lasted too long to be eventual consistency."""

import hashlib
from collections.abc import Callable

from hpcplane.engine.diff import Decision
from hpcplane.engine.faults import DeniedError, PassingError
from hpcplane.engine.kind import Observed, Phase
from hpcplane.engine.work import Outcome, Wait, Work
from hpcplane.model.errors import Reason
from hpcplane.model.resources import Incarnation, Refusal

_RETRY_SECONDS = 2
_LONGEST_RETRY_SECONDS = 15


def with_patience(work: Work, action: Callable[[Work], Outcome]) -> Outcome:
    """Raises DeniedError if a PassingError has lasted too long."""
    try:
        outcome = action(work)
    except PassingError as error:
        stood = work.run.clock() - _noted(work, error).since
        if stood < error.patience * work.run.grace_seconds:
            return Wait(min(max(stood / 8, _RETRY_SECONDS), _LONGEST_RETRY_SECONDS), str(error))
        remedy = "Remove the cause, then send the request again under a new key."
        raise DeniedError(f"{str(error).rstrip('.')}. {remedy}", reason=error.reason) from error
    if work.record.refusal and isinstance(outcome, Wait):  # The action has made progress.
        work.record.refusal = None
        work.save()
    return outcome


def refuse_if_delete_failed(work: Work, incarnation: Incarnation, observed: Observed) -> None:
    """A delete that was accepted and then failed would fail again. Only a new request retries
    it."""
    if observed.phase is Phase.FAILED and incarnation.deleted_by == work.run.operation:
        incarnation.attributes |= observed.attributes
        # For a moment, the cloud may still report the state from before the delete.
        raise PassingError(
            f"The delete of {observed.id} failed: {observed.message}",
            code="delete",
            patience=0.1,
            reason=Reason.RESOURCE_FAILED,
        )


def unchanged(decision: Decision) -> PassingError:
    """The error for an update that the cloud accepted but that changed nothing."""
    names = ", ".join(sorted(decision.changed))
    return PassingError(
        f"The cloud accepted a change of {names}, and has not made it.",
        code=hashlib.sha256(repr(decision.differences).encode()).hexdigest()[:16],
        patience=2,
    )


def _noted(work: Work, error: PassingError) -> Refusal:
    """Each operation restarts the clock, because the user may have just removed the cause."""
    run, refusal = work.run, work.record.refusal
    if not refusal or (refusal.operation, refusal.code) != (run.operation, error.code):
        refusal = Refusal(operation=run.operation, code=error.code, since=run.clock())
        work.record.refusal = refusal
        work.save()
    return refusal
