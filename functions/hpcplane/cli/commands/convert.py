"""`hpcplane convert`: another tool's file as requests."""

from typing import TYPE_CHECKING

from hpcplane.cli.arguments import Commands, UsageError
from hpcplane.cli.context import Context, Exit
from hpcplane.cli.views.output import Output

if TYPE_CHECKING:
    from hpcplane.convert import Remark

# What needs doing comes last, where it stays on the screen.
_HEADINGS = {
    "dropped": ("Not carried over", "yellow"),
    "changed": ("Carried over with a difference", "yellow"),
    "secret": ("May be a secret", "red"),
    "invalid": ("To correct in the request", "red"),
    "fill_in": ("To fill in", "red"),
}


def register(commands: Commands) -> None:
    parser = commands.add(
        "convert",
        convert,
        "turn a ParallelCluster, Cluster Director or sbatch file into a request",
        "convert pcluster.yaml --new-network > cluster.yaml",
        "convert align.sbatch --cluster genomics > align.yaml",
    )
    parser.add_argument("file", metavar="FILE", help="the file to read; - is standard input")
    parser.add_argument("--cluster", metavar="NAME", help="the cluster's name in the request")
    network = parser.add_mutually_exclusive_group()
    network.add_argument(
        "--new-network",
        action="store_true",
        help="make a new network and storage, and use nothing that exists: for the sandbox",
    )
    network.add_argument("--vpc-id", metavar="ID", help="the VPC of a ParallelCluster's subnets")


def convert(context: Context) -> Exit:
    from hpcplane import convert as converters
    from hpcplane.client.files import content_of
    from hpcplane.convert.writing import as_yaml

    options, out = context.options, context.out
    try:
        content = content_of(options.file)
    except OSError as error:
        raise UsageError(f"{options.file} cannot be read: {error.strerror}.") from error
    result = converters.convert(
        content,
        "<stdin>" if options.file == "-" else options.file,
        cluster=options.cluster,
        new_network=options.new_network,
        vpc_id=options.vpc_id,
    )
    out.document({"requests": result.requests, "warnings": result.warnings})
    out.file(as_yaml(result.requests))
    if not out.as_json:
        _show(out, result.warnings)
    return Exit.INVALID if any(each.kind == "invalid" for each in result.warnings) else Exit.OK


def _show(out: Output, warnings: "list[Remark]") -> None:
    for kind, heading in _HEADINGS.items():
        found = [warning for warning in warnings if warning.kind == kind]
        if found:
            out.note()
            out.note(heading)
        by_message: dict[str, list[Remark]] = {}
        for warning in found:
            by_message.setdefault(warning.message, []).append(warning)
        for message, alike in by_message.items():
            out.note(f"  {message}")
            for warning in alike:
                line = f"line {warning.line}: " if warning.line else ""
                path = " -> ".join(filter(None, [warning.path, warning.target]))
                out.note((f"    {line}{path}", "dim"))
