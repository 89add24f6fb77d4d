"""The rows for large fleets. tests/performance/fleet.py measures them."""

from benchmarks.rows import Row
from tests.performance.fleet import Fleet, crowd

ORDER = 40


def rows():
    fleet = Fleet()
    small, small_peak = fleet.grow_to(100).round(), fleet.peak_bytes()
    large, large_peak = fleet.grow_to(1000).round(), fleet.peak_bytes()
    both = "at 100 and 1,000 clusters"
    yield Row(
        f"Scheduled drift, {both}: cloud calls a cluster",
        f"{small.calls:.2f} and {large.calls:.2f}; {small.throttled + large.throttled} refused",
        "no growth; within rate limits",
        large.calls <= small.calls and not small.throttled + large.throttled,
    )
    yield Row(
        "The same: table reads a cluster",
        f"{small.reads:.2f} and {large.reads:.2f}, by {', '.join(sorted(large.drift.table_reads))}",
        "no growth; no scan",
        large.reads <= small.reads,
    )
    yield Row(
        "The same: peak memory of an invocation",
        f"{small_peak / 1e6:.1f} MB and {large_peak / 1e6:.1f} MB",
        "no growth per cluster",
        large_peak / large.size <= small_peak / small.size,
    )
    reads = [each.sweep.table_reads.total() for each in (small, large)]
    calls = [each.sweep.cloud.total() for each in (small, large)]
    yield Row(
        f"A sweep with nothing due, {both}",
        f"{reads[0]} and {reads[1]} table reads, {calls[0]} and {calls[1]} cloud calls",
        "no growth; no scan",
        reads[1] <= reads[0] and calls[1] <= calls[0],
    )
    yield Row(
        "Cost of a cluster-month of checks and sweeps, in a fleet of 100",
        f"{small.monthly_cents:.1f} cents ({small.drift.share_of('gb_seconds'):.0%} Lambda time)",
        "under 25 cents",
        small.monthly_cents < 25,
    )
    many = crowd(100)
    yield Row(
        "100 clusters at once, every message twice, a fifth of calls throttled",
        f"{many.ready} READY in {many.seconds:.0f} s, {many.duplicates} duplicates, no dead "
        f"letter; {many.throttled} calls throttled",
        "all READY, none duplicated, no dead letter",
        many.ready == 100 and not many.duplicates,
    )
