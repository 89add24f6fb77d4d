"""`hpcplane connect`: how to get into a cluster, or point a workflow tool at it."""

from hpcplane.cli.arguments import Commands, add_cluster
from hpcplane.cli.context import Context, Exit


def register(commands: Commands) -> None:
    parser = commands.add(
        "connect",
        connect,
        "show how to log in, or print settings for Nextflow or Snakemake",
        "connect genomics",
        "connect genomics --format nextflow --share biology > nextflow.config",
    )
    add_cluster(parser)
    parser.add_argument("--format", choices=("nextflow", "snakemake"), help="that tool's settings")
    parser.add_argument("--queue", metavar="NAME", help="default: the first that suits the tool")
    parser.add_argument("--share", metavar="NAME", help="the fair-share name to charge")


def connect(context: Context) -> Exit:
    out, options = context.out, context.options
    connection = context.client().connect(
        options.cluster, options.format, queue=options.queue, share=options.share
    )
    out.document(connection)
    out.file(connection.text or "")
    for purpose, command in connection.commands.items():
        out.line((f"# {purpose}", "dim"))
        out.line(_aimed(context, command))
    for note in connection.notes:
        out.note(note)
    return Exit.OK if connection.text or connection.commands else Exit.FAILED


def _aimed(context: Context, command: str) -> str:
    """Our own commands go to the same stack as this one."""
    if not command.startswith("hpcplane "):
        return command
    own, dashes, program = command.removeprefix("hpcplane ").partition(" -- ")
    return context.command(own) + dashes + program
