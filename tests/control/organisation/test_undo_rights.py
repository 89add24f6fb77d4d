"""A sender may put back what an unfinished change took out, and nothing that was withdrawn."""

import pytest

from tests.control.organisation.office import ADMIN, PHYSICS, office, outcome, refused
from tests.control.scene import CPU, cancel, request, start_job
from tests.providers.alibaba.lingjun import by_hand as lingjun
from tests.providers.aws.brought.site import Site
from tests.providers.google import by_hand as google

ADMINISTRATORS = f"{ADMIN},tester"


def on_aws():
    site = Site("batch", ADMINISTRATORS=ADMINISTRATORS)
    return site.plane, site.spec(queues={"cpu": CPU, "given": CPU | {"image": site.image()}})


def on_lingjun():
    queues = {"cpu": {}, "given": lingjun.queue(1, node_unit={"size": 1})}
    components = [{"type": "ACKEdge", "node_units": [{"size": 2}]}]
    return office(ADMINISTRATORS=ADMINISTRATORS), lingjun.spec(queues, components=components)


def on_google():
    plane = office(ADMINISTRATORS=ADMINISTRATORS)
    google.make_reservation(plane)
    reserved = {"capacity": {"type": "reserved", "reservation": "block"}}
    return plane, google.PLACE | {"queues": {"cpu": {}, "given": reserved}}


def given(place):
    plane, spec = place()
    spec |= {"editors": ["AROAPHYSICS"]}
    plane.apply("lab", spec)
    plane.cloud.world.time_scale = 1
    return plane, request("apply_cluster", spec=spec)


@pytest.mark.parametrize("place", [on_aws, on_lingjun, on_google])
def test_a_queue_whose_removal_was_cancelled_can_be_put_back(place):
    plane, body = given(place)
    cancel(plane, "remove_queue", name="given", running_jobs="end")
    assert outcome(plane.submit(body, PHYSICS)) == "SUCCEEDED"


def test_a_cancelled_change_of_one_queue_brings_back_nothing_that_another_lost():
    plane, body = given(on_aws)
    cancel(plane, "update_queue", name="cpu", queue={"instance_types": ["m6i.large"]})
    plane.succeed("remove_queue", "lab", name="given")
    assert outcome(refused(plane, body)) == "NOT_ALLOWED"
    cancel(plane, "add_queue", name="given", queue=CPU)
    assert outcome(refused(plane, body)) == "NOT_ALLOWED"


def test_a_queue_that_was_removed_and_still_drains_is_withdrawn():
    plane, body = given(on_aws)
    start_job(plane, "lab_given")
    plane.succeed("remove_queue", "lab", name="given", running_jobs="drain")
    assert outcome(refused(plane, body)) == "NOT_ALLOWED"
    cancel(plane, "update_queue", name="cpu", queue={"instance_types": ["m6i.large"]})
    assert outcome(refused(plane, body)) == "NOT_ALLOWED"


def test_a_cancelled_repair_brings_back_no_image_that_still_drains():
    plane, body = given(on_aws)
    start_job(plane, "lab_given")
    without = body["spec"] | {"queues": {"cpu": CPU, "given": CPU}}
    plane.apply("lab", without, running_jobs="drain")
    cancel(plane, "repair_cluster")
    assert outcome(refused(plane, body | {"running_jobs": "drain"})) == "NOT_ALLOWED"


def test_a_login_image_whose_change_was_cancelled_can_be_put_back():
    site = Site("slurm", ADMINISTRATORS=ADMINISTRATORS)
    plane, body = given(lambda: (site.plane, site.spec(login={"image": site.image()})))
    cancel(plane, "apply_cluster", spec=body["spec"] | {"login": {}})
    assert outcome(plane.submit(body, PHYSICS)) == "SUCCEEDED"
