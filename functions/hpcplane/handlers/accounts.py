"""Credentials for other accounts, from the role that account-role.yaml makes there."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from hpcplane.engine.faults import DeniedError, InDoubtError, NotYetError
from hpcplane.model.base import Json
from hpcplane.providers.aws.cloud import Aws

# A role that assumes a role gets an hour at most. No function runs as long as the margin.
_SESSION_SECONDS = 3600
_MARGIN_SECONDS = 300


@dataclass(frozen=True)
class Keys:
    access_key_id: str
    secret_access_key: str = field(repr=False)
    session_token: str = field(repr=False)
    expire_time: float


class AccountKeys:
    """`home` is the deployment's own account, and `role` the name of this function's role there."""

    def __init__(self, home: Aws, role: str, session: str, clock: Callable[[], float]) -> None:
        self._home, self._role, self._session, self._clock = home, role, session, clock
        self._keys: dict[str, Keys] = {}
        self._lock = threading.Lock()

    def of(self, account: str) -> Keys:
        with self._lock:
            keys = self._keys.get(account)
            if keys is None or keys.expire_time - _MARGIN_SECONDS < self._clock():
                given = self._assume(account)
                keys = self._keys[account] = Keys(
                    given["AccessKeyId"],
                    given["SecretAccessKey"],
                    given["SessionToken"],
                    given["Expiration"].timestamp(),
                )
            return keys

    def _assume(self, account: str) -> Json:
        arn = f"arn:{self._home.deployment.partition}:iam::{account}:role/{self._role}"
        session: Json = {"RoleSessionName": self._session, "DurationSeconds": _SESSION_SECONDS}
        try:
            answer = self._home.call("sts", "assume_role", RoleArn=arn, **session)
        except InDoubtError as doubt:
            # The call that the keys are for has not been sent, so that one is in no doubt.
            raise NotYetError(str(doubt)) from doubt
        except DeniedError as denial:
            message = (
                f"The role {arn} cannot be assumed ({denial.code}). Deploy account-role.yaml in "
                "that account, with this stack's name, Region and outputs."
            )
            raise DeniedError(message, reason=denial.reason) from denial
        credentials: Json = answer["Credentials"]
        return credentials
