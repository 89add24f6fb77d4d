import pytest

from hpcplane.engine.blueprint import UNKNOWN, Ref
from hpcplane.model.status import Effect
from tests.engine.fakes import resource

NET, WEB = resource("net", zone="a", size=1), resource("web", net=Ref("net"))


def actions(changes):
    return {address: change.action for address, change in changes.items()}


def fields(change):
    return [(field.name, field.before, field.after) for field in change.fields]


def test_a_first_plan_creates_everything_and_writes_nothing(engine, cloud):
    changes = engine.plan(WEB, NET)
    assert list(actions(changes).items()) == [("net", "create"), ("web", "create")]
    assert fields(changes["web"]) == [("net", None, UNKNOWN)]
    assert (cloud.objects, engine.ledger.records) == ({}, {})


def test_an_applied_blueprint_has_an_empty_plan_and_is_not_written_again(engine, cloud):
    engine.given(NET, WEB)
    assert engine.plan(NET, WEB, observe=True) == {}
    engine.apply(NET, WEB)
    assert cloud.writes == []


def test_an_update_leaves_its_users_out_of_the_plan(engine):
    engine.given(NET, WEB)
    changes = engine.plan(resource("net", zone="a", size=2), WEB)
    assert actions(changes) == {"net": "update"}
    assert fields(changes["net"]) == [("size", 1, 2)]


def test_a_replacement_brings_its_users_into_the_plan(engine):
    net, _ = engine.given(NET, WEB)
    changes = engine.plan(resource("net", zone="b", size=1), WEB)
    assert actions(changes) == {"net": "replace", "web": "update"}
    assert fields(changes["web"]) == [("net", net, UNKNOWN)]


def test_a_vanished_object_is_planned_again_once_it_is_observed(engine, cloud):
    _, web = engine.given(NET, WEB)
    del cloud.objects[web]
    assert engine.plan(NET, WEB) == {}
    assert actions(engine.plan(NET, WEB, observe=True)) == {"web": "create"}


@pytest.mark.parametrize(
    ("old", "action", "effects"),
    [
        (resource("x"), "delete", set()),
        (resource("x", "queue"), "delete", {Effect.ENDS_JOBS}),
        (resource("x", "disk"), "delete", {Effect.DELETES_DATA, Effect.IRREVERSIBLE}),
        (resource("x", "disk", retain=True), "retain", set()),
    ],
    ids=["server", "queue", "disk", "retained_disk"],
)
def test_a_removal_shows_its_effects(engine, old, action, effects):
    engine.given(old)
    change = engine.plan()["x"]
    assert (change.action, set(change.effects)) == (action, effects)


def test_replacing_storage_shows_the_loss_of_data(engine):
    engine.given(resource("home", "disk", zone="a"))
    assert Effect.DELETES_DATA in engine.plan(resource("home", "disk", zone="b"))["home"].effects


def test_what_retained_storage_needs_is_shown_as_retained(engine):
    engine.given(NET, WEB, resource("home", "disk", retain=True, net=Ref("net")))
    assert actions(engine.plan()) == {"home": "retain", "net": "retain", "web": "delete"}
