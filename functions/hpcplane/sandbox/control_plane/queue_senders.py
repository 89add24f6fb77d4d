"""Has ministack report who sent each message, as SQS does. On its own it names the account."""

from contextvars import ContextVar
from typing import Any

from ministack.core import iam_evaluator, router
from ministack.services import iam, lambda_svc, sqs

_access_key: ContextVar[str] = ContextVar("access_key", default="")


def report_senders() -> None:
    pin_caller, describe = iam_evaluator.pin_request_caller, sqs._build_send_sys_attrs
    run_batch = lambda_svc._run_sqs_batch

    def pin_key(headers: Any, query: Any = None) -> None:
        _access_key.set(router.extract_access_key_id(headers, query or {}) or "")
        pin_caller(headers, query)

    def with_sender(*arguments: Any) -> Any:
        caller = iam_evaluator.resolve_credential(_access_key.get())
        known = isinstance(caller, iam_evaluator.ResolvedCredential)
        return describe(*arguments) | ({"SenderId": _id_of(caller)} if known else {})

    def run_with_senders(mapping: Any, function: Any, event: Any, batch: Any, *rest: Any) -> Any:
        senders = {message["id"]: message["sys"]["SenderId"] for message in batch}
        for record in event["Records"]:
            record["attributes"]["SenderId"] = senders[record["messageId"]]
        return run_batch(mapping, function, event, batch, *rest)

    iam_evaluator.pin_request_caller = pin_key
    sqs._build_send_sys_attrs = with_sender
    lambda_svc._run_sqs_batch = run_with_senders


def _id_of(caller: Any) -> str:
    """[docs] A user's id, or a role's id and the session's name."""
    principal, colon, session = str(caller.principal_id).partition(":")
    role = iam._roles.get(principal)  # A function's session has its role's name for an id.
    return f"{role['RoleId'] if role else principal}{colon}{session}"
