"""The counts of benchmarks/README.md, at sizes that are quick, so that they cannot creep back."""

import pytest

from tests.performance import clusters, create, fleet, queues
from tests.support.plane import FUNCTION_TIMEOUT


@pytest.mark.parametrize(
    ("case", "most_transitions", "most_reads"),
    list(zip(create.CASES, (175, 230, 230, 285), (295, 360, 365, 430), strict=True)),
)
def test_a_create_stays_near_the_limit_and_under_a_cent(case, most_transitions, most_reads):
    runs = [create.create(case, seed) for seed in range(2)]
    assert 1 < sum(run.ratio for run in runs) / len(runs) <= create.MOST_RATIO
    for usage in (run.usage for run in runs):
        assert usage.cents < 1
        assert usage.billed["transitions"] <= most_transitions
        assert usage.table_reads.total() <= most_reads


def test_neither_a_check_nor_a_new_queue_costs_more_among_forty_queues():
    few, many = (clusters.settled(clusters.first_example(count)) for count in (1, 40))
    for measure, most_calls in ((queues.drift_check, 43), (queues.add_queue, 33)):
        small, large = measure(few), measure(many)
        assert small.cloud == large.cloud
        assert large.cloud.total() <= most_calls
        assert large.table_reads.total() <= small.table_reads.total() + 1


def test_each_further_cluster_adds_a_fixed_few_calls_to_a_round_and_none_to_a_sweep():
    growing = fleet.Fleet()
    small, large = growing.grow_to(10).round(), growing.grow_to(12).round()
    added = large.size - small.size
    # What AWS describes only one at a time.
    assert {name: n / added for name, n in (large.drift.cloud - small.drift.cloud).items()} == {
        "DescribeVpcAttribute": 2,
        "DescribeFileSystemPolicy": 1,
        "DescribeMountTargets": 1,
        "DescribeMountTargetSecurityGroups": 2,
        "GetRole": 1,
        "ListAttachedRolePolicies": 1,
        "ListRolePolicies": 1,
        "GetRolePolicy": 1,
        "GetInstanceProfile": 1,
    }
    assert (large.drift.table_reads - small.drift.table_reads).total() <= 5 * added
    assert large.drift.billed["transitions"] == small.drift.billed["transitions"]
    assert (large.sweep.table_reads.total(), large.sweep.rows_read) == (2, 1)
    assert not large.sweep.cloud
    assert large.throttled == 0
    assert large.monthly_cents < 25


def test_a_cluster_costs_a_round_no_more_in_a_fleet_of_many_batches():
    growing = fleet.Fleet(per_region=5)
    small, large = growing.grow_to(25).round(), growing.grow_to(50).round()
    assert large.calls <= small.calls
    assert large.reads <= small.reads
    assert large.drift.invocations["drift"] == 3


def test_a_batch_too_slow_for_one_invocation_is_checked_over_several():
    growing = fleet.Fleet(per_region=1).grow_to(4)
    plane = growing.plane

    def slowly(made, proceed):
        plane.now += 0.6 * (made.service != "dynamodb")
        assert plane.now < deadlines[-1], "the function would have been killed"
        return proceed()

    services, deadlines = plane.services, []
    plane.services = lambda: deadlines.append(plane.now + FUNCTION_TIMEOUT) or services()
    plane.interceptors.append(slowly)
    plane.scheduled_drift()
    assert [plane.cluster(name).drift.findings for name in growing.names] == [[]] * 4
    assert plane.states.count("CheckBatch") > 1


def test_clusters_requested_twice_at_once_under_throttling_are_each_made_once():
    crowd = fleet.crowd(3)
    assert (crowd.ready, crowd.duplicates) == (3, 0)
    assert crowd.throttled > 50
