"""`hpcplane export`: a cluster as the request that would make it."""

from hpcplane.cli.arguments import Commands, add_cluster
from hpcplane.cli.context import Context, Exit


def register(commands: Commands) -> None:
    summary = "print a request that keeps a cluster as it is"
    add_cluster(commands.add("export", export, summary, "export genomics > genomics.yaml"))


def export(context: Context) -> Exit:
    from hpcplane.convert.writing import as_yaml

    request = context.client().export(context.options.cluster)
    context.out.document(request)
    context.out.file(as_yaml([request]))
    return Exit.OK
