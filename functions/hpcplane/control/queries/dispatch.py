"""Questions that only a provider can answer, and whose answers are not stored.

A query is a function of the services, its arguments and its notes. It writes nothing. If it must
wait for the cloud, it saves its state in the notes and raises NotYetError. The caller then asks
again with those notes.
"""

from collections.abc import Callable

from hpcplane.control.queries.job_logs import job_logs
from hpcplane.control.queries.search import find
from hpcplane.control.queries.shares import share_use
from hpcplane.control.services import Services
from hpcplane.engine.faults import CloudError, DeniedError
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, RefusedError, invalid
from hpcplane.model.explain import validate
from hpcplane.model.queries import Answer, Question

QUERIES: dict[str, Callable[[Services, Json, Json], Json]] = {
    "find": find,
    "job_logs": job_logs,
    "share_use": share_use,
}


def answer(services: Services, event: Json) -> Json:
    return _answer(services, event).model_dump(mode="json")


def _answer(services: Services, event: Json) -> Answer:
    notes: Json = {}
    try:
        question = validate(Question, event)
        if question.query not in QUERIES:
            message = f"This stack knows no such query, only {', '.join(QUERIES)}. Upgrade it."
            raise RefusedError(invalid("query", message))
        notes |= question.notes
        return Answer(result=QUERIES[question.query](services, question.arguments, notes))
    except RefusedError as refusal:
        return Answer(error=refusal.error)
    except DeniedError as denial:
        return Answer(error=Error(reason=denial.reason, message=str(denial)))
    except CloudError as passing:
        return Answer(waiting_for=str(passing), notes=notes)
