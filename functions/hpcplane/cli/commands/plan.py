"""`hpcplane plan`: what requests would change."""

from hpcplane.cli.arguments import Commands, add_files
from hpcplane.cli.context import Context, Exit
from hpcplane.cli.views import show


def register(commands: Commands) -> None:
    parser = commands.add(
        "plan",
        plan,
        "show what requests would change, and change nothing",
        "plan cluster.yaml",
        "plan cluster.yaml --exit-code",
    )
    add_files(parser)
    parser.add_argument("--exit-code", action="store_true", help="exit 3 if there are changes")


def plan(context: Context) -> Exit:
    out, requests = context.out, context.requests()
    with out.busy("Planning..."):
        found = context.client().plan(*requests)
    out.document(found.model_dump(mode="json", exclude=None if found.errors else {"errors"}))
    if found.changes or not found.errors:
        show.changes(out, found.changes, found.footprints)
    show.warnings(out, found.warnings)
    if found.errors:
        out.note("This would be refused:")
        show.errors(out.note, [one for error in found.errors for one in error.all()], "  ")
        return Exit.FAILED
    return Exit.DIFFERENT if found.changes and context.options.exit_code else Exit.OK
