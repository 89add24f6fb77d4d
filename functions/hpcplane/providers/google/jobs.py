"""Jobs, as far as they show. The service tells nothing of them.

Slurm starts a dynamic node only for a job, and releases it soon after, so each node beyond the
static ones stands for one.
"""

from hpcplane.engine.kind import Owner
from hpcplane.providers.google import labels
from hpcplane.providers.google.cloud import COMPUTE, Google
from hpcplane.providers.google.layout import Layout, counts

_UP = ("PROVISIONING", "STAGING", "RUNNING", "REPAIRING")


def busy_nodes(google: Google, owner: Owner, layout: Layout, partition: str) -> int:
    selector = {labels.UID: owner.uid, labels.QUEUE: partition}
    nodes = google.listed(
        COMPUTE,
        google.path(f"zones/{layout.zone}/instances"),
        filter=" AND ".join(f'(labels.{key} = "{value}")' for key, value in selector.items()),
    )
    up = sum(node["status"] in _UP for node in nodes)
    return max(up - sum(counts(layout.node_sets(partition), "staticNodeCount")), 0)
