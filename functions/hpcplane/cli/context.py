"""What a command is given, and the codes that it may return."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

from hpcplane.cli.views.output import Output

if TYPE_CHECKING:
    from hpcplane.client import Client
    from hpcplane.client.stack import Stack
    from hpcplane.model.requests import Request


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    INVALID = 2
    DIFFERENT = 3


@dataclass(frozen=True)
class Context:
    options: Namespace
    out: Output

    def client(self, stack: "Stack | None" = None) -> "Client":
        from hpcplane.client import Client

        shared = vars(self.options)
        return Client(
            stack or shared.get("stack"),
            region=shared.get("region"),
            timeout_seconds=shared.get("timeout"),
        )

    def requests(self) -> "list[Request]":
        """The requests in the command's files. Raises unless every one is valid."""
        from hpcplane.client.files import read_files

        return read_files(*self.options.files).checked()

    @contextmanager
    def following(self, stack: "Stack | None" = None) -> "Iterator[Client]":
        """A client that shows progress on standard error while it waits."""
        from hpcplane.cli.views.progress import showing_progress

        client = self.client(stack)
        with showing_progress(client, self.out, goes_on=stack is None):
            yield client

    def command(self, text: str) -> str:
        """A command to suggest, aimed at the same stack as this one."""
        shared = vars(self.options)
        flags = [f"--{name} {shared[name]}" for name in ("stack", "region") if name in shared]
        return " ".join(["hpcplane", text, *flags])
