"""Changing a cluster in the sandbox's cloud with the plain SDK, as a person at a console might."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hpcplane.cli.arguments import UsageError
from hpcplane.client.errors import not_found
from hpcplane.client.stack import Stack
from hpcplane.model.status import Cluster
from hpcplane.sandbox.local import ACCOUNT, Sandbox


def cloud_clients(sandbox: Sandbox, region: str) -> Callable[[str], Any]:
    cloud = replace(sandbox, control_endpoint=sandbox.cloud_endpoint, region=region)
    return Stack.in_sandbox(cloud).aws


def break_queue(sandbox: Sandbox, cluster: Cluster, name: str | None) -> dict[str, str]:
    """Stops a queue from taking jobs. Says which, and how."""
    if cluster.spec["provider"] != "aws" or cluster.spec.get("account") not in (None, ACCOUNT):
        raise UsageError("`local meddle` takes only clusters in the sandbox's own AWS account.")
    queues = cluster.outputs.get("queues") or {}
    name = min(queues, default=None) if name is None else name
    if name is None:
        raise not_found(f"Cluster {cluster.name} has no queue that is ready. Add one, or wait.")
    if name not in queues:
        raise not_found(
            f"Cluster {cluster.name} has no queue {name}. It has: {', '.join(queues) or 'none'}."
        )

    aws, queue = cloud_clients(sandbox, cluster.spec["region"]), queues[name]
    if cluster.spec["scheduler"]["type"] == "batch":
        aws("batch").update_job_queue(jobQueue=queue["arn"], state="DISABLED")
        change = "disabled"
    else:
        # PCS cannot close a queue. The ARN ends in cluster/ID/queue/ID.
        _, cluster_id, _, queue_id = queue["arn"].split("/")
        pcs = aws("pcs")
        try:
            pcs.delete_queue(clusterIdentifier=cluster_id, queueIdentifier=queue_id)
        except pcs.exceptions.ResourceNotFoundException:
            raise not_found(f"Queue {name} is gone already. Repair the cluster first.") from None
        change = "deleted"
    return {"cluster": cluster.name, "queue": name, "change": change}
