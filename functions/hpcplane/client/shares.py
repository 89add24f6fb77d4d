"""A queue's shares, from a living cluster or from requests alone."""

from collections.abc import Iterable

from hpcplane.client.errors import StackError, not_found
from hpcplane.client.finding import Query
from hpcplane.model import requests
from hpcplane.model.errors import Reason, RefusedError, invalid
from hpcplane.model.explain import printable
from hpcplane.model.later_fields import read_known
from hpcplane.model.shares import Shares, fair_queue, shares_of
from hpcplane.model.spec import Queue, Spec
from hpcplane.model.status import Cluster


def live_shares(query: Query, cluster: Cluster, queue: str | None) -> Shares:
    queue, policy = fair_queue(read_known(Spec, cluster.spec)[0].queues, queue)
    try:
        held = query("share_use", cluster=cluster.name, queue=queue)["cpus"]
    except (RefusedError, StackError) as failure:
        return shares_of(cluster.name, queue, policy).model_copy(update={"error": failure.error})
    return shares_of(cluster.name, queue, policy, held)


def shares_in(
    given: Iterable[requests.Request], queue: str | None = None, *, cluster: str | None = None
) -> Shares:
    """Offline: the shares of a queue as these requests last describe it."""
    clusters = _queues_by_cluster(given)
    if cluster is None and len(clusters) > 1:
        message = f"The requests are for several clusters. Name one: {', '.join(clusters)}."
        raise RefusedError(invalid("cluster", message))
    name = next(iter(clusters), "") if cluster is None else cluster
    if name not in clusters:
        of = "" if cluster is None else f" of {printable(cluster)}"
        raise not_found(f"No request describes a queue{of}. Give one with a spec, or add_queue.")
    return shares_of(name, *fair_queue(clusters[name], queue))


def _queues_by_cluster(given: Iterable[requests.Request]) -> dict[str, dict[str, Queue]]:
    specs: dict[str, Spec] = {}
    for request in given:
        spec = specs.get(request.cluster) or Spec()
        try:
            specs[request.cluster] = request.edit(spec, resuming=True) or spec
        except RefusedError as refusal:
            if refusal.error.reason != Reason.NOT_FOUND:  # A patch alone does not tell the shares.
                raise
    return {name: spec.queues for name, spec in specs.items() if spec.queues}
