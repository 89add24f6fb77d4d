"""What `observe` reports comes from the cloud, whatever the target asks for."""

from unittest.mock import patch

import pytest

from hpcplane.control.clusters import inventory_of
from hpcplane.providers.google.cloud import Operation
from hpcplane.providers.google.cluster import Cluster
from hpcplane.providers.google.firewall import LOGIN_NODES
from hpcplane.sandbox.cloud.google import clusters
from hpcplane.sandbox.cloud.google.api import error
from tests.control.scene import failure
from tests.providers.google.by_hand import PLACE
from tests.safety.clouds import cancelled

WEB = {"name": "web", "port": 8443, "source_cidrs": ["192.0.2.0/24"]}
RULE = "login.firewalls.tcp-8443"
SPEC = PLACE | {"login": {"services": [WEB]}, "queues": {"cpu": {}, "other": {}}}


@pytest.fixture
def inventory(plane):
    plane.apply("demo", SPEC)
    return inventory_of(plane.services(), plane.store.cluster("demo"))


def observe(inventory, address, **wanted):
    current = inventory.current(address)
    return inventory.observe(address, current, current.applied | wanted)


def test_a_login_rule_does_not_echo_the_wanted_destinations(plane, inventory):
    assert observe(inventory, RULE, destinations="wanted").properties["destinations"] == LOGIN_NODES
    more = SPEC | {"login": {"count": 2, "services": [WEB]}}
    assert RULE in [change.address for change in plane.plan("demo", more)]


def test_a_partition_does_not_echo_the_wanted_move_of_the_default(inventory):
    for queue, is_default in (("cpu", True), ("other", False)):
        observed = observe(inventory, f"queues.{queue}.partition", default_after="wanted")
        assert observed.properties["default_after"] is is_default


def test_a_failed_delete_does_not_hide_the_labels(inventory, monkeypatch):
    monkeypatch.setattr(Cluster, "operation", lambda *_: Operation(True, "It is in use"))
    current = inventory.current("cluster")
    current.attributes["operation"] = ["delete", "operations/1"]
    observed = observe(inventory, "cluster")
    assert observed.message == "It is in use"
    assert observed.properties["labels"] == current.applied["labels"]


def test_an_update_that_fails_unwatched_is_drift_and_is_reported_by_the_next_repair(plane):
    plane.apply("demo", SPEC)
    calls = len(plane.cloud.calls)
    with patch.object(clusters, "_provision", side_effect=error("INTERNAL", "boom")):
        cancelled(
            plane,
            "apply_cluster",
            "demo",
            spec=SPEC | {"description": "new"},
            when=lambda: any(c.operation == "UpdateCluster" for c in plane.cloud.calls[calls:]),
        )
        plane.pass_time(900)
        plane.cloud.world.catch_up()
    assert ("health", "boom") in [(f.field, f.actual) for f in plane.drift("demo").findings]
    assert "boom" in failure(plane, "repair_cluster", "demo").message
    plane.succeed("repair_cluster", "demo")
