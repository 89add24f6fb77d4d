"""A job can arrive while a removal is throttled, so its jobs are counted again first."""

import pytest

from hpcplane.sandbox.cloud import throttling_error
from tests.providers.alibaba.ehpc import console as ehpc
from tests.providers.google import by_hand as google
from tests.support.plane import Plane

QUEUES = {"queues": {"a": {}, "b": {"min_nodes": 1}}}


def on_ehpc(plane):
    ehpc.Console(plane).run_job(plane.cluster("lab").outputs["queues"]["b"]["id"])
    plane.now -= 120  # The job has only just arrived.


def on_google(plane):
    google.run_jobs(plane, "b", 1)


@pytest.mark.parametrize(
    ("spec", "removal", "start_job"),
    [
        (ehpc.spec(**QUEUES), "DeleteNodes", on_ehpc),
        (google.PLACE | QUEUES, "UpdateCluster", on_google),
    ],
    ids=["ehpc", "google"],
)
def test_a_job_that_arrives_in_the_pause_keeps_its_nodes(spec, removal, start_job):
    plane, sent = Plane(), []
    plane.apply("lab", spec)
    plane.pass_time(900)

    def throttle_once(made, proceed):
        if made.operation == removal:
            sent.append(made)
            if len(sent) == 1:
                start_job(plane)
                raise throttling_error(made.service)
        return proceed()

    plane.interceptors.append(throttle_once)
    plane.succeed("remove_queue", "lab", name="b")
    assert len(sent) == 1
    assert plane.store.cluster("lab").draining
