"""From a JSON document to a checked request."""

import json
from collections import Counter
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from hpcplane.model import limits
from hpcplane.model.base import Json, snake_case
from hpcplane.model.errors import Error, RefusedError, invalid
from hpcplane.model.explain import explain, printable, suggestion
from hpcplane.model.requests import ACTIONS, Request, UpdateQueue
from hpcplane.model.spec import Queue

_Model = TypeVar("_Model", bound=BaseModel)


def decode_message(body: str) -> Any:
    """The JSON document in a message from the queue."""
    _check_size(len(body.encode(errors="replace")))
    try:
        return json.loads(body.removeprefix("\ufeff"), object_pairs_hook=_without_duplicates)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise RefusedError(
            invalid("", f"The message is not JSON: {error}. Send one JSON object.")
        ) from error


def parse_request(document: Any, *, require_key: bool = False) -> Request:
    """The request in a document. Raises RefusedError with every error that it can find."""
    if not isinstance(document, dict):
        raise RefusedError(invalid("", "A request is one JSON object. Write it as {...}."))
    _check_depth(document)
    _check_size(len(json.dumps(document, separators=(",", ":"), default=str)))
    errors = []
    if require_key and envelope_field(document, "idempotency_key") is None:
        errors.append(invalid("idempotency_key", "A request on the queue needs a key. Add one."))
    try:
        request = load_request(document)
    except RefusedError as refusal:
        raise RefusedError(*errors, refusal.error) from refusal
    errors += [*request.check(), *_check_patch(request), *_check_assumed(request)]
    if errors:
        raise RefusedError(*errors)
    return request


def load_request(document: Json) -> Request:
    """The request in a document, checked for shape only. For requests that were accepted."""
    action = envelope_field(document, "action")
    name = snake_case(action).replace("-", "_") if isinstance(action, str) else None
    if name not in ACTIONS:
        cause = "is required" if action is None else f"{printable(repr(action))} is unknown"
        advice = suggestion(action or "", ACTIONS).removesuffix(" If not, remove it")
        raise RefusedError(invalid("action", f"The action {cause}. {advice}"))
    fields = {key: value for key, value in document.items() if snake_case(str(key)) != "action"}
    return validate(ACTIONS[name], {**fields, "action": name})


def validate(model: type[_Model], data: Any, path: str = "") -> _Model:
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        raise RefusedError(*explain(failure, model, path)) from failure


def envelope_field(document: Any, name: str) -> Any:
    """A top-level field in either spelling, from a document that may not be valid."""
    fields = document.items() if isinstance(document, dict) else ()
    return next((value for key, value in fields if snake_case(str(key)) == name), None)


def _check_patch(request: Request) -> list[Error]:
    if not isinstance(request, UpdateQueue):
        return []
    try:
        validate(Queue, request.queue, "queue")
    except RefusedError as refusal:
        # A patch may leave a field out, or remove it with null.
        return [
            error
            for error in refusal.error.all()
            if not error.message.startswith(("Got null", "This field is required"))
        ]
    return []


def _check_assumed(request: Request) -> list[Error]:
    if request.assume and not request.dry_run:
        return [invalid("assume", "Only a dry run can assume other requests. Set dry_run.")]
    errors = []
    for index, document in enumerate(request.assume):
        try:
            if parse_request(document).cluster != request.cluster:
                errors.append(invalid(f"assume.{index}.cluster", "Name the same cluster."))
        except RefusedError as refusal:
            errors += [invalid(f"assume.{index}.{e.path}", e.message) for e in refusal.error.all()]
    return errors


def _without_duplicates(pairs: list[tuple[str, Any]]) -> Json:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        key = printable(Counter(key for key, _ in pairs).most_common(1)[0][0])
        raise RefusedError(invalid(key, f"The key {key} appears twice in one object. Keep one."))
    return fields


def _check_size(size: int) -> None:
    if size > limits.REQUEST_BYTES:
        raise RefusedError(
            invalid(
                "",
                f"The request has {size} bytes; the limit is {limits.REQUEST_BYTES}. "
                "Send queues and storage as requests of their own.",
            )
        )


def _check_depth(document: Any) -> None:
    level = [document]
    for _ in range(limits.NESTING_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    if level:
        raise _too_deep()


def _too_deep() -> RefusedError:
    return RefusedError(
        invalid("", f"The request is nested over {limits.NESTING_DEPTH} levels deep. Flatten it.")
    )
