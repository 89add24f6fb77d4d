"""argparse with shared options and examples, and advice for a wrong command or file."""

import argparse
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from hpcplane import __version__

if TYPE_CHECKING:
    from hpcplane.cli.context import Context
    from hpcplane.cli.views.output import Output
    from hpcplane.model.errors import Error


class UsageError(Exception):
    """The command line itself is wrong."""


class Parser(argparse.ArgumentParser):
    def __init__(self, *, examples: Sequence[str], **settings: Any) -> None:
        super().__init__(
            epilog="examples:\n" + "\n".join(f"  hpcplane {example}" for example in examples),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            # An abbreviation would stop working when a later release adds an option.
            allow_abbrev=False,
            **settings,
        )

    def parse_command_line(self, arguments: Sequence[str]) -> argparse.Namespace:
        """Puts all that follows `--` in `words`, for commands that have that option.

        argparse alone loses them when options come between, and drops a second `--`.
        """
        own = list(takewhile(lambda word: word != "--", arguments))
        if len(own) < len(arguments):
            with suppress(UsageError):
                if "words" in (options := self.parse_args(own)):
                    options.words = list(arguments[len(own) + 1 :])
                    return options
        options, unknown = self.parse_known_args(arguments)
        if unknown and "words" in options and not unknown[0].startswith("-"):
            raise UsageError("Put -- before the program and its arguments.")
        if unknown:
            # Only the first is named: what follows it may be a password.
            self.error(f"unrecognized arguments: {unknown[0].partition('=')[0]}")
        return options

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[:1].upper()}{message[1:]}. See `{self.prog} --help`.")

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            from hpcplane.model.hints import nearest

            if self.prog == "hpcplane" and value in FOR_GUESSES:
                raise UsageError(f"{value!r} is not a command. {FOR_GUESSES[value]}")
            if found := nearest(str(value), map(str, action.choices)):
                raise UsageError(f"{value!r} is unknown. Did you mean {found}?")
            if isinstance(action, argparse._SubParsersAction):
                raise UsageError(f"{value!r} is not a command. See `{self.prog} --help`.")
        super()._check_value(action, value)


class Commands:
    """The commands under `hpcplane`, or under a group such as `hpcplane local`."""

    def __init__(self, parent: Parser) -> None:
        self._parsers = parent.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(
        self, name: str, run: "Callable[[Context], int]", summary: str, *examples: str
    ) -> Parser:
        parser = self._parser(name, summary, examples)
        parser.set_defaults(run=run)
        return parser

    def group(self, name: str, summary: str, *examples: str) -> "Commands":
        return Commands(self._parser(name, summary, examples))

    def _parser(self, name: str, summary: str, examples: Sequence[str]) -> Parser:
        description = f"{summary[0].upper()}{summary[1:]}."
        parser = self._parsers.add_parser(
            name, help=summary, description=description, examples=examples
        )
        add_shared_options(parser)
        return parser


def parsers_under(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    """This one, and those of all its commands."""
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                yield from parsers_under(child)


def add_shared_options(parser: Parser) -> None:
    # No defaults, or a command's parser would overwrite an option given before the command.
    shared = parser.add_argument_group("shared options", argument_default=argparse.SUPPRESS)
    shared.add_argument("--json", action="store_true", help="print one JSON document")
    shared.add_argument(
        "--stack",
        metavar="NAME",
        type=_stack_name,
        help="an AWS stack (default: $HPCPLANE_STACK, else the running sandbox)",
    )
    shared.add_argument("--region", help="that stack's Region (default: your AWS profile's)")
    shared.add_argument(
        "--timeout", metavar="TIME", type=seconds, help="stop waiting after this long: 90, 20m"
    )
    shared.add_argument("--version", action="version", version=f"hpcplane {__version__}")


def add_files(parser: Parser) -> None:
    parser.add_argument(
        "files", metavar="FILE", nargs="+", help="requests in JSON or YAML; - is standard input"
    )


def add_key(parser: Parser) -> None:
    parser.add_argument("key", metavar="KEY", help="the request's idempotency key")


def add_cluster(parser: Parser) -> None:
    parser.add_argument("cluster", metavar="CLUSTER", help="the cluster's name")


def add_no_wait(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--no-wait", dest="wait", action="store_false", help="return once it has been taken in"
    )


def seconds(text: str) -> int:
    from hpcplane.model.times import parse_duration

    try:
        return parse_duration(f"{text}s" if text.isdecimal() else text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= 1_000_000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 1000000")
    return int(text)


def _stack_name(text: str) -> str:
    # An unset shell variable must not send the request to another stack.
    if not text.strip():
        raise argparse.ArgumentTypeError("the name is empty")
    return text


_CHANGE = "Every change to a cluster is a request in a file. Send it with `hpcplane submit FILE`."


# Advice for words where the closest spelling would be the wrong command.
FOR_GUESSES = {
    **dict.fromkeys(("delete", "destroy", "delete-cluster", "rm"), _CHANGE),
    **dict.fromkeys(("apply", "create", "create-cluster", "update", "add-queue"), _CHANGE),
    **dict.fromkeys(("describe", "show"), "Use `hpcplane get CLUSTER`."),
    "repair": "Use `hpcplane drift CLUSTER --repair`.",
    "up": "Use `hpcplane local up`.",
    "down": "See `hpcplane local --help`.",
    "help": "Use `hpcplane --help`.",
}


def suggest_converting(out: "Output", errors: "Iterable[Error]") -> None:
    for file in dict.fromkeys(getattr(error, "file", None) for error in errors):
        if file and _converts(file):
            out.note(f"This is another tool's file. Try `hpcplane convert {shlex.quote(file)}`.")


def _converts(file: str) -> bool:
    from hpcplane.client.files import content_of
    from hpcplane.convert import convert
    from hpcplane.model.errors import RefusedError

    try:
        # A pipe has been read already, and would block.
        return Path(file).is_file() and bool(convert(content_of(file), file, cluster="any"))
    except (OSError, RefusedError):
        return False
