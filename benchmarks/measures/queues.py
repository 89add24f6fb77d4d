"""The rows for clusters with many queues. tests/performance/queues.py measures them."""

from benchmarks.rows import Row
from tests.performance import clusters
from tests.performance.queues import add_queue, drift_check

ORDER = 30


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
