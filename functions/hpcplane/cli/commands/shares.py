"""`hpcplane shares`: what a queue's fair share comes to."""

from __future__ import annotations

from pathlib import PurePath
from typing import TYPE_CHECKING

from hpcplane.cli.arguments import Commands, UsageError
from hpcplane.cli.context import Context, Exit
from hpcplane.cli.views import show
from hpcplane.cli.views.output import Output

if TYPE_CHECKING:
    from hpcplane.model.shares import ShareRow, Shares


def register(commands: Commands) -> None:
    parser = commands.add(
        "shares",
        shares,
        "show a queue's entitlements, their use and the reserve",
        "shares genomics cpu",
        "shares events/create-cluster.json cpu",
    )
    parser.add_argument(
        "source", metavar="CLUSTER", help="a cluster, or the path of a request file to read offline"
    )
    parser.add_argument(
        "queue", metavar="QUEUE", nargs="?", help="default: the only one with fair share"
    )
    parser.add_argument("--cluster", metavar="NAME", help="which one, if a file has several")


def shares(context: Context) -> Exit:
    from hpcplane.client import read_files, shares_in

    out, options = context.out, context.options
    # No cluster's name has a dot or a folder.
    source = options.source
    if source == "-" or "." in source or PurePath(source).name != source:
        report = shares_in(read_files(source).checked(), options.queue, cluster=options.cluster)
    elif options.cluster is not None:
        raise UsageError(f"--cluster goes with a file. If {source} is one, write ./{source}.")
    else:
        report = context.client().shares(source, options.queue)
    out.document(report)
    _show(out, report)
    if report.error:
        out.note("Current use could not be read.")
        show.errors(out.note, report.error.all())
    return Exit.FAILED if report.error else Exit.OK


def _show(out: Output, report: Shares) -> None:
    out.line((f"Queue {report.queue} of {report.cluster}", "bold"))
    headers = ("SHARE", "WEIGHT", "ENTITLED", "ENTITLED NOW", "CPUS", "USE")
    columns = 3 if report.cpus is None else len(headers)
    if report.shares:
        out.table(headers[:columns], (_row(row)[:columns] for row in report.shares))
    else:
        out.line("It lists no shares, so every name gets an equal part.")
    if report.default_share:
        out.line(f"Jobs that name no share are charged to {report.default_share}.")
    out.line()
    if not report.compute_reservation:
        out.line("Nothing is held back for shares that are not active.")
        return
    out.line(f"A reservation of {report.compute_reservation} holds back for other shares:")
    now = report.reserve_now
    reserves = [*report.reserves, *([now] if now and now not in report.reserves else [])]
    out.table(
        ("ACTIVE SHARES", "RESERVE", ""),
        ((str(r.active_shares), _percent(r.fraction), "now" if r == now else "") for r in reserves),
    )


def _row(row: ShareRow) -> tuple[str, ...]:
    cpus = "-" if row.cpus is None else f"{row.cpus:.10g}"
    entitled = _percent(row.entitlement), _percent(row.entitlement_now)
    return row.name, f"{row.weight:g}", *entitled, cpus, _percent(row.use)


def _percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{round(fraction * 100, 2):g}%"
