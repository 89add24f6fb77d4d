"""The order of a spec's keys decides nothing, on any back end."""

import copy
import random

import pytest

from hpcplane.control.clusters import blueprint_of, inventory_of
from hpcplane.engine.plan import plan
from tests.backends import Scenario, scenarios
from tests.providers.alibaba.ehpc import console
from tests.providers.alibaba.lingjun import by_hand as lingjun
from tests.providers.google.by_hand import PLACE
from tests.trust.life import CLUSTER, Life


def zoned(scheduler):
    """Queues that want different zones, and storage that follows them."""
    queues = {
        f"in-{zone}": {"instance_types": [type_], "max_nodes": 2, "zones": [f"us-east-1{zone}"]}
        for zone, type_ in (("b", "c5.xlarge"), ("a", "c5.large"))
    }
    scratch = {"type": "lustre", "retain": False, "mounts": [{"path": "/scratch"}]}
    return {"scheduler": {"type": scheduler}, "queues": queues, "storage": {"scratch": scratch}}


def machines_in_two_zones(plane):
    big = {"alibaba": {"lingjun": {"nodes": {"e01-big-b01": {}}}}}
    lingjun.Console(plane).store_secrets()
    return lingjun.spec({"train": lingjun.queue(1, 2), "big": big}, experiments=lingjun.EXPERIMENTS)


def with_a_queue(spec):
    return spec | {"queues": spec["queues"] | {"added": {"max_nodes": 1}}}


LEFT_OPEN = [
    Scenario("batch-open", "aws-batch", lambda _: zoned("batch"), with_a_queue),
    Scenario("pcs-open", "aws-pcs", lambda _: zoned("slurm"), with_a_queue),
    Scenario("lingjun-open", "alibaba-lingjun", machines_in_two_zones, dict),
    Scenario("ehpc-open", "alibaba-ehpc", lambda _: console.spec(queues={"b": {}, "a": {}}), dict),
    Scenario("google-open", "google", lambda _: PLACE | {"queues": {"b": {}, "a": {}}}, dict),
]


def reordered(value, arrange):
    if isinstance(value, dict):
        return {key: reordered(value[key], arrange) for key in arrange(list(value))}
    return [reordered(each, arrange) for each in value] if isinstance(value, list) else value


def shuffled(keys):
    return random.Random(str(keys)).sample(keys, len(keys))


def outcomes(scenario, arrange):
    life = Life(scenario)
    plane = life.plane
    for spec in (life.spec, scenario.updated(copy.deepcopy(life.spec))):
        plane.apply(CLUSTER, reordered(spec, arrange), delete_data=True, running_jobs="end")
        cluster = plane.store.cluster(CLUSTER)
        cloud = {(item.type, item.id): (item.tags, item.data) for item in plane.cloud.inventory()}
        yield cluster.choices, cluster.outputs, cloud


each_scenario = pytest.mark.parametrize("scenario", scenarios() + LEFT_OPEN, ids=lambda s: s.name)


@each_scenario
@pytest.mark.slow
def test_any_order_of_keys_gives_the_same_cloud(scenario):
    expected = list(outcomes(scenario, list))
    for arrange in (reversed, shuffled):
        assert list(outcomes(scenario, arrange)) == expected


@each_scenario
def test_applying_the_same_spec_in_another_order_changes_nothing(scenario):
    life = Life(scenario)
    plane = life.plane
    plane.apply(CLUSTER, life.spec)
    before, calls = plane.store.cluster(CLUSTER), len(plane.cloud.calls)
    assert plane.plan(CLUSTER, reordered(life.spec, reversed)) == []
    plane.apply(CLUSTER, reordered(life.spec, reversed))
    after, services = plane.store.cluster(CLUSTER), plane.services()
    assert (after.generation, after.choices) == (before.generation, before.choices)
    assert plan(inventory_of(services, after), blueprint_of(services.deployment, after)) == {}
    assert not [call for call in plane.cloud.calls[calls:] if call.writes]
