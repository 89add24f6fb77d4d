from hpcplane.model.base import epoch_seconds, timestamp
from hpcplane.model.errors import Error, Reason
from hpcplane.model.resources import ResourceRecord
from hpcplane.model.status import Operation
from hpcplane.model.timeline import MOST_SPANS, timeline_of

SPEC = {"network": {"zones": ["us-east-1a"]}, "queues": {"cpu": {"instance_types": ["c5.large"]}}}
ENVIRONMENT = "queues.cpu.compute_environment"


def spans(plane, operation):
    return plane.store.operation(operation.idempotency_key).timeline.spans


def test_each_operation_keeps_the_times_of_what_it_wrote_to(plane):
    created = plane.apply("lab", SPEC)
    addresses = plane.ids("lab").keys()
    unchanged = plane.apply("lab", SPEC)
    replaced = plane.succeed("update_queue", "lab", name="cpu", queue={"instance_types": ["m5"]})
    deleted = plane.succeed("delete_cluster", "lab")

    made = {span.address: span for span in spans(plane, created)}
    assert (made.keys(), {span.verb for span in made.values()}) == (addresses, {"create"})
    gateway, took = made["network.nat_gateway"], epoch_seconds(created.end_time)
    assert made["network.vpc"].end <= gateway.start < gateway.end
    assert gateway.end <= round(took - epoch_seconds(created.create_time), 1)
    assert spans(plane, unchanged) == []
    assert [(span.address, span.verb) for span in spans(plane, replaced)] == [
        (ENVIRONMENT, "create"),
        ("queues.cpu.job_queue", "update"),
        (ENVIRONMENT, "delete"),
    ]
    assert {(s.address, s.verb) for s in spans(plane, deleted)} == {
        (address, "delete") for address in addresses
    }


def test_a_timeline_is_bounded_and_keeps_the_failed_and_the_longest():
    records = [
        ResourceRecord(region="r", address=f"a{n}", written_by="k", spells=[("create", 0, n)])
        for n in range(MOST_SPANS + 10)
    ]
    records[0].failure, records[0].judged_by = Error(reason=Reason.TIMED_OUT, message=""), "k"
    sent = {"idempotency_key": "k", "request_hash": "", "action": "a", "cluster": "c"}
    timeline = timeline_of(Operation(**sent, state="FAILED", create_time=timestamp(0)), records)
    assert (len(timeline.spans), timeline.omitted) == (MOST_SPANS, 10)
    assert [(span.address, span.failed) for span in timeline.spans[:2]] == [
        ("a0", True),
        ("a11", False),
    ]
