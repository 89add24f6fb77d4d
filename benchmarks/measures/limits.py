"""The rows for requests at the limits. tests/performance/limits.py measures them."""

from benchmarks.rows import Row
from tests.performance import clusters
from tests.performance.at_limits import watching_sizes
from tests.performance.limits import largest_plan, longest_pipeline, refusals, widest_life

ORDER = 80


def rows():
    for title, life in (
        ("Every count at its limit in 256 KiB: plan, create, check, run, delete", widest_life),
        ("A pipeline of 20 of the largest jobs", longest_pipeline),
        ("A plan that replaces 256 KiB of shares", largest_plan),
    ):
        plane = clusters.new_plane()
        with watching_sizes(plane) as largest:
            life(plane)
        yield Row(
            title,
            f"item {largest.item / 1024:.0f} KB ({largest.what}), "
            f"payload {largest.payload / 1024:.0f} KiB",
            "400 KB; 256 KiB",
            largest.fits,
        )
    named, usage = refusals()
    refused = sum(path in paths for path, paths in named.items())
    yield Row(
        "One past each limit",
        f"{refused} of {len(named)} rejected by intake, with {usage.cloud.total()} cloud calls "
        f"and {usage.billed['transitions']} transitions",
        "refused quickly",
        refused == len(named) and not usage.cloud,
    )
