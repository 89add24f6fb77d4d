"""The whole crash matrix. Run: python -m benchmarks.crashes [SCENARIO ...]"""

import argparse
import logging

import tests.conftest  # noqa: F401 - sets dummy credentials
from tests.backends import scenarios
from tests.trust import crashes
from tests.trust.life import Life


def run(scenario, options):
    life, failed = Life.rehearsed(scenario), 0
    for phase in life.phases:
        points, census = crashes.undisturbed(life, phase)
        cases = crashes.every_case(points)
        # A job gives up after several interruptions in a row, and is never sent again.
        all_alone = options.all_alone or phase == "job"
        alone = [case for case in cases if all_alone or case[0][1] not in crashes.CONTROL_PLANE]
        failures = crashes.one_by_one(life, phase, alone, census)
        try:
            crashes.together(life, phase, [case for case in cases if case not in alone], census)
        except AssertionError as failure:
            failures.append(str(failure))
        counts = f"{len(points)} writes, {len(cases)} cases, {len(alone)} alone"
        print(*failures[:5], f"{scenario.name} {phase}: {counts}, {len(failures)} failed", sep="\n")
        failed += len(failures)
        life.live_through(phase)
    return failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help="default: all")
    parser.add_argument(
        "--all-alone",
        action="store_true",
        help="give each table write's faults a run of their own too, as cloud writes' have",
    )
    options = parser.parse_args()
    known = {scenario.name: scenario for scenario in scenarios()}
    if unknown := set(options.names) - known.keys():
        parser.error(f"there is no scenario {min(unknown)}; use {', '.join(known)}")
    logging.disable()
    return min(1, sum(run(known[name], options) for name in options.names or known))


if __name__ == "__main__":
    raise SystemExit(main())
