"""The rows for time and cost of a create. tests/performance/create.py measures them."""

from statistics import mean

from benchmarks.rows import Row
from tests.performance.create import CASES, MOST_RATIO, create

ORDER = 10
SEEDS = range(40)


def rows():
    creates = {case: [create(case, seed) for seed in SEEDS] for case in CASES}
    for case, runs in creates.items():
        ratios = [run.ratio for run in runs]
        yield Row(
            f"Create to READY: {case}",
            f"{mean(ratios):.3f} x (worst {max(ratios):.2f}, "
            f"{sum(ratio > MOST_RATIO for ratio in ratios)} of {len(runs)} over): "
            f"{mean(r.seconds for r in runs):.0f} s against {mean(r.limit for r in runs):.0f} s",
            f"mean at most {MOST_RATIO} x the limit",
            mean(ratios) <= MOST_RATIO,
        )
    for case, runs in creates.items():
        dearest = max((run.usage for run in runs), key=lambda usage: usage.cents)
        yield Row(
            f"Cost of a create, dearest seed: {case}",
            f"{dearest.cents:.2f} cents: {dearest.billed['transitions']} transitions "
            f"({dearest.share_of('transitions'):.0%} of it), {dearest.invocations.total()} "
            f"invocations, {dearest.table_reads.total()} table reads",
            "under 1 cent",
            dearest.cents < 1,
        )
