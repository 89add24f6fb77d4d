"""`hpcplane dead-letters`: requests and events that were given up on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hpcplane.cli.arguments import Commands
from hpcplane.cli.context import Context, Exit
from hpcplane.cli.views import output, show
from hpcplane.cli.views.output import Output

if TYPE_CHECKING:
    from hpcplane.client.dead_letters import DeadLetter


def register(commands: Commands) -> None:
    group = commands.group(
        "dead-letters", "list, resend or discard what was never delivered", "dead-letters list"
    )
    group.add("list", list_letters, "show them, and leave them there", "dead-letters list")
    group.add("redrive", redrive, "send the requests among them again", "dead-letters redrive")
    parser = group.add("discard", discard, "delete some for good", "dead-letters discard ID")
    parser.add_argument("ids", metavar="ID", nargs="+", help="from `dead-letters list`")


def list_letters(context: Context) -> Exit:
    out, found = context.out, context.client().dead_letters()
    out.document(found)
    _show(out, found.messages)
    hidden = found.total - len(found.messages)
    more = f", of which SQS does not show {hidden} yet" if hidden else ""
    out.line(f"{show.count(found.total, 'dead letter')}{more}.")
    if found.total:
        steps = {context.command("dead-letters discard ID"): "delete one"}
        if any(letter.is_request for letter in found.messages):
            steps[context.command("dead-letters redrive")] = "send the requests again"
        show.next_steps(out, steps)
    return Exit.OK


def redrive(context: Context) -> Exit:
    out, moved = context.out, context.client().redrive()
    out.document(moved)
    _show(out, moved)
    out.line(f"Sent {show.count(len(moved), 'request')} back to the request queue.")
    return Exit.OK


def discard(context: Context) -> Exit:
    from hpcplane.client import dead_letters

    out, deleted = context.out, dead_letters.discard(context.client().stack, context.options.ids)
    out.document(deleted)
    _show(out, deleted)
    out.line(f"Deleted {show.count(len(deleted), 'dead letter')}.")
    return Exit.OK


def _show(out: Output, letters: list[DeadLetter]) -> None:
    """Not a table: with an id and a key in it, one would not fit a terminal."""
    for letter in letters:
        what = letter.action if letter.is_request else letter.detail_type
        out.line(f"{letter.message_id}  {output.moment(letter.send_time)} UTC")
        facts = {"what": what, "cluster": letter.cluster, "key": letter.idempotency_key}
        for name, value in (facts | {"cause": letter.cause}).items():
            if value:
                out.line(f"  {name}: {value}")
