from collections import Counter

from tests.trust.machine import run


def test_any_mix_of_requests_and_faults_keeps_the_promises():
    tally = Counter()
    run(tally, seed_value=1, runs=6, steps=15)
    assert all(tally[what] for what in ("succeeded", "failed", "faults")), tally
