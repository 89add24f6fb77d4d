"""`hpcplane validate`: every check that needs no stack."""

from hpcplane.cli import show
from hpcplane.cli.arguments import Commands, add_files
from hpcplane.cli.context import Context, Exit


def register(commands: Commands) -> None:
    add_files(
        commands.add("validate", validate, "check request files offline", "validate events/*.json")
    )


def validate(context: Context) -> Exit:
    from hpcplane.client import read_files

    out, found = context.out, read_files(*context.options.files)
    requests = [request.as_sent() for request in found.requests]
    out.document({"valid": found.valid, "requests": requests, "errors": found.errors})
    if not found.valid:
        show.errors(out.note, found.errors)
        return Exit.INVALID
    for request in found.requests:
        out.line(("valid  ", "green"), f"{request.action} {request.cluster}")
    return Exit.OK
