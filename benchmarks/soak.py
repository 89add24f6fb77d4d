"""Run the state machine of tests/trust/machine.py until it has sent many operations.

python benchmarks/soak.py --operations 10000
"""

import argparse
import logging
import sys
import time
from collections import Counter
from importlib import import_module
from itertools import count
from pathlib import Path

RUNS_PER_SEED = 8
STEPS_PER_RUN = 40


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--operations", type=int, default=10_000, metavar="N")
    parser.add_argument("--seed", type=int, default=1, help="the first of consecutive seeds")
    options = parser.parse_args()

    sys.path.insert(0, str(Path(__file__).parents[1]))
    import_module("tests.conftest")  # Dummy credentials, before any SDK is imported.
    machine = import_module("tests.trust.machine")
    logging.getLogger().addHandler(logging.NullHandler())

    tally: Counter[str] = Counter()
    for seed in count(options.seed):
        if tally["operations"] >= options.operations:
            break
        print(f"{tally['operations']:,} operations so far; seed {seed}", file=sys.stderr)
        machine.run(tally, seed_value=seed, runs=RUNS_PER_SEED, steps=STEPS_PER_RUN)
    operations = tally.pop("operations", 0)
    print(f"{operations:,} operations with no violation, in {time.process_time():.0f} CPU seconds")
    print(", ".join(f"{what}: {number:,}" for what, number in sorted(tally.items())))


if __name__ == "__main__":
    main()
