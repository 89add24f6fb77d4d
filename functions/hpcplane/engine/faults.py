"""How a cloud call can go wrong. Each provider translates its SDK's errors into these."""

from hpcplane.model.errors import Reason


class CloudError(Exception):
    """`code` is the service's own error code. The message never holds a secret."""

    def __init__(self, message: str, *, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class NotYetError(CloudError):
    """The call had no effect and may work later: throttled, busy, or a dependency not yet seen."""


class ThrottledError(NotYetError):
    """The service refused the call for its rate alone, so a short pause may be enough."""


class UnreachableError(NotYetError):
    """No connection was made: the network has a fault, or the Region lacks the service."""


class InDoubtError(CloudError):
    """The call may or may not have taken effect: a timeout, a lost connection, a server error."""


class DeniedError(CloudError):
    """The call had no effect and would fail again. The message gives the cause and the remedy."""

    def __init__(self, message: str, *, code: str = "", reason: Reason = Reason.CLOUD_ERROR):
        super().__init__(message, code=code)
        self.reason = reason


class ForbiddenError(DeniedError):
    """Access was denied by a cloud that also answers so for an id that it does not see, because
    such an id has no tags to grant access by. The engine repeats such a write for a short while."""

    def __init__(self, message: str, *, code: str = "") -> None:
        super().__init__(message, code=code, reason=Reason.ACCESS_DENIED)


class PassingError(NotYetError):
    """An error that is either brief or permanent, such as for an id that is new or wrong.

    It counts as permanent once it has lasted for `patience` times the grace period.
    """

    def __init__(
        self,
        message: str,
        *,
        code: str = "",
        patience: float = 1,
        reason: Reason = Reason.CLOUD_ERROR,
    ) -> None:
        super().__init__(message, code=code)
        self.patience, self.reason = patience, reason
