from dataclasses import replace

import pytest

from hpcplane.control.drift import tasks
from hpcplane.control.drift.checks import MOST_REPAIRS
from hpcplane.engine.backoff import ATTEMPTS
from hpcplane.sandbox.cloud.calls import ApiError
from hpcplane.store import views
from tests.control.scene import (
    HOME,
    begun,
    build,
    close_port,
    details,
    failure,
    open_port,
    raising,
    request,
    spec,
)
from tests.support.workflows import InjectedError

GROUP = "network.node_security_group"
THROTTLED = ApiError("RequestLimitExceeded", "Slow down.", 503)


def with_policy(plane, **drift):
    plane.apply("lab", spec(storage={"home": HOME}, drift=drift))


def checked(plane, cluster="lab"):
    """The findings after a scheduled check."""
    plane.scheduled_drift()
    return [(finding.address, finding.kind) for finding in plane.cluster(cluster).drift.findings]


def announced(plane):
    return [len(detail["findings"]) for detail in details(plane, "Cluster Drift Detected")]


def repairs(plane):
    return [o for o in views.read_history(plane.store, "lab") if o.action == "repair_cluster"]


def test_a_scheduled_check_stores_its_result_and_no_operation(lab):
    events = len(lab.events)
    assert checked(lab) == []
    assert len(lab.events) == events
    open_port(lab)
    assert checked(lab) == [(GROUP, "unexpected")]
    assert lab.drift("lab").findings == lab.cluster("lab").drift.findings
    assert ("DriftedClusters", True) in lab.metrics
    assert repairs(lab) == []


def test_each_change_in_findings_is_one_event_and_so_is_their_clearing(lab):
    for change, port in [(open_port, 22), (open_port, 23), (close_port, 22), (close_port, 23)]:
        change(lab, port=port)
        checked(lab)
        checked(lab)
    assert announced(lab) == [1, 2, 1, 0]
    assert details(lab, "Cluster Drift Detected")[-1]["drifted"] is False


def test_a_repair_clears_the_findings_without_waiting_for_the_schedule(lab):
    open_port(lab)
    checked(lab)
    lab.succeed("repair_cluster", "lab")
    lab.run()
    assert (lab.cluster("lab").drift.findings, announced(lab)) == ([], [1, 0])


@pytest.mark.parametrize(
    ("rule", "left"),
    [
        ({"address": GROUP}, ["tags.hpcplane:cluster"]),
        ({"address": "network.*", "field": "tags"}, ["ingress"]),
        ({"field": "tags.Name"}, ["ingress", "tags.hpcplane:cluster"]),
    ],
)
def test_what_a_rule_ignores_is_neither_reported_nor_repaired(lab, rule, left):
    with_policy(lab, ignore=[rule])
    open_port(lab)
    tags = [{"Key": "hpcplane:cluster", "Value": "x"}]
    lab.aws("ec2").create_tags(Resources=[lab.ids("lab")["network.vpc"]], Tags=tags)
    assert [finding.field for finding in lab.drift("lab").findings] == left
    lab.succeed("repair_cluster", "lab")
    begun(lab, "apply_cluster", spec=spec(storage={"home": HOME}))
    lab.stop_executions()  # The rule is gone, and nothing has been converged.
    lab.sweep()
    ignored = {"ingress", "tags.hpcplane:cluster"} - set(left)
    assert {finding.field for finding in lab.drift("lab").findings} == ignored


def test_mode_ignore_skips_the_schedule_but_not_a_check_that_is_asked_for(lab):
    with_policy(lab, mode="ignore")
    open_port(lab)
    lab.scheduled_drift()
    assert lab.cluster("lab").drift is None
    assert lab.drift("lab").drifted


def test_a_failed_read_is_unknown_and_starts_no_repair(lab):
    with_policy(lab, mode="repair")
    lab.interceptors.append(raising(THROTTLED, "DescribeVpcs"))
    assert ("network.vpc", "unknown") in checked(lab)
    assert {kind for _, kind in checked(lab)} == {"unknown"}
    assert lab.cluster("lab").drift.status == "unknown"
    assert (len(announced(lab)), repairs(lab)) == (1, [])


def test_a_read_that_fails_once_is_tried_again(lab):
    lab.interceptors.append(raising(THROTTLED, "DescribeVpcs", ATTEMPTS))
    assert checked(lab) == []


def test_a_failed_read_does_not_clear_a_finding(lab):
    open_port(lab)
    checked(lab)
    lab.interceptors.append(raising(THROTTLED, "DescribeSecurityGroups"))
    assert {(GROUP, "unexpected"), (GROUP, "unknown")} <= set(checked(lab))
    assert lab.cluster("lab").drift.status == "drifted"


def test_a_check_that_an_operation_overlaps_is_discarded(lab):
    open_port(lab)
    waiting = [request("add_queue", name="big")]

    def send_meanwhile(made, proceed):
        if made.operation == "DescribeVpcs" and waiting:
            lab.send(waiting.pop())
        return proceed()

    lab.interceptors.append(send_meanwhile)
    lab.scheduled_drift()
    assert (waiting, lab.cluster("lab").drift, announced(lab)) == ([], None, [])


def test_a_check_that_is_asked_for_waits_for_the_lane(lab):
    key = lab.send(request("remove_queue", name="cpu")).idempotency_key
    drift = lab.drift("lab")
    assert (drift.findings, drift.check_time >= lab.operation(key).end_time) == ([], True)
    assert failure(lab, "check_drift", "absent").reason == "NOT_FOUND"


def test_repair_is_an_operation_of_ours_and_stops_when_the_change_keeps_coming_back(lab):
    with_policy(lab, mode="repair")
    for _ in range(MOST_REPAIRS):
        open_port(lab)
        assert checked(lab) == []
        lab.pass_time(900)
    open_port(lab)
    assert checked(lab) == checked(lab) == [(GROUP, "unexpected")]
    assert [(o.state, o.requested_by) for o in repairs(lab)] == [("SUCCEEDED", "hpcplane")] * 3
    assert GROUP in details(lab, "Cluster Drift Detected")[-1]["repair_stopped"]
    assert announced(lab) == [1, 0] * MOST_REPAIRS + [1]

    close_port(lab)
    lab.pass_time(86_400, sweep_every=86_400)
    open_port(lab)
    assert checked(lab) == []


def test_a_tagged_orphan_is_reported_and_a_repair_removes_it(lab):
    (vpc,) = lab.aws("ec2").describe_vpcs(VpcIds=[lab.ids("lab")["network.vpc"]])["Vpcs"]
    tags = [{"ResourceType": "vpc", "Tags": vpc["Tags"]}]
    duplicate = lab.aws("ec2").create_vpc(CidrBlock="10.0.0.0/16", TagSpecifications=tags)["Vpc"]
    lab.pass_time(60)
    (finding,) = lab.drift("lab").findings
    assert (finding.address, finding.actual) == ("network.vpc", duplicate["VpcId"])
    lab.succeed("repair_cluster", "lab")
    assert (lab.drift("lab").findings, lab.ids("lab")["network.vpc"]) == ([], vpc["VpcId"])


@pytest.fixture
def fleet(plane):
    """Three clusters, each with a port open."""
    for name in "abc":
        build(plane, name, queues={})
        open_port(plane, name)
    return plane


def spoil(plane, sort_key):
    partition = plane.table.partitions["CLUSTER#b"]
    key = next(key for key in partition if key.startswith(sort_key))
    partition[key] = replace(partition[key], format=99)


def lose_backend(plane):
    cluster = plane.store.cluster("b")
    cluster.backend = "aws-withdrawn"
    plane.store.transaction().put(cluster).commit()


def refuse_writes(plane):
    def refuse(made, proceed):
        if made.service == "dynamodb" and made.writes and made.params[0].key[0] == "CLUSTER#b":
            raise InjectedError
        return proceed()

    plane.interceptors.append(refuse)


BREAKAGES = {
    "unreadable-cluster": lambda plane: spoil(plane, "CLUSTER"),
    "unreadable-resource": lambda plane: spoil(plane, "RESOURCE#"),
    "unknown-back-end": lose_backend,
    "unwritable-result": refuse_writes,
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_one_bad_cluster_does_not_spoil_its_batch(fleet, breakage):
    BREAKAGES[breakage](fleet)
    fleet.scheduled_drift()
    events = details(fleet, "Cluster Drift Detected")
    assert [detail["cluster"] for detail in events if detail["status"] == "drifted"] == ["a", "c"]
    assert ("IncompleteDriftChecks", 1) in fleet.metrics


def test_every_page_of_the_fleet_is_checked_and_a_batch_shares_its_reads(fleet, monkeypatch):
    fleet.cloud.faults.page_size = None

    def reads():
        made = len(fleet.cloud.calls)
        fleet.scheduled_drift()
        return sum(call.operation == "DescribeSubnets" for call in fleet.cloud.calls[made:])

    together = reads()
    monkeypatch.setattr(tasks, "BATCH_SIZE", 1)
    monkeypatch.setattr(tasks, "BATCHES_PER_PAGE", 2)
    assert reads() == 3 * together > 0


def test_an_ignore_rule_does_not_keep_a_new_resource_from_being_finished(plane):
    plane.apply("lab", spec(drift={"ignore": [{"address": "network.*"}]}))
    plane.pass_time(600)
    assert [change.address for change in plane.plan("lab", spec())] == ["spec.drift"]
