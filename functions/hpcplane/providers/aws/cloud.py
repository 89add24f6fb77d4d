"""Calls to AWS, with boto3's errors translated once."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from botocore.exceptions import (
    ClientError,
    ConnectTimeoutError,
    EndpointConnectionError,
    HTTPClientError,
)
from botocore.exceptions import ConnectionError as SdkConnectionError

from hpcplane.engine.faults import (
    CloudError,
    DeniedError,
    ForbiddenError,
    InDoubtError,
    NotYetError,
    PassingError,
    ThrottledError,
    UnreachableError,
)
from hpcplane.engine.provider import Deployment
from hpcplane.model.base import Json
from hpcplane.model.errors import Reason
from hpcplane.model.spec import Spec

# The paging field of a request and of its response, where it is not NextToken.
_PAGING = {
    **dict.fromkeys(("batch", "pcs"), ("nextToken", "nextToken")),
    **dict.fromkeys(("efs", "kms"), ("Marker", "NextMarker")),
    "iam": ("Marker", "Marker"),
    "s3": ("ContinuationToken", "ContinuationToken"),
}

_THROTTLED = frozenset(
    {"RequestLimitExceeded", "Throttling", "ThrottlingException", "TooManyRequestsException"}
    | {"TooManyRequests", "RequestThrottled", "SlowDown"}
)
# How a service says that it does not see something, which is either new or not there at all.
_UNSEEN = (
    *("NotFound", "NoSuchEntity", ".Unknown", "InvalidID", "InvalidNetworkSettings"),
    *("does not exist", "not found"),
)
_ACCESS_DENIED = frozenset({"AccessDenied", "AccessDeniedException", "UnauthorizedOperation"})


@dataclass(frozen=True)
class Aws:
    """One account and Region."""

    deployment: Deployment
    region: str
    account: str

    @classmethod
    def of(cls, deployment: Deployment, spec: Spec) -> "Aws":
        account = spec.account or deployment.account
        if account != deployment.account:
            deployment = _as_seen_in(account, deployment)
        return cls(deployment, spec.region or deployment.region, account)

    def call(
        self,
        service: str,
        operation: str,
        *,
        ignore: Collection[str] = (),
        retry_on: Collection[str] = (),
        **parameters: Any,
    ) -> Json:
        """Make one call. It is sent again only if it was throttled.

        `ignore` and `retry_on` hold error codes or, for Batch, pieces of messages. An ignored
        error gives `{}`; one to retry on raises NotYetError.
        """
        self._require_allowed_account()

        def send() -> Json:
            client = self.deployment.home_client(service, self.region, self.account)
            try:
                response: Json = getattr(client, operation)(**parameters)
            except ClientError as error:
                if _matches(error, ignore):
                    return {}
                raise _translate(error, f"{service}:{error.operation_name}", retry_on) from error
            except (EndpointConnectionError, ConnectTimeoutError) as error:
                raise UnreachableError(f"{service} could not be reached: {error}") from error
            except (SdkConnectionError, HTTPClientError) as error:
                raise InDoubtError(f"{service} did not answer: {error}") from error
            return response

        return self.deployment.backoff.call(send)

    def pages(self, service: str, operation: str, items: str, **parameters: Any) -> Iterator[Any]:
        """The `items` of every page."""
        asked, answered = _PAGING.get(service, ("NextToken", "NextToken"))
        while True:
            page = self.call(service, operation, **parameters)
            yield from page.get(items, [])
            if not page.get(answered):
                return
            parameters[asked] = page[answered]

    def _require_allowed_account(self) -> None:
        allowed = self.deployment.settings.get("ALLOWED_ACCOUNTS", "").split(",")
        if self.account not in (self.deployment.account, *allowed):
            raise DeniedError(
                f"Account {self.account} is not among the deployment's AllowedAccounts. "
                "Have it added.",
                reason=Reason.NOT_ALLOWED,
            )


def _as_seen_in(account: str, deployment: Deployment) -> Deployment:
    """With the boundary and the writing role that account-role.yaml makes there."""
    settings, iam = deployment.settings, f"arn:{deployment.partition}:iam::{account}"
    prefix = settings.get("ACCOUNT_ROLE_PREFIX", f"{deployment.name}-{deployment.region}")
    there = {"STEP_ROLE_ARN": f"{iam}:role/{prefix}-write"}
    if boundary := settings.get("NODE_BOUNDARY_ARN"):
        there["NODE_BOUNDARY_ARN"] = f"{iam}:{boundary.rpartition(':')[2]}"
    return replace(deployment, settings={**settings, **there})


def _matches(error: ClientError, patterns: Collection[str]) -> bool:
    details = error.response.get("Error", {})
    return any(
        pattern == details.get("Code") or (" " in pattern and pattern in details.get("Message", ""))
        for pattern in patterns
    )


def _translate(error: ClientError, call: str, retry_on: Collection[str]) -> CloudError:
    details = error.response.get("Error", {})
    code, text = details.get("Code", ""), details.get("Message", "").rstrip(".")
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400)
    message = f"{call} answered {code}: {text}."
    if _matches(error, retry_on) and any(word in f"{code} {text}" for word in _UNSEEN):
        return PassingError(message, code=code)
    if code in _THROTTLED or status == 429:
        return ThrottledError(message, code=code)
    if _matches(error, retry_on):
        return NotYetError(message, code=code)
    if status >= 500:
        return InDoubtError(message, code=code)
    if code in _ACCESS_DENIED:
        remedy = "Allow the call for the deployment's role, in your organisation's policies too."
        return ForbiddenError(f"{message} {remedy}", code=code)
    if _is_quota(code, text.lower()):
        remedy = "Delete what you no longer need, raise the quota, or use another Region."
        return DeniedError(f"{message} {remedy}", code=code, reason=Reason.QUOTA_EXCEEDED)
    return DeniedError(message, code=code)


def _is_quota(code: str, text: str) -> bool:
    if code == "ClientException":  # Batch has this one code for everything.
        return any(words in text for words in ("maximum number", "limit exceeded", "quota"))
    return "LimitExceeded" in code or "QuotaExceeded" in code
