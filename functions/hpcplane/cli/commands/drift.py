"""`hpcplane drift`: compare a cluster with the cloud now."""

from hpcplane.cli.arguments import Commands, add_cluster
from hpcplane.cli.context import Context, Exit
from hpcplane.cli.views import show, show_drift


def register(commands: Commands) -> None:
    parser = commands.add(
        "drift",
        drift,
        "compare a cluster with the cloud; exit 3 if they differ, 1 if it cannot tell",
        "drift genomics",
        "drift genomics --repair",
    )
    add_cluster(parser)
    parser.add_argument("--repair", action="store_true", help="fix it, then check again")


def drift(context: Context) -> Exit:
    out, name, repair = context.out, context.options.cluster, context.options.repair
    with context.following() as client:
        found = client.drift(name)
    if repair and found.status == "drifted":
        show_drift.drift(out, found)
        with context.following() as client:
            found = client.repair(name)
        out.line("After the repair:")
    out.document(found)
    show_drift.drift(out, found)
    if found.status == "drifted" and not repair:
        show.next_steps(out, {context.command(f"drift {name} --repair"): "put it back"})
    return {"in_sync": Exit.OK, "drifted": Exit.DIFFERENT}.get(found.status, Exit.FAILED)
