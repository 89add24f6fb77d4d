"""The limits on one owner's clusters and nodes.

Usage is recorded even when no limit is set, so that a later limit counts existing clusters.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from hpcplane.control.clusters import machine_groups_of
from hpcplane.control.services import Services, limit
from hpcplane.model.errors import Error, Reason
from hpcplane.model.headroom import Headroom
from hpcplane.store.items import ClusterItem, OwnedCluster, OwnerFence, owner_partition
from hpcplane.store.store import Transaction


@dataclass(frozen=True)
class OwnerLimits:
    """How much of its owner's limits a change uses."""

    # None if the cluster's usage does not change.
    share: OwnedCluster | None = None
    # Read before the owner's other clusters were counted. None if they were not counted.
    fence: OwnerFence | None = None
    errors: list[Error] = field(default_factory=list)
    headroom: list[Headroom] = field(default_factory=list)

    def take(self, transaction: Transaction) -> None:
        if self.share:
            transaction.put(self.share, overwrite=True)
        if self.fence:
            transaction.put(self.fence)


def owner_limits_for(
    services: Services, cluster: ClusterItem, before: ClusterItem | None
) -> OwnerLimits:
    if cluster.deleting or (before and before.generation == cluster.generation):
        return OwnerLimits()
    parts = {
        group.path: group.most_nodes for group in machine_groups_of(services.deployment, cluster)
    }
    share = OwnedCluster(owner=cluster.owner, cluster=cluster.cluster, nodes=sum(parts.values()))
    had = sum(group.most_nodes for group in machine_groups_of(services.deployment, before))
    most_clusters = 0 if before else limit(services.deployment, "MAX_CLUSTERS_PER_OWNER")
    most_nodes = limit(services.deployment, "MAX_NODES_PER_OWNER") if share.nodes > had else 0
    if not (most_clusters or most_nodes):
        return OwnerLimits(None if before and share.nodes == had else share)
    fence = services.store.get_or(OwnerFence(owner=cluster.owner))
    owned = services.store.query(OwnedCluster, owner_partition(cluster.owner))
    others = [each for each in owned if each.cluster != cluster.cluster]
    errors = list(_excesses(share, parts, others, most_clusters, most_nodes))
    nodes = sum(each.nodes for each in others) + had
    counts = (
        ("MaxClustersPerOwner", most_clusters, len(others), 1, "cluster"),
        ("MaxNodesPerOwner", most_nodes, nodes, share.nodes - had, "spec.queues"),
    )
    headroom = [
        Headroom(
            title=f"The deployment's {name} for {cluster.owner or 'this sender'}",
            most=most,
            used=used,
            needed=needed,
            reason=Reason.LIMIT_EXCEEDED,
            path=path,
            remedy="Ask for less, or give something up first.",
        )
        for name, most, used, needed, path in counts
        if most
    ]
    return OwnerLimits(share, fence, errors, headroom)


def _excesses(
    share: OwnedCluster,
    parts: dict[str, int],
    others: list[OwnedCluster],
    most_clusters: float,
    most_nodes: float,
) -> Iterator[Error]:
    who = share.owner or "This sender"
    if most_clusters and len(others) >= most_clusters:
        names = ", ".join(each.cluster for each in others[:10])
        if len(others) > 10:
            names += ", ..."
        yield Error(
            reason=Reason.LIMIT_EXCEEDED,
            path="cluster",
            message=f"The deployment's MaxClustersPerOwner is {most_clusters:g}, and {who} has "
            f"{len(others)} ({names}). Delete one first.",
        )
    elsewhere = sum(each.nodes for each in others)
    if most_nodes and elsewhere + share.nodes > most_nodes:
        counts = ", ".join(f"{path.removeprefix('spec.')} {n}" for path, n in parts.items())
        yield Error(
            reason=Reason.LIMIT_EXCEEDED,
            path="spec.queues",
            message=f"The deployment's MaxNodesPerOwner is {most_nodes:g}. This cluster could "
            f"grow to {share.nodes} nodes ({counts}), and the others of {who} to {elsewhere}. "
            "Lower max_nodes, here or there. A queue sized in vCPUs counts in its smallest type.",
        )
