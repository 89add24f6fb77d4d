from hpcplane.store import views
from tests.control.scene import details, raising, request
from tests.support.workflows import InjectedError, Killed

# It fails in Begin, so it has two events and needs no cluster.
REPAIR = request("repair_cluster", idempotency_key="k")


def published(plane):
    return [(d["sequence"], d["state"]) for d in details(plane, "Operation State Change")]


def test_each_cluster_numbers_its_own_events_and_the_log_keeps_them(plane):
    for cluster in ("a", "b", "a"):
        plane.submit(request("repair_cluster", cluster))
    sent = details(plane, "Operation State Change")
    assert [f"{d['cluster']}{d['sequence']}" for d in sent] == ["a1", "a2", "b1", "b2", "a3", "a4"]
    logged = [event["detail"] for event in views.read_events(plane.store)]
    assert logged == sorted(sent, key=lambda detail: detail["cluster"])


def test_the_sweep_publishes_what_a_function_died_before_publishing(plane):
    plane.send(REPAIR)
    plane.interceptors.append(raising(Killed(), "PutEvents", 1))
    plane.run()
    assert (plane.operation("k").state, published(plane)) == ("FAILED", [(1, "QUEUED")])
    plane.sweep()
    plane.sweep()
    assert published(plane) == [(1, "QUEUED"), (2, "FAILED")]


def test_dying_just_after_publishing_repeats_the_event_under_its_number(plane):
    plane.interceptors.append(raising(Killed(), "PutEvents", 1, after=True))
    plane.submit(REPAIR)
    assert published(plane) == [(1, "QUEUED"), (1, "QUEUED"), (2, "FAILED")]


def test_a_bus_that_is_down_holds_up_no_operation_and_loses_no_event(plane):
    plane.interceptors.append(raising(InjectedError(), "PutEvents"))
    for _ in range(12):
        assert plane.submit(request("repair_cluster")).ended
    plane.interceptors.clear()
    plane.sweep()
    assert [sequence for sequence, _ in published(plane)] == list(range(1, 25))
    assert max(len(made.params) for made in plane.calls if made.operation == "PutEvents") == 10


def test_only_the_entry_that_failed_is_sent_again(plane):
    offered = []

    def refuse_the_first(made, proceed):
        if made.operation != "PutEvents":
            return proceed()
        offered.append([event.sequence for event in made.params])
        return [event.sequence != 1 or len(offered) > 2 for event in made.params]

    plane.interceptors.append(refuse_the_first)
    plane.submit(REPAIR)
    plane.pass_time(900)
    assert offered == [[1], [1, 2], [1]]
