"""`hpcplane logs`: what the functions logged about one operation."""

from hpcplane.cli.arguments import Commands, add_key
from hpcplane.cli.context import Context, Exit
from hpcplane.cli.views import output

# The same on every line, or shown in their own place. --json has them all.
_ROUTINE = ("time", "level", "message", "exception", "location", "service", "cold_start")
_ROUTINE_PREFIXES = ("function", "xray_", "timestamp", "idempotency_key", "cluster", "stack_trace")
_LEVEL_STYLES = {"ERROR": "red", "CRITICAL": "red", "WARNING": "yellow"}


def register(commands: Commands) -> None:
    add_key(commands.add("logs", logs, "show an operation's log lines", "logs genomics-create-1"))


def logs(context: Context) -> Exit:
    out, lines = context.out, context.client().logs(context.options.key)
    out.document(lines)
    for line in lines:
        level = str(line.get("level", ""))
        details = "".join(
            f" {name}={output.value(value)}"
            for name, value in line.items()
            if name not in _ROUTINE and not name.startswith(_ROUTINE_PREFIXES)
        )
        out.line(
            (output.moment(line["time"]), "dim"),
            (f" {level:<7} ", _LEVEL_STYLES.get(level, "")),
            str(line.get("message", "")),
            (details, "dim"),
        )
        for row in str(line.get("exception") or "").splitlines():
            out.line(f"    {row}")
    if not lines:
        out.line("No log lines. They take a few seconds to arrive, and old ones expire.")
    return Exit.OK
