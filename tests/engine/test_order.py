import pytest

from hpcplane.engine.blueprint import Blueprint, Ref
from hpcplane.engine.faults import DeniedError
from hpcplane.engine.work import Failed
from tests.engine.fakes import CREATE_SECONDS, resource

# Alphabetical order is wrong for both creating and deleting.
CHAIN = (resource("net"), resource("web", net=Ref("net")), resource("app", after=("web",)))


def test_a_resource_is_created_only_when_what_it_needs_is_ready(engine, cloud):
    app, web, net = engine.apply(*reversed(CHAIN))
    assert cloud.write_times["create", web] >= cloud.objects[net].ready_time
    assert cloud.write_times["create", app] >= cloud.objects[web].ready_time
    assert cloud.objects[web].properties == {"net": net}


def test_independent_resources_are_created_in_the_same_turn(engine, cloud):
    engine.begin(resource("one"), resource("two"))
    assert engine.turn().seconds < CREATE_SECONDS
    assert len(cloud.objects) == 2


def test_users_are_deleted_before_what_they_use(engine, cloud):
    net, web, app = engine.given(*CHAIN)
    engine.apply()
    assert cloud.writes == [("delete", app), ("delete", web), ("delete", net)]


def test_a_user_that_cannot_be_deleted_keeps_what_it_uses(engine, cloud):
    ids = engine.given(*CHAIN)
    cloud.errors["delete"] = DeniedError("Protected.")
    assert [error.message for error in engine.attempt().error.all()] == ["app: Protected."]
    assert list(cloud.objects) == ids


def test_a_failure_stops_its_users_and_nothing_else(engine, cloud):
    missing = resource("net", existing_id="server-0")
    assert isinstance(engine.attempt(missing, *CHAIN[1:], resource("other")), Failed)
    assert [each.address for each in cloud.objects.values()] == ["other"]


@pytest.mark.parametrize(
    ("resources", "message"),
    [
        ([resource("a"), resource("a")], "Two resources"),
        ([resource("a", after=("b",))], "absent"),
        ([resource("a", after=("b",)), resource("b", a=Ref("a"))], "cycle"),
    ],
    ids=["same_address", "missing_dependency", "cycle"],
)
def test_a_blueprint_that_cannot_be_ordered_is_refused(resources, message):
    with pytest.raises(ValueError, match=message):
        Blueprint.of(resources, {})
