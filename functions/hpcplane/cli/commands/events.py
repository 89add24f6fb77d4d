"""`hpcplane events`: what the stack has published."""

from typing import Any

from hpcplane.cli.arguments import Commands, seconds
from hpcplane.cli.context import Context, Exit
from hpcplane.cli.views import output, show_drift
from hpcplane.cli.views.output import Part, state


def register(commands: Commands) -> None:
    parser = commands.add(
        "events", events, "show published events", "events --follow", "events genomics --since 2d"
    )
    parser.add_argument("cluster", metavar="CLUSTER", nargs="?", help="only this cluster's")
    parser.add_argument(
        "--since", metavar="TIME", type=seconds, default=3600, help="how far back (default: 1h)"
    )
    parser.add_argument("--follow", action="store_true", help="go on until Ctrl-C")


def events(context: Context) -> Exit:
    out, options, client = context.out, context.options, context.client()
    # One JSON document can be printed only at the end, so meanwhile the events are notes.
    write = out.note if out.as_json and options.follow else out.line
    seen = []
    try:
        for event in client.events(
            options.cluster, since_seconds=options.since, follow=options.follow
        ):
            seen.append(event)
            cluster = event["detail"]["cluster"] or "-"
            write((output.moment(event["time"]), "dim"), f" {cluster} ", *_summary(event))
    except KeyboardInterrupt:
        if not options.follow:
            raise
    out.document(seen)
    if not seen:
        out.line("No events in that time. Look further back with --since.")
    return Exit.OK


def _summary(event: dict[str, Any]) -> list[Part]:
    detail = event["detail"]
    if "request_hash" in detail:
        action, key = detail["action"] or "request", detail["idempotency_key"] or ""
        if detail["dry_run"]:
            action += " (dry run)"
        return [f"{action} ", state(detail["state"]), f" {key}"]
    if "findings" in detail:
        from hpcplane.model.status import Drift

        drift = Drift.model_validate(detail)
        found, colour = show_drift.brief(drift)
        return [(f"drift: {found}" if drift.drifted else "drift cleared", colour)]
    return [event["detail-type"]]
