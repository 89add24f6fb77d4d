"""Asking before requests are sent that would do harm. All of it goes to standard error."""

from collections.abc import Sequence

from hpcplane.cli.context import Context
from hpcplane.cli.views import show
from hpcplane.model.errors import Reason
from hpcplane.model.requests import Request
from hpcplane.model.status import Effect

_HARM = {Effect.ENDS_JOBS, Effect.DELETES_DATA, Effect.IRREVERSIBLE, Effect.ENDS_SESSIONS}
# A plan that failed in one of these ways says nothing of what the request will do: what was not
# found may be ahead of it in the lane.
_PASSING = (
    Reason.NOT_FOUND,
    Reason.TIMED_OUT,
    Reason.CLOUD_ERROR,
    Reason.INTERRUPTED,
    Reason.INTERNAL,
)


def consents(context: Context, requests: Sequence[Request]) -> bool:
    out, real = context.out, [request for request in requests if not request.dry_run]
    if not any(request.in_lane and request.creates != "always" for request in real):
        return True
    with out.busy("Planning..."):
        plan = context.client().plan(*real)
    harmful = [change for change in plan.changes if _HARM.intersection(change.effects)]
    # A refused request does not stop the ones after it, and those could not be planned.
    unknown = [e for e in plan.errors if len(real) > 1 or e.reason in _PASSING]
    if not (harmful or unknown):
        return True
    for change in harmful:
        what = f"  {change.cluster}: {change.action} {change.address}. "
        out.note(what, (show.effects(change), "yellow"))
    if plan.errors:
        out.note("The plan is not complete. This would be refused:")
        show.errors(out.note, [one for error in plan.errors for one in error.all()], "  ")
    return out.agrees("Send it?")
