"""How the cloud calls of add_queue and of a drift check depend on the number of queues."""

from benchmarks import clusters
from benchmarks.metering import metered
from benchmarks.rows import Row

ORDER = 30
QUEUE = clusters.first_example()["queues"]["cpu"]


def add_queue(plane):
    with metered(plane) as usage:
        plane.succeed("add_queue", "demo", name="added", queue=QUEUE)
    return usage


def drift_check(plane):
    with metered(plane) as usage:
        assert plane.drift("demo").findings == []
    return usage


def rows():
    one, two, forty = (clusters.settled(clusters.first_example(count)) for count in (1, 2, 40))
    few, many = (drift_check(plane).cloud.total() for plane in (one, forty))
    before, after = (add_queue(plane).cloud.total() for plane in (two, forty))
    yield Row(
        "Cloud calls for `add_queue`, at 2 and 40 queues",
        f"{before} and {after}",
        "the same",
        before == after,
    )
    yield Row(
        "Cloud calls for a drift check on Batch, at 1 and 40 queues",
        f"{few} and {many}",
        "no more at 40",
        many <= few,
    )
    few, many = (drift_check(clusters.settled(clusters.on_slurm(n))).cloud.total() for n in (1, 9))
    yield Row(
        "The same on Slurm, at 1 and 9 queues", f"{few} and {many}: PCS has no batched describe"
    )
