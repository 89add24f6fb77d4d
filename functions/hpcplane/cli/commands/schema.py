"""`hpcplane schema`: JSON Schemas, for editors and for consumers of events."""

from hpcplane.cli.arguments import Commands
from hpcplane.cli.context import Context, Exit


def register(commands: Commands) -> None:
    parser = commands.add(
        "schema",
        schema,
        "print the JSON Schema of requests or of an event",
        "schema > request.schema.json",
        "schema operation-state-change",
    )
    parser.add_argument(
        "subject",
        metavar="SUBJECT",
        nargs="?",
        default="request",
        help="request (default), or an event's detail-type",
    )


def schema(context: Context) -> Exit:
    from hpcplane.model.schema import json_schema

    context.out.document(json_schema(context.options.subject), always=True)
    return Exit.OK
