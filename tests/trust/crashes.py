"""The crash matrix: every write that a phase was seen to make, times every fault.

`together` interrupts many writes in each run, until each has had its turn: quick enough for CI.
`one_by_one` gives each write and fault a run of its own, and allows no help from the user.
"""

import json
import random
from collections import Counter, defaultdict
from contextlib import suppress

from hpcplane.sandbox.cloud import ApiError, throttling_error
from tests.support.plane import FUNCTION_TIMEOUT
from tests.support.workflows import InjectedError, Killed
from tests.trust.forking import collect, fork, in_child, report

CONTROL_PLANE = ("dynamodb", "states", "events")
# Fewer than a task's attempts.
MOST_FAULTS_PER_TASK = 2
# Many faults in one operation may use up its time. A new key resumes it.
MOST_KEYS = 10
LATE_SECONDS = 20


def dies_before(plane, made, proceed):
    raise Killed


def dies_after(plane, made, proceed):
    with suppress(Exception):
        proceed()
    raise Killed


def lands_late(plane, made, proceed):
    """The process dies with its call on the way."""

    def land():
        with suppress(Exception):
            proceed()

    plane._later(LATE_SECONDS, land)
    raise Killed


def response_lost(plane, made, proceed):
    with suppress(Exception):
        proceed()
    raise InjectedError if made.service in CONTROL_PLANE else ApiError("InternalError", "Lost", 500)


def throttled(plane, made, proceed):
    if made.service in CONTROL_PLANE:
        raise InjectedError
    plane.now += FUNCTION_TIMEOUT / 3  # Too late for a repeat, so the engine gets the error.
    raise throttling_error(made.service)


def runs_twice(plane, made, proceed):
    """A duplicate of the invocation runs from start to end at this point."""
    plane.invoke(*plane.invocation)
    return proceed()


FAULTS = (dies_before, dies_after, lands_late, response_lost, throttled, runs_twice)


def applies(fault, point):
    return fault is not lands_late or point[1] not in CONTROL_PLANE


class Points:
    """Names each write by what it does, so that it keeps its name when a fault shifts it."""

    def __init__(self):
        self._seen = Counter()
        self._address = ""

    def name(self, made):
        if made.service == "dynamodb":
            what = tuple(
                self._describe(write) for write in made.params if write.row or write.delete
            )
            what = tuple(dict.fromkeys(what))
        else:
            what = (made.operation, self._address if made.service not in CONTROL_PLANE else "")
        point = (made.function, made.service, what)
        self._seen[point] += 1
        return (*point, self._seen[point])

    def _describe(self, write):
        sort = write.key[1].partition("#")[0]
        if sort != "RESOURCE" or not write.row:
            return sort
        record = json.loads(write.row.body)["record"]
        self._address = record["address"]
        state = record["current"] and (record["current"]["state"], bool(record["current"]["id"]))
        return self._address, state, bool(record["claim"]), len(record["retiring"])


def every_case(points):
    return [(point, fault) for point in points for fault in FAULTS if applies(fault, point)]


def sample_of_cases(points):
    """Every write with one fault picked by a seed, and each cloud write's answer lost as well."""
    pick = random.Random(0).choice
    picked = [(point, pick([f for f in FAULTS if applies(f, point)])) for point in points]
    return list(dict.fromkeys(picked + lost_answers(points)))


def lost_answers(points):
    """The fault that tests a kind hardest: its write took effect, and nobody knows."""
    return [(point, response_lost) for point in points if point[1] not in CONTROL_PLANE]


def _submit(life, phase, at_write, keys=1):
    """Send the phase's request, with `at_write(point, made, proceed)` around each write."""
    points, inside = Points(), []

    def intercept(made, proceed):
        if not made.writes or inside:
            return proceed()
        inside.append(made)
        try:
            return at_write(points.name(made), made, proceed)
        finally:
            inside.pop()

    life.plane.interceptors.append(intercept)
    try:
        operation = life.plane.submit(life.request(phase))
        for number in range(1, keys):
            if operation.error and operation.error.reason == "TIMED_OUT":
                again = {"idempotency_key": f"{phase}-{number}"}
                operation = life.plane.submit(life.request(phase) | again)
        return operation
    finally:
        life.plane.interceptors.remove(intercept)


def undisturbed(life, phase):
    """The writes that the phase makes, and the census that it leaves."""

    def run():
        points = []
        operation = _submit(
            life, phase, lambda point, _, proceed: points.append(point) or proceed()
        )
        assert operation.state == "SUCCEEDED", operation.error
        life.settle()
        life.check_undisturbed(phase)
        return points, life.census()

    return in_child(run)


def _judge(life, phase, operation, census):
    life.settle()
    if phase == "job" and operation.error and operation.error.reason == "OUTCOME_UNKNOWN":
        assert life.jobs() == [], "a job that exists was not found"
    else:
        assert operation.state == "SUCCEEDED", operation.error
        assert phase != "job" or len(life.jobs()) == 1
    found = life.census()
    assert found == census, f"the census has {found - census} over and {census - found} short"
    life.check(phase)
    assert not any(row.key[1].startswith("OUTBOX#") for row in life.plane.table.rows())
    told = [event["detail"] for event in life.plane.events]
    key, state = operation.idempotency_key, operation.state
    assert any((d.get("idempotency_key"), d.get("state")) == (key, state) for d in told)


def together(life, phase, cases, census):
    pending = list(cases)
    while pending:
        struck = in_child(lambda pending=pending: _strike_many(life, phase, pending, census))
        assert struck, f"these writes were not made again: {pending}"
        pending = [case for case in pending if case not in struck]


def _strike_many(life, phase, cases, census):
    faults, struck, by_task = defaultdict(list), [], Counter()
    for point, fault in cases:
        faults[point].append(fault)

    def at_write(point, made, proceed):
        task = repr(life.plane.invocation[::2])
        if not faults[point] or by_task[task] == MOST_FAULTS_PER_TASK:
            return proceed()
        by_task[task] += 1
        struck.append((point, faults[point][0]))
        return faults[point][0](life.plane, made, proceed)

    try:
        _judge(life, phase, _submit(life, phase, at_write, MOST_KEYS), census)
    except Exception as failure:
        shown = [(fault.__name__, *point) for point, fault in struck if point[1] != "dynamodb"]
        failure.add_note(f"After {len(struck)} faults in {phase}, among them {shown}"[:3000])
        failure.add_note("`python -m benchmarks.crashes SCENARIO` tries each on its own.")
        raise
    return set(struck)


def one_by_one(life, phase, cases, census):
    """An account of each case that failed."""
    return in_child(lambda: _fork_at_each_write(life, phase, set(cases), census))


def _fork_at_each_write(life, phase, cases, census):
    failures, to_parent = [], []

    def at_write(point, made, proceed):
        for fault in FAULTS:
            if to_parent or (point, fault) not in cases:
                continue
            cases.remove((point, fault))
            child, pipe = fork()
            if child == 0:
                to_parent.append(pipe)
                return fault(life.plane, made, proceed)
            try:
                collect(child, pipe)
            except AssertionError as failure:
                failures.append(f"{fault.__name__} at {point}: {failure}")
        return proceed()

    try:
        outcome = _submit(life, phase, at_write)
    except Exception as error:
        outcome = error

    def judge():
        if isinstance(outcome, Exception):
            raise outcome
        _judge(life, phase, outcome, census)

    if to_parent:
        report(to_parent[0], judge)
    judge()
    assert not cases, f"these writes were not made again: {cases}"
    return failures
