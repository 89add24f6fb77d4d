"""All that can be asked of a registered scenario's cluster, from its first plan to its delete."""

from typing import get_args

from hpcplane.model.backends import backends
from hpcplane.model.search import Sought
from tests.backends import drift_injections
from tests.trust.life import CLUSTER


def live(life, recording, changed_by_hand):
    """`changed_by_hand` holds the changes that earlier lives have made."""
    plane, backend = life.plane, life.scenario.backend
    if "labels" in backends()[backend].fields:
        life.spec["labels"] = {"until": "the-update"}
    assert plane.plan(CLUSTER, life.spec)
    life.live_through("create")
    assert plane.drift(CLUSTER).findings == []
    # On a copy, since injected drift may leave things that are in the way of a delete.
    changed_by_hand |= recording.aside(lambda: change_and_repair(life, changed_by_hand))
    life.spec.pop("labels", None)
    life.live_through("update")
    if life.scenario.job:
        life.live_through("job")
        ask(plane, "job_logs", key="job")
    for name, queue in plane.cluster(CLUSTER).spec["queues"].items():
        if queue.get("fair_share"):
            ask(plane, "share_use", cluster=CLUSTER, queue=name)
    find_everything(plane, backend, life.spec)
    life.live_through("delete")


def change_and_repair(life, changed_by_hand):
    """Every change at once. Removals are left out: their repair makes the calls of a create."""
    plane, before = life.plane, len(changed_by_hand)
    for _, record in sorted(life.records().items()):
        held = record.current
        known = drift_injections()[held.kind]
        for name in sorted(known.change.keys() & held.applied.keys() - known.refused.keys()):
            inject = known.change[name]
            case = (id(known), name)
            due = held.owned and callable(inject) and case not in changed_by_hand
            if due and inject(plane, held) is not False:
                changed_by_hand.add(case)
                plane.now += 900
    assert bool(plane.drift(CLUSTER).findings) == (len(changed_by_hand) > before)
    plane.succeed("repair_cluster", CLUSTER)
    return changed_by_hand


def find_everything(plane, backend, spec):
    place = {name: spec[name] for name in ("provider", "region") if name in spec}
    for what in get_args(Sought):
        ask(plane, "find", backend=backend, search={"what": what, **place})


def ask(plane, query, **arguments):
    answer = {"notes": {}}
    for _ in range(10):
        answer = plane.query({"query": query, "arguments": arguments, "notes": answer["notes"]})
        if not answer["waiting_for"]:
            break
        plane.now += 2
    assert answer["result"] is not None, answer
