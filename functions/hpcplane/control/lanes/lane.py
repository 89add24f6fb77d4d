"""The lane runs one operation at a time per cluster, in order. These calls are safe at any time."""

from contextlib import suppress

from hpcplane.control.lanes import job_intake
from hpcplane.control.lanes.completion import Completion, end_operation
from hpcplane.control.services import Services, execution_name
from hpcplane.control.timers import leases
from hpcplane.model.errors import Error, Reason
from hpcplane.model.requests import Machine
from hpcplane.model.status import OperationState
from hpcplane.store.items import OperationItem, Place
from hpcplane.store.table import ConflictError


def resume(services: Services, item: OperationItem) -> None:
    """Make sure that the operation is running, or is queued behind one that is running."""
    if item.place is not None:
        advance(services, item.cluster)
    elif item.operation.ended:
        return
    elif item.machine == Machine.NONE:
        end_operation(services, item.name, _cancel(services, item))
    elif item.machine == Machine.JOB:
        job_intake.accept(services, item)
    else:
        _start_or_fail(services, item)


def advance(services: Services, cluster: str) -> None:
    """Start the head of the lane. If its execution has closed, fail it and go on to the next."""
    store = services.store
    while True:
        head = store.head(cluster)
        place = store.get(Place, Place(cluster=cluster, place=head.place, idempotency_key="").key)
        item = store.operation(place.idempotency_key) if place else None
        if item is None:
            break
        if item.operation.ended:  # Cancelled while it was queued.
            head.place += 1
            with suppress(ConflictError):
                store.transaction().put(head).commit()
        elif _start_or_fail(services, item):
            break
    leases.start_automation_sync(services, cluster)
    leases.wake_behind_lane(services, cluster, head.place)


def _start_or_fail(services: Services, item: OperationItem) -> bool:
    # Include the time: execution names stay reserved for 90 days, even after a stack is deleted.
    name = execution_name(item.name, item.operation.create_time)
    state = {"task": "operation", "key": item.name, "cluster": item.cluster, "step": {}}
    if services.executions.start(item.machine, name, state):
        return True
    error = Error(
        reason=Reason.INTERRUPTED,
        message=f"Execution {name} was stopped or failed before the operation ended. "
        "What was made is recorded: send the request again under a new key.",
    )
    end_operation(services, item.name, Completion(OperationState.FAILED, error))
    return False


def _cancel(services: Services, item: OperationItem) -> Completion:
    """Ending the target advances the lane, so the target's steps can take no more claims."""
    key = (services.store.request(item.name) or {})["target"]
    target = services.store.operation(key)
    if target is None or target.cluster != item.cluster or key == item.name:
        message = f"Cluster {item.cluster} has no operation {key} to cancel. Check the key."
        return Completion.failed(Error(reason=Reason.NOT_FOUND, message=message, path="target"))
    cause = Error(reason=Reason.CANCELLED, message=f"Cancelled by {item.name}.")
    state = end_operation(services, key, Completion(OperationState.CANCELLED, cause)).state
    advance(services, item.cluster)
    if state != OperationState.CANCELLED:
        message = f"Operation {key} had ended as {state}. Undo it with a request of its own."
        return Completion.failed(Error(reason=Reason.ALREADY_ENDED, message=message, path="target"))
    if target.machine == Machine.JOB:
        job_intake.wake_job(services, item.cluster, key, item.name)
    return Completion.succeeded({"target": key})
