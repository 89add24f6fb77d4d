"""How the cloud calls of add_queue and of a drift check depend on the number of queues."""

from tests.performance import clusters
from tests.performance.metering import metered

QUEUE = clusters.first_example()["queues"]["cpu"]


def add_queue(plane):
    with metered(plane) as usage:
        plane.succeed("add_queue", "demo", name="added", queue=QUEUE)
    return usage


def drift_check(plane):
    with metered(plane) as usage:
        assert plane.drift("demo").findings == []
    return usage
