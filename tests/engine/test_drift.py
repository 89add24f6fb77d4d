import pytest

from hpcplane.engine.faults import DeniedError, NotYetError
from hpcplane.model.spec import IgnoreRule
from tests.engine.fakes import resource

NET = resource("net", size=1, ports=[22], password="secret")


def findings(engine):
    return [(f.address, f.kind, f.field, f.expected, f.actual) for f in engine.drift().drifted]


def test_an_untouched_cluster_has_no_drift(engine):
    engine.given(NET)
    assert (findings(engine), engine.drift().unread) == ([], {})


def test_outside_changes_are_reported_and_the_next_apply_undoes_them(engine, cloud):
    (net,) = engine.given(NET)
    cloud.objects[net].properties |= {"size": 2, "ports": [22, 80]}
    assert findings(engine) == [
        ("net", "changed", "size", 1, 2),
        ("net", "unexpected", "ports", None, 80),
    ]
    assert cloud.writes == []
    engine.apply(NET)
    assert cloud.objects[net].properties == NET.properties


def test_a_deleted_object_is_missing_until_the_next_apply(engine, cloud):
    (net,) = engine.given(NET)
    cloud.objects.clear()
    assert findings(engine) == [("net", "missing", None, net, None)]
    assert engine.apply(NET) == list(cloud.objects)
    assert findings(engine) == []


def test_a_new_object_that_a_read_misses_is_not_reported_missing(engine, cloud):
    engine.apply(NET)
    cloud.objects.clear()
    assert (findings(engine), list(engine.drift().unread)) == ([], ["net"])


@pytest.mark.parametrize(("error", "retry"), [(DeniedError, False), (NotYetError, True)])
def test_a_failed_read_is_reported_as_unread(engine, cloud, error, retry):
    engine.given(NET)
    cloud.errors["observe"] = error("No answer.")
    found = engine.drift()
    assert (found.drifted, list(found.unread), found.worth_retrying) == ([], ["net"], retry)


def test_an_unreadable_property_hides_no_other_drift(engine, cloud):
    (net,) = engine.given(NET)
    cloud.objects[net].unreadable["ports"] = "Access denied."
    cloud.objects[net].properties["size"] = 2
    assert findings(engine) == [("net", "changed", "size", 1, 2)]
    assert "ports" in str(engine.drift().unread["net"])


def test_an_unrecorded_object_with_our_tags_is_unexpected(engine, cloud):
    engine.given(NET)
    orphan = cloud.add("server", {}, address="net")
    assert findings(engine) == [("net", "unexpected", "id", None, orphan)]


def test_an_ignored_field_is_neither_reported_nor_repaired(engine, cloud):
    (net,) = engine.given(NET)
    engine.ignore.append(IgnoreRule(address="net", field="size"))
    cloud.objects[net].properties["size"] = 2
    assert findings(engine) == []
    engine.apply(NET)
    assert cloud.writes == []


def test_our_own_unfinished_update_is_not_drift(engine, cloud):
    (net,) = engine.given(resource("net", size=1))
    cloud.lost_answers["update"].append(NotYetError("Busy."))
    engine.begin(resource("net", size=2))
    engine.turn()
    assert cloud.objects[net].properties == {"size": 2}
    assert findings(engine) == []
