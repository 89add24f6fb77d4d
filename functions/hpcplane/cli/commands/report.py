"""`hpcplane report`: the fleet as one HTML page."""

from pathlib import Path

from hpcplane.cli.arguments import Commands, UsageError, positive
from hpcplane.cli.context import Context, Exit
from hpcplane.cli.views import show


def register(commands: Commands) -> None:
    parser = commands.add(
        "report",
        report,
        "write the fleet as one HTML page",
        "report",
        "report genomics --operations 50 --output genomics.html",
    )
    parser.add_argument("clusters", metavar="CLUSTER", nargs="*", help="default: every cluster")
    parser.add_argument(
        "--output", metavar="FILE", default="hpcplane-report.html", help="default: %(default)s"
    )
    parser.add_argument(
        "--operations",
        metavar="N",
        type=positive,
        default=10,
        help="how many of each cluster's newest to show (default: %(default)s)",
    )


def report(context: Context) -> Exit:
    from hpcplane.cli.report.page import render

    out, options = context.out, context.options
    file = Path(options.output)
    # The file is replaced without asking, so a slip must not hit a request.
    if file.suffix.lower() not in (".html", ".htm"):
        raise UsageError("A report is HTML. Give --output a name that ends in .html.")
    client = context.client()
    with out.busy("Reading the fleet..."):
        fleet = client.fleet(*options.clusters, operations=options.operations)
    try:
        file.write_bytes(render(fleet).encode())
    except OSError as error:
        raise UsageError(f"{file} cannot be written: {error.strerror}.") from error
    out.document({"file": str(file), "clusters": [each.cluster.name for each in fleet.clusters]})
    out.line(("wrote  ", "green"), f"{file}, with {show.count(len(fleet.clusters), 'cluster')}")
    return Exit.OK
