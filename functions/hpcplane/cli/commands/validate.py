"""`hpcplane validate`: every check that needs no stack."""

import json

from hpcplane.cli.arguments import Commands, add_files, suggest_converting
from hpcplane.cli.context import Context, Exit
from hpcplane.cli.views import show


def register(commands: Commands) -> None:
    add_files(
        commands.add("validate", validate, "check request files offline", "validate events/*.json")
    )


def validate(context: Context) -> Exit:
    from hpcplane.client.files import read_files

    out, found = context.out, read_files(*context.options.files)
    # Sorted, so that files that differ only in their order of keys print the same.
    requests = json.loads(json.dumps([one.as_sent() for one in found.requests], sort_keys=True))
    out.document({"valid": found.valid, "requests": requests, "errors": found.errors})
    if not found.valid:
        show.errors(out.note, found.errors)
        suggest_converting(out, found.errors)
        return Exit.INVALID
    for request in found.requests:
        out.line(("valid  ", "green"), f"{request.action} {request.cluster}")
    return Exit.OK
