"""`hpcplane dead-letters`: messages that the functions gave up on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hpcplane.cli import show
from hpcplane.cli.arguments import Commands
from hpcplane.cli.context import Context, Exit
from hpcplane.cli.output import Output

if TYPE_CHECKING:
    from hpcplane.client.dead_letters import DeadLetter


def register(commands: Commands) -> None:
    group = commands.group(
        "dead-letters", "list or resend messages that were never taken in", "dead-letters list"
    )
    group.add("list", list_letters, "show them, and leave them there", "dead-letters list")
    group.add("redrive", redrive, "move them back to the request queue", "dead-letters redrive")


def list_letters(context: Context) -> Exit:
    out, found = context.out, context.client().dead_letters()
    out.document(found)
    _table(out, found.messages)
    hidden = found.total - len(found.messages)
    more = f", of which SQS does not show {hidden} yet" if hidden else ""
    out.line(f"{show.count(found.total, 'dead letter')}{more}.")
    if found.total:
        show.next_steps(out, {context.command("dead-letters redrive"): "send them again"})
    return Exit.OK


def redrive(context: Context) -> Exit:
    out, moved = context.out, context.client().redrive()
    out.document(moved)
    _table(out, moved)
    out.line(f"Sent {show.count(len(moved), 'message')} back to the request queue.")
    return Exit.OK


def _table(out: Output, letters: list[DeadLetter]) -> None:
    if letters:
        out.table(
            ("SENT (UTC)", "ACTION", "CLUSTER", "KEY"),
            ((show.moment(m.send_time), m.action, m.cluster, m.idempotency_key) for m in letters),
        )
