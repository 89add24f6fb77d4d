"""The order in which the state machines call the functions, as generators on simulated time.

Each yields the seconds to wait, or a list of generators to run side by side.
Each notes the states that it passes in `plane.states`, under their shipped names, and
tests/end_to_end/test_mirror.py holds that to the histories of the shipped machines.
"""

from hpcplane.control.drift.tasks import run_task
from hpcplane.control.jobs.tasks import run_job_task
from hpcplane.control.operations.begin import begin
from hpcplane.control.operations.finish import finish
from hpcplane.control.operations.steps import step

ATTEMPTS = 4


class Killed(BaseException):
    """The function's process dies here."""


class InjectedError(Exception):
    """A fault put in on purpose. Any other exception from a function fails the test."""


class TaskFailedError(Exception):
    pass


def task(plane, state, function, work, event):
    for attempt in range(ATTEMPTS):
        plane.states.append(state)
        try:
            return plane.invoke(function, work, event)
        except (Killed, InjectedError):
            yield 2 * 2**attempt
    raise TaskFailedError


def loop(plane, state, function, work, event):
    previous = {}
    try:
        while True:
            previous = yield from task(plane, state, function, work, {**event, "step": previous})
            plane.states.append(f"{state}Outcome")
            if previous["outcome"] != "wait":
                return {"step": previous}
            plane.states.append(f"{state}Wait")
            yield previous["wait_seconds"]
    except TaskFailedError:
        return {"step": {}, "crash": {"Error": "Lambda.Unknown"}}


def branch(plane, state, *arguments):
    result = yield from loop(plane, state, *arguments)
    plane.states.append(f"{state}Ended")
    return result


def done(*results):
    return all(result["step"].get("outcome") == "done" for result in results)


def _lane_operation(stages):
    def machine(plane, state):
        def stage(name, stage, run=loop, **more):
            return run(plane, name, "step", step, {"key": state["key"], "stage": stage, **more})

        results = [(yield from loop(plane, "Begin", "begin", begin, {"key": state["key"]}))]
        if done(*results):
            yield from stages(plane, stage, results)
        yield from task(plane, "Finish", "finish", finish, {**state, "results": results})
        plane.states.append("Recorded")

    return machine


@_lane_operation
def provision(plane, stage, results):
    plane.states.append("KeepGroups")
    results.append((yield from stage("CreateVpc", "network")))
    if done(*results):
        plane.states.append("Foundations")
        results += yield [
            stage("MountNas", "storage", branch),
            stage("CreateCluster", "cluster", branch),
            stage("CreateGateways", "gateways", branch),
        ]
        plane.states.append("FoundationsOutcome")
    if done(*results):
        plane.states.append("Queues")
        groups = results[0]["step"]["groups"]
        results += yield [stage("AddQueue", "queues", branch, group=n) for n in groups]
        results.append((yield from stage("Prune", "prune")))


@_lane_operation
def teardown(plane, stage, results):
    results.append((yield from stage("Dismantle", "prune")))


def drift(plane, state):
    plane.states.append("Scope")
    if state["task"] == "fleet":
        yield from _fleet(plane)
    else:
        yield from loop(plane, "CheckCluster", "drift", run_task, state)
    plane.states.append("Checked")


def _fleet(plane):
    plane.states.append("FirstPage")
    cursor = ""
    while True:
        listing = {"task": "list", "cursor": cursor}
        page = yield from task(plane, "ListFleet", "drift", run_task, listing)
        plane.states.append("Batches")
        batches = ({"task": "batch", "clusters": batch} for batch in page["batches"])
        yield [branch(plane, "CheckBatch", "drift", run_task, batch) for batch in batches]
        plane.states.append("MorePages")
        if not (cursor := page["cursor"]):
            return


def job(plane, state):
    yield from loop(plane, "TendJob", "job", run_job_task, state)
    plane.states.append("LeftToTheSweep")


MACHINES = {"provision": provision, "teardown": teardown, "drift": drift, "job": job}
