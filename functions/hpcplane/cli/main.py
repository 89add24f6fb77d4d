"""The entry point: parse the arguments, run one command, and turn what it raises into a code."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from itertools import takewhile
from pkgutil import iter_modules

from hpcplane.cli import commands as command_modules
from hpcplane.cli.arguments import Commands, Parser, add_shared_options
from hpcplane.cli.context import Context, Exit
from hpcplane.cli.views.output import Output

# The modules of `hpcplane.cli.commands` that --help lists first. Each module has
# `register(commands)`, and imports pydantic, boto3 and rich only once a command runs.
_FIRST = ("init", "convert", "validate", "run", "local", "plan", "submit", "operations", "jobs")
# Commands in a module of their own name, which start without the others.
_ALONE = ("validate", "submit", "drift")


def build_parser(first_word: str = "") -> Parser:
    parser = Parser(
        prog="hpcplane",
        description="Send a JSON request and get an HPC cluster.",
        examples=["init", "run cluster.yaml", "local up", "submit cluster.yaml"],
    )
    add_shared_options(parser)
    commands = Commands(parser)
    found = [module.name for module in iter_modules(command_modules.__path__)]
    for name in [first_word] if first_word in _ALONE else dict.fromkeys([*_FIRST, *found]):
        import_module(f"hpcplane.cli.commands.{name}").register(commands)
    return parser


def main() -> int:
    # A command is mostly imports, which leave no garbage to look for.
    gc.set_threshold(100_000)
    # pydantic would read every installed package's metadata to find them.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Being told to stop unwinds as Ctrl-C does, so that a throwaway sandbox is stopped too.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    try:
        code = execute(sys.argv[1:])
        sys.stdout.flush()
    except (OSError, KeyboardInterrupt):
        # The reader has gone, or Ctrl-C came again. Python would complain when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.FAILED
    gc.freeze()  # Or Python looks through it all once more as it exits.
    return code


def execute(arguments: Sequence[str]) -> int:
    # Read ahead of the parser, since its own errors must come as JSON too.
    out = Output(as_json="--json" in takewhile(lambda word: word != "--", arguments))
    try:
        options = build_parser(*arguments[:1]).parse_command_line(arguments)
        return int(options.run(Context(options, out)))
    except BrokenPipeError:
        raise
    except (Exception, KeyboardInterrupt) as failure:
        if os.environ.get("HPCPLANE_DEBUG"):
            raise
        from hpcplane.cli.errors import report

        return report(failure, out)
