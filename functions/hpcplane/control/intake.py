"""Intake: stores a message as an operation, once for each key, even if it is redelivered."""

import logging
import re

from hpcplane.control.access.authorization import OURSELVES, check_outside_lane, is_ourselves
from hpcplane.control.access.policy import check_cancellation
from hpcplane.control.lanes.lane import resume
from hpcplane.control.outbox import publish_pending, put_operation
from hpcplane.control.services import Services
from hpcplane.model.base import NAME_PATTERN, snake_case, timestamp
from hpcplane.model.errors import Error, Reason, RefusedError, invalid
from hpcplane.model.events import OPERATION_STATE_CHANGE
from hpcplane.model.parsing import decode_message, parse_request
from hpcplane.model.requests import ACTIONS, Request, digest_of
from hpcplane.model.status import Operation, OperationState
from hpcplane.model.traces import Trace, traces_in
from hpcplane.store.items import KEEP_SECONDS, OperationItem, Place, RejectionItem, RequestItem
from hpcplane.store.store import retry_conflicts

logger = logging.getLogger(__name__)

# What a valid request may have in its context.
_LINE = re.compile(r"[^\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]{0,1024}")


def receive(
    services: Services, body: str, sender: str | None, first_sent: str | None = None
) -> Operation:
    """Raises only if the table or Step Functions fails, so that SQS delivers the message again."""
    try:
        request = parse_request(decode_message(body), require_key=True)
    except RefusedError as refusal:
        return reject_message(services, body, sender, refusal.error)
    return take_request(services, request, sender, first_sent)


def reject_message(services: Services, body: str, sender: str | None, error: Error) -> Operation:
    """Store a rejection under each key in the message, for its sender to find. Returns the
    first."""
    blank = Operation(
        idempotency_key=None,
        action=None,
        cluster=None,
        request_hash=digest_of(body),
        state=OperationState.REJECTED,
        requested_by=sender,
        create_time=timestamp(services.clock()),
    )
    found = [_traced(blank, key, trace) for key, trace in traces_in(body).items()]
    first, *_ = [_reject(services, operation, error) for operation in found]
    return first


def take_request(
    services: Services, request: Request, sender: str | None, first_sent: str | None = None
) -> Operation:
    operation = Operation(
        idempotency_key=request.idempotency_key,
        request_hash=request.digest(),
        action=request.action,
        cluster=request.cluster,
        state=OperationState.QUEUED,
        context=request.context,
        requested_by=sender,
        dry_run=request.dry_run,
        create_time=timestamp(services.clock()),
    )
    try:
        item = _store_once(services, request, operation, first_sent)
    except RefusedError as refusal:
        return _reject(services, operation, refusal.error)
    if item.operation.request_hash != operation.request_hash:
        error = Error(
            reason=Reason.KEY_REUSED,
            path="idempotency_key",
            message=f"The key {item.name} was used at {item.operation.create_time} for a "
            f"different request ({item.operation.action} on {item.cluster}). Use a new key.",
        )
        return _reject(services, operation, error)
    # Also for a duplicate, because the first delivery may have crashed before this point.
    resume(services, item)
    publish_pending(services, item.cluster)
    return item.operation


@retry_conflicts
def _store_once(
    services: Services, request: Request, operation: Operation, first_sent: str | None
) -> OperationItem:
    store, key = services.store, request.idempotency_key or ""
    if earlier := store.operation(key):
        return earlier
    if first_sent and operation.requested_by is None:
        message = "Only an administrator may redrive another sender's request. Send it again."
        raise RefusedError.because(Reason.NOT_OWNER, message)
    _check_sender(services, request, operation.requested_by)
    item = OperationItem(
        operation=operation, machine=request.route.value, first_send_time=first_sent
    )
    transaction = store.transaction()
    until = int(services.clock()) + KEEP_SECONDS
    transaction.put(RequestItem(idempotency_key=key, document=request.as_sent(), expire_time=until))
    if request.in_lane:
        tail = store.tail(request.cluster)
        item.place, tail.place = tail.place, tail.place + 1
        transaction.put(tail)
        transaction.put(Place(cluster=request.cluster, place=item.place, idempotency_key=key))
    put_operation(services, transaction, item)
    transaction.commit()
    return item


def _check_sender(services: Services, request: Request, sender: str | None) -> None:
    # Our keys are predictable. A sender who used one first could block an expiry.
    if (request.idempotency_key or "").startswith(f"{OURSELVES}/") and not is_ourselves(sender):
        message = f"Keys that start with {OURSELVES}/ are the control plane's own. Use another."
        raise RefusedError(invalid("idempotency_key", message))
    check_outside_lane(services, request, sender)
    check_cancellation(services.deployment, request, sender)


@retry_conflicts
def _reject(services: Services, operation: Operation, error: Error) -> Operation:
    update = {"state": OperationState.REJECTED, "error": error, "end_time": operation.create_time}
    item = RejectionItem(operation=operation.model_copy(update=update))
    cluster = operation.cluster or ""
    if earlier := services.store.get(RejectionItem, item.key):
        # Write it again: the new revision tells a waiting sender that the retry was rejected too.
        item = earlier
        services.store.transaction().put(item).commit()
    else:
        detail = item.operation.model_dump(mode="json")
        transaction = services.store.transaction().put(item)
        transaction.announce(cluster, OPERATION_STATE_CHANGE, detail, services.clock()).commit()
        services.record_metric("RequestsRejected", 1)
        where = {"cluster": cluster, "idempotency_key": operation.idempotency_key}
        logger.warning("Rejected: %s", error.message, extra={**where, "reason": error.reason})
    publish_pending(services, cluster)
    return item.operation


def _traced(blank: Operation, key: str | None, trace: Trace) -> Operation:
    """An operation with the fields of an invalid request that are safe to keep."""
    action = snake_case(trace.fields.get("action", "")).replace("-", "_")
    cluster = trace.fields.get("cluster", "")
    fields = {
        "idempotency_key": key,
        "action": action if action in ACTIONS else None,
        "cluster": cluster if re.fullmatch(NAME_PATTERN, cluster) else None,
        "context": {k: v for k, v in trace.context.items() if all(map(_LINE.fullmatch, (k, v)))},
        "dry_run": trace.fields.get("dry_run", "").lower() == "true",
    }
    return blank.model_copy(update=fields)
