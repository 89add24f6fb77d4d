"""What the client raises. Each carries the contract's error object as `error`."""

from hpcplane.model.errors import Error, Reason, RefusedError
from hpcplane.model.status import Operation

# Reasons that only a client meets.
NO_STACK = "NO_STACK"
UNREACHABLE = "UNREACHABLE"


class StackError(Exception):
    """No stack was chosen, or the stack gave no answer in time."""

    def __init__(self, reason: str, message: str) -> None:
        self.error = Error(reason=reason, message=message)
        super().__init__(message)


class OperationError(Exception):
    """An operation whose result was needed did not succeed."""

    def __init__(self, operation: Operation) -> None:
        self.operation = operation
        self.error = error_of(operation)
        super().__init__(self.error.message)


def error_of(operation: Operation) -> Error:
    message = f"{operation.idempotency_key} ended as {operation.state}."
    return operation.error or Error(reason=operation.state, message=message)


def not_found(message: str) -> RefusedError:
    return RefusedError.because(Reason.NOT_FOUND, message)
