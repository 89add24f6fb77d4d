"""What stops a deployment."""


class DeployError(Exception):
    """`reason` is one of the contract's. The message says what went wrong and what to do."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
