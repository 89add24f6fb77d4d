import pytest

from hpcplane.engine.blueprint import UNKNOWN
from hpcplane.engine.diff import decide, differences
from hpcplane.engine.kind import Observed, Phase
from hpcplane.model.resources import Incarnation
from hpcplane.model.spec import IgnoreRule
from tests.engine.fakes import Server, resource

APPLIED = {"zone": "a", "size": 1}


def compared(expected, actual):
    return [
        (d.field, d.kind, d.expected, d.actual) for d in differences(Server(), expected, actual)
    ]


def decided(desired, observed=None, *, applied=APPLIED, ignore=(), **fields):
    incarnation = Incarnation(
        number=1, kind="server", id="id", applied=applied, created_by="first", **fields
    )
    return decide(Server(), resource("web"), desired, incarnation, observed, ignore)


def seen(**changes):
    return Observed("id", properties=APPLIED | changes)


def test_a_property_that_only_the_cloud_has_is_no_difference():
    assert compared({"size": 1}, {"size": 1, "state": "up"}) == []


def test_a_set_is_compared_by_member_and_a_list_by_order():
    assert compared({"ports": [1, 2]}, {"ports": [2, 1]}) == []
    assert compared({"ports": [1, 2]}, {"ports": [3, 1]}) == [
        ("ports", "missing", 2, None),
        ("ports", "unexpected", None, 3),
    ]
    assert compared({"disks": [1, 2]}, {"disks": [2, 1]}) == [("disks", "changed", [1, 2], [2, 1])]


def test_a_map_is_compared_by_entry():
    assert compared({"tags": {"a": 1, "b": 2}}, {"tags": {"a": 1, "b": 3, "c": 4}}) == [
        ("tags.b", "changed", 2, 3),
        ("tags.c", "unexpected", None, 4),
    ]


def test_an_unknown_value_always_differs():
    assert compared({"net": UNKNOWN}, {"net": UNKNOWN}) == [("net", "changed", UNKNOWN, UNKNOWN)]


@pytest.mark.parametrize(
    ("change", "action"), [({}, "keep"), ({"size": 2}, "update"), ({"zone": "b"}, "replace")]
)
def test_the_changed_property_decides_the_action(change, action):
    by_spec, by_cloud = decided(APPLIED | change), decided(APPLIED, seen(**change))
    assert (by_spec.action, by_spec.changed, by_spec.spoiled) == (action, set(change), False)
    assert (by_cloud.action, by_cloud.changed) == (action, set(change))
    assert by_cloud.spoiled == (action == "replace")


def test_a_property_that_was_never_applied_causes_no_replacement():
    assert decided(APPLIED, applied={"size": 1}).action == "keep"


def test_a_failed_object_is_replaced():
    decision = decided(APPLIED, Observed("id", Phase.FAILED, APPLIED))
    assert (decision.action, decision.spoiled) == ("replace", True)


def test_a_write_only_property_is_compared_with_what_was_sent():
    old, new = (APPLIED | {"password": word} for word in ("old", "new"))
    assert decided(old, seen(), applied=old).action == "keep"
    assert decided(new, seen(), applied=old).changed == {"password"}
    # An interrupted update may have set the new one.
    assert decided(old, seen(), applied=old, attempted=[new]).changed == {"password"}


def test_an_unreadable_property_causes_no_replacement():
    observed = Observed("id", properties={"size": 1}, unreadable={"zone": "Denied."})
    assert decided(APPLIED, observed).action == "keep"


def test_an_ignored_field_is_left_alone_until_the_spec_changes_it():
    ignore = [IgnoreRule(address="web", field="size")]
    ready = {"ignore": ignore, "was_ready": True}
    assert decided(APPLIED, seen(size=5), **ready).action == "keep"
    assert decided(APPLIED | {"size": 2}, seen(size=5), **ready).changed == {"size"}
    assert decided(APPLIED, seen(size=5), ignore=ignore).changed == {"size"}
