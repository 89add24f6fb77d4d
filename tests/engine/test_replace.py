from hpcplane.engine.blueprint import Ref
from hpcplane.engine.faults import DeniedError
from hpcplane.engine.work import Failed
from tests.engine.fakes import resource

WEB = resource("web", net=Ref("net"))


def test_an_update_keeps_the_object(engine, cloud):
    (net,) = engine.given(resource("net", size=1))
    assert engine.apply(resource("net", size=2)) == [net]
    assert cloud.objects[net].properties == {"size": 2}


def test_the_successor_is_ready_and_in_use_before_the_old_one_goes(engine, cloud):
    old, web = engine.given(resource("net", zone="a"), WEB)
    new, _ = engine.apply(resource("net", zone="b"), WEB)
    assert cloud.writes == [("create", new), ("update", web), ("delete", old)]
    assert cloud.write_times["delete", old] >= cloud.objects[new].ready_time
    assert cloud.objects[web].properties == {"net": new}


def test_an_exclusive_object_goes_before_its_successor_is_created(engine, cloud):
    (old,) = engine.given(resource("name", "alias", zone="a"))
    (new,) = engine.apply(resource("name", "alias", zone="b"))
    assert cloud.writes == [("delete", old), ("create", new)]


def test_undoing_a_failed_replacement_takes_the_old_object_back(engine, cloud):
    before = engine.given(resource("net", zone="a"), WEB)
    cloud.errors["create"] = DeniedError("No capacity.")
    assert isinstance(engine.attempt(resource("net", zone="b"), WEB), Failed)
    assert engine.apply(resource("net", zone="a"), WEB) == before
    assert cloud.writes == []


def test_a_broken_object_is_replaced(engine, cloud):
    (old,) = engine.given(resource("net"))
    cloud.objects[old].failed = True
    assert engine.apply(resource("net")) == list(cloud.objects) != [old]


def test_an_object_that_fails_while_it_is_created_is_not_created_again(engine, cloud):
    engine.begin(resource("net"))
    engine.turn()
    cloud.objects[engine.id("net")].failed = True
    assert engine.finish().error.reason == "RESOURCE_FAILED"
    assert len(cloud.writes) == 1


def test_storage_is_replaced_only_with_delete_data(engine, cloud):
    (old,) = engine.given(resource("home", "disk", zone="a"))
    moved = resource("home", "disk", zone="b")
    assert engine.attempt(moved).error.reason == "WOULD_DELETE_DATA"
    assert cloud.writes == []
    assert engine.apply(moved, delete_data=True) == list(cloud.objects) != [old]


def test_broken_storage_is_not_replaced(engine, cloud):
    (home,) = engine.given(resource("home", "disk"))
    cloud.objects[home].failed = True
    assert engine.attempt(resource("home", "disk")).error.reason == "RESOURCE_FAILED"
    assert cloud.writes == []


def test_lost_storage_is_not_replaced_by_empty_storage(engine, cloud):
    engine.given(resource("home", "disk"))
    cloud.objects.clear()
    assert engine.attempt(resource("home", "disk")).error.reason == "STORAGE_LOST"
    assert cloud.objects == {}


def test_a_size_that_can_only_grow_is_not_lowered(engine, cloud):
    engine.given(resource("home", "disk", size=2))
    assert engine.attempt(resource("home", "disk", size=1)).error.reason == "IMMUTABLE_FIELD"
    assert cloud.writes == []
