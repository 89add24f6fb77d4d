"""The order in which the state machines call the functions, as generators on simulated time.

Each yields the seconds to wait, or a list of generators to run side by side.
The shipped machines themselves run in tests/end_to_end.
"""

from hpcplane.control.begin import begin
from hpcplane.control.finish import finish
from hpcplane.control.inspections import run_task
from hpcplane.control.jobs.tasks import run_job_task
from hpcplane.control.steps import step

ATTEMPTS = 4


class Killed(BaseException):
    """The function's process dies here."""


class InjectedError(Exception):
    """A fault put in on purpose. Any other exception from a function fails the test."""


class TaskFailedError(Exception):
    pass


def task(plane, function, work, event):
    for attempt in range(ATTEMPTS):
        try:
            return plane.invoke(function, work, event)
        except (Killed, InjectedError):
            yield 2 * 2**attempt
    raise TaskFailedError


def loop(plane, function, work, event):
    previous = {}
    try:
        while True:
            previous = yield from task(plane, function, work, {**event, "step": previous})
            if previous["outcome"] != "wait":
                return {"step": previous}
            yield previous["wait_seconds"]
    except TaskFailedError:
        return {"step": {}, "crash": {"Error": "Lambda.Unknown"}}


def done(*results):
    return all(result["step"].get("outcome") == "done" for result in results)


def _lane_operation(stages):
    def machine(plane, state):
        def stage(name, **more):
            return loop(plane, "step", step, {"key": state["key"], "stage": name, **more})

        results = [(yield from loop(plane, "begin", begin, {"key": state["key"]}))]
        if done(*results):
            yield from stages(stage, results)
        yield from task(plane, "finish", finish, {**state, "results": results})

    return machine


@_lane_operation
def provision(stage, results):
    results.append((yield from stage("network")))
    if done(*results):
        results += yield [stage("storage"), stage("cluster"), stage("gateways")]
    if done(*results):
        results += yield [stage("queues", group=n) for n in results[0]["step"]["groups"]]
        results.append((yield from stage("prune")))


@_lane_operation
def teardown(stage, results):
    results.append((yield from stage("prune")))


def drift(plane, state):
    if state["task"] != "fleet":
        yield from loop(plane, "drift", run_task, state)
        return
    cursor = ""
    while True:
        page = yield from task(plane, "drift", run_task, {"task": "list", "cursor": cursor})
        batches = ({"task": "batch", "clusters": batch} for batch in page["batches"])
        yield [loop(plane, "drift", run_task, batch) for batch in batches]
        if not (cursor := page["cursor"]):
            return


def job(plane, state):
    yield from loop(plane, "job", run_job_task, state)


MACHINES = {"provision": provision, "teardown": teardown, "drift": drift, "job": job}
