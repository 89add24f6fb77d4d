import pytest

from hpcplane.engine.blueprint import Ref
from hpcplane.engine.faults import DeniedError, InDoubtError
from hpcplane.engine.kind import Ownership
from tests.engine.fakes import resource

NET, QUEUE = resource("net"), resource("queues.cpu.queue", "queue", net=Ref("net"), zone="a")


def live(engine):
    return {each.id: each.state for _, each in engine.inventory().live()}


def left_behind(engine):
    return {each.id for _, each in engine.inventory().left_behind()}


def test_removing_what_is_already_gone_succeeds(engine, cloud):
    engine.given(NET)
    cloud.objects.clear()
    engine.apply()
    assert (cloud.writes, live(engine)) == ([], {})


def test_a_delete_whose_answer_was_lost_still_finishes(engine, cloud):
    engine.given(NET)
    cloud.lost_answers["delete"].append(InDoubtError("Timed out."))
    engine.apply()
    assert (cloud.objects, live(engine)) == ({}, {})


def test_delete_keeps_retained_storage_and_what_it_needs(engine, cloud):
    home = resource("home", "disk", retain=True, net=Ref("net"))
    net, disk, _ = engine.given(NET, home, resource("web", net=Ref("net")))
    engine.apply(delete_data=True)
    assert cloud.objects.keys() == left_behind(engine) == {net, disk}


def test_delete_keeps_a_retained_object_that_pins_nothing(engine, cloud):
    (web,) = engine.given(resource("web", retain=True))
    engine.apply()
    assert cloud.objects.keys() == left_behind(engine) == {web}


def test_an_object_that_the_user_supplied_is_never_written(engine, cloud):
    theirs = cloud.add("server", {"size": 1})
    engine.apply(resource("net", existing_id=theirs))
    assert engine.attempt(resource("net", existing_id=theirs, size=2)).error.reason == (
        "RESOURCE_FAILED"
    )
    engine.apply()
    assert (cloud.writes, live(engine)) == ([], {})


@pytest.mark.parametrize("owner", [Ownership.FOREIGN, Ownership.UNMARKED])
def test_delete_keeps_an_object_without_our_tags(engine, cloud, owner):
    (net,) = engine.given(NET)
    cloud.objects[net].owner = owner
    engine.apply()
    assert cloud.objects.keys() == left_behind(engine) == {net}


def test_delete_keeps_an_object_that_another_cluster_uses(engine, cloud):
    (net,) = engine.given(NET)
    engine.ledger.used_by_other_clusters.add(net)
    engine.apply()
    assert cloud.objects.keys() == left_behind(engine) == {net}


def test_jobs_hold_the_removal_of_a_queue_and_of_what_it_uses(engine, cloud):
    net, queue = engine.given(NET, QUEUE)
    cloud.objects[queue].jobs = 2
    engine.apply()
    assert cloud.writes == [("drain", queue)]
    assert live(engine) == {net: "RETIRING", queue: "DRAINING"}

    cloud.objects[queue].jobs = 0
    engine.apply()
    assert cloud.objects == {}


def test_end_jobs_closes_the_queue_then_ends_its_jobs_then_deletes_it(engine, cloud):
    _, queue = engine.given(NET, QUEUE)
    cloud.objects[queue].jobs = 2
    engine.apply(NET, end_jobs=True)
    assert cloud.writes == [("drain", queue), ("end_jobs", queue), ("delete", queue)]


def test_a_replaced_queue_finishes_its_jobs_beside_its_successor(engine, cloud):
    net, old = engine.given(NET, QUEUE)
    cloud.objects[old].jobs = 1
    _, new = engine.apply(NET, resource(QUEUE.address, "queue", net=Ref("net"), zone="b"))
    assert live(engine) == {net: "READY", new: "READY", old: "DRAINING"}
    assert cloud.objects[old].jobs == 1


def test_jobs_that_cannot_be_counted_hold_the_removal(engine, cloud):
    _, queue = engine.given(NET, QUEUE)
    cloud.errors["active_jobs"] = DeniedError("Access denied.")
    assert engine.attempt(NET).error.reason == "JOBS_RUNNING"
    assert queue in cloud.objects
