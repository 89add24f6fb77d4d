"""`hpcplane get`, `list` and `retained`: what is stored, with no call to the cloud."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hpcplane.cli.arguments import Commands, add_cluster
from hpcplane.cli.context import Context, Exit
from hpcplane.cli.views import output, show, show_drift
from hpcplane.cli.views.output import Part, state

if TYPE_CHECKING:
    from hpcplane.model.status import Cluster


def register(commands: Commands) -> None:
    add_cluster(commands.add("get", get, "show a cluster and its resources", "get genomics"))
    commands.add("list", list_clusters, "list the clusters", "list --json")
    commands.add("retained", retained, "list storage that outlived its cluster", "retained")


def get(context: Context) -> Exit:
    cluster = context.client().get(context.options.cluster)
    context.out.document(cluster)
    show.cluster(context.out, cluster)
    return Exit.OK


def list_clusters(context: Context) -> Exit:
    out, clusters = context.out, context.client().list()
    out.document(clusters)
    if clusters:
        out.table(("NAME", "STATE", "WHERE", "QUEUES", "OUTDATED", "DRIFT"), map(_row, clusters))
    else:
        out.line(f"No clusters. Make one with `{context.command('submit FILE')}`.")
    return Exit.OK


def retained(context: Context) -> Exit:
    out, kept = context.out, context.client().retained()
    out.document(kept)
    if not kept:
        out.line("No storage is retained.")
        return Exit.OK
    out.table(
        ("ID", "CLUSTER", "REGION", "ACCOUNT", "SINCE (UTC)"),
        ((s.id, s.cluster, s.region, s.account, output.moment(s.retain_time)) for s in kept),
    )
    for storage in kept:
        facts = {
            "Left because": storage.reason,
            "Mounted by": ", ".join(storage.mounted_by),
            "To mount": storage.to_mount,
            "To delete": storage.to_delete,
            "To delete after it": ", ".join(storage.left_with),
        }
        out.line()
        out.line((storage.id, "bold"))
        for title, fact in facts.items():
            if fact:
                out.line(f"  {title}: {fact}")
    return Exit.OK


def _row(cluster: Cluster) -> tuple[Part, ...]:
    spec = cluster.spec
    drift = show_drift.brief(cluster.drift) if cluster.drift else "not checked"
    where = f"{spec.get('provider')} {spec.get('region')}"
    queues, outdated = str(len(spec.get("queues", {}))), "yes" if cluster.outdated else "no"
    return cluster.name, state(cluster.state), where, queues, outdated, drift
