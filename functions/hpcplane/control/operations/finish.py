"""Finish: end the operation with the results of its steps, and advance the lane."""

import logging
from collections.abc import Iterator
from typing import Any

from hpcplane.control.clusters import blueprint_of, inventory_of, outputs_of
from hpcplane.control.lanes.completion import Completion, end_operation
from hpcplane.control.lanes.lane import advance
from hpcplane.control.services import Services
from hpcplane.control.timers.scheduling import start_due_check
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Reason, combine
from hpcplane.model.status import OperationState

logger = logging.getLogger(__name__)


def finish(services: Services, state: Json) -> Json:
    """Safe to repeat: a second run finds the operation ended and only advances the lane."""
    # Report timeouts last, because they are often caused by another step's crash.
    errors = {error.message: error for error in _errors_in(state)}
    ordered = sorted(errors.values(), key=lambda error: error.reason == Reason.TIMED_OUT)
    completion = Completion(
        OperationState.FAILED if ordered else OperationState.SUCCEEDED,
        combine(ordered) if ordered else None,
        outputs=_outputs(services, state["cluster"]),
    )
    operation = end_operation(services, state["key"], completion)
    advance(services, state["cluster"])
    if cluster := services.store.cluster(state["cluster"]):
        start_due_check(services, services.store.timer(cluster, "check"))
    return {"state": operation.state.value}


def _errors_in(state: Any) -> Iterator[Error]:
    if isinstance(state, list):
        for child in state:
            yield from _errors_in(child)
    elif isinstance(state, dict) and state.get("outcome") == "failed":
        yield from Error.model_validate(state["error"]).all()
    elif isinstance(state, dict):
        if crash := state.get("crash"):
            yield Error(
                reason=Reason.INTERNAL,
                message=f"A step kept failing ({crash.get('Error')}); `hpcplane logs` has the "
                "cause. What was made is recorded: send the request again under a new key.",
            )
        yield from _errors_in([child for key, child in state.items() if key != "crash"])


def _outputs(services: Services, name: str) -> Json | None:
    cluster = services.store.cluster(name)
    if cluster is None:
        return None
    try:
        blueprint = blueprint_of(services.deployment, cluster)
    except Exception:
        # The fault that broke the steps must not stop their failure from being recorded.
        logger.exception("The cluster keeps its earlier outputs")
        return None
    return outputs_of(inventory_of(services, cluster), blueprint.outputs)
