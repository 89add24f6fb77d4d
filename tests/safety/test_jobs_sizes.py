"""No change leaves a job waiting for ever, and a lower limit holds at once and ends none."""

import pytest

from hpcplane.sandbox.cloud.aws.pcs import instances
from hpcplane.sandbox.cloud.faults import Faults
from hpcplane.store.items import ResourceItem, cluster_partition
from tests.safety.busy import Batch, Ehpc, Pcs

EVERY = pytest.mark.parametrize("backend", [Batch, Pcs, Ehpc])
MODES = pytest.mark.parametrize("mode", ["refuse", "drain", "end"])
SHRINKING = pytest.mark.parametrize("what", ["type", "limit"])


def shrinking(site, what):
    """A job, and a change to its queue that leaves no room for it."""
    if what == "type":
        return {"threads": 4}, {"instance_types": [site.small]}
    return {"nodes": 2}, {"max_nodes": 1}


def room(site):
    return site.types(), site.most_nodes()


@EVERY
@SHRINKING
def test_a_large_job_that_waits_is_refused_or_drained_for(backend, what):
    site = backend()
    (needs, smaller), before = shrinking(site, what), room(site)
    job = site.waiting_job(**needs)
    assert f"spec.queues.cpu.{next(iter(smaller))}" in site.refuses(smaller)

    site.accepts("drain", smaller)
    site.pass_time(3600)
    assert room(site) == before
    site.let_start()
    site.pass_time(3600)
    assert site.state(job) == "running"
    site.finish(job)
    assert room(site) != before
    site.assert_settled()


@EVERY
@SHRINKING
def test_end_ends_only_the_jobs_that_no_longer_fit(backend, what):
    site = backend()
    (needs, smaller), before = shrinking(site, what), room(site)
    small, large = site.waiting_job(), site.waiting_job(**needs)
    site.accepts("end", smaller)
    assert room(site) != before
    site.let_start()
    assert (site.state(small), site.state(large)) == ("running", "ended")


@EVERY
def test_a_smaller_type_harms_no_job_that_has_started(backend):
    site = backend()
    job = site.running_job(threads=4)
    site.accepts("refuse", {"instance_types": [site.small]})
    site.pass_time(3600)
    assert (site.state(job), site.types()) == ("running", [site.small])


@pytest.mark.parametrize("backend", [Batch, Ehpc])
def test_a_queue_that_stops_scaling_out_would_leave_its_jobs_waiting(backend):
    site = backend()
    site.waiting_job(nodes=2)
    assert "scale_out" in site.refuses({"scale_out": False, "min_nodes": 1})


def test_on_ehpc_a_cluster_of_the_first_release_has_no_shapes_and_is_protected():
    site = Ehpc()
    site.waiting_job(threads=4)
    cluster = site.store.cluster("c")
    del cluster.choices["shapes"]
    transaction = site.store.transaction().put(cluster)
    for item in site.store.query(ResourceItem, cluster_partition("c")):
        item.record.current.offer = None
        transaction.put(item)
    transaction.commit()
    assert site.plan("c") == []
    assert "instance_types" in site.refuses({"instance_types": [site.small]})


def test_on_ehpc_the_clusters_own_limit_counts_too():
    site = Ehpc()
    site.waiting_job(nodes=2)
    assert "enough of them" in site.refuses(alibaba={"ehpc": {"max_nodes": 1}})


@EVERY
@MODES
def test_a_lower_limit_holds_at_once(backend, mode):
    site = backend({"max_nodes": 10})
    job = site.running_job()
    site.accepts(mode, {"max_nodes": 5})
    assert (site.state(job), site.most_nodes()) == ("running", 5)
    site.assert_settled()


@pytest.mark.parametrize("backend", [Batch, Pcs])
@MODES
def test_jobs_beyond_a_lower_limit_finish_and_get_no_successors(backend, mode):
    site = backend({"max_nodes": 5})
    whole_node = {"threads": 8 if backend is Batch else 4}
    first, second, third = (site.running_job(**whole_node) for _ in range(3))
    site.accepts(mode, {"max_nodes": 1})
    assert site.most_nodes() == 3
    assert site.drift("c").findings == []

    site.cloud.end_job(second.id)
    later = site.send_job(**whole_node)
    site.pass_time(3600)
    if backend is Batch:
        assert site.state(later) == "waiting"
    else:  # The simulated Slurm lets any number of jobs share a node.
        assert later.notes["nodes"] == first.notes["nodes"]
    assert [site.state(job) for job in (first, third)] == ["running"] * 2

    site.finish(third)
    assert (site.state(first), site.most_nodes()) == ("running", 1)
    site.finish(first)
    assert site.state(later) == "running"
    site.assert_settled()


@pytest.mark.parametrize("backend", [Batch, Pcs])
def test_a_limit_that_is_raised_again_opens_the_nodes(backend):
    site = backend({"max_nodes": 3})
    whole_node = {"threads": 8 if backend is Batch else 4}
    jobs = [site.running_job(**whole_node) for _ in range(3)]
    site.accepts("refuse", {"max_nodes": 1})
    site.accepts("refuse")
    site.cloud.end_job(jobs[-1].id)
    later = site.running_job(**whole_node)
    assert backend is Batch or later.notes["nodes"][0].notes["number"] == 3
    site.assert_settled()


def test_on_pcs_a_limit_that_is_lowered_twice_closes_the_nodes_twice():
    site = Pcs({"max_nodes": 3})
    site.accepts("refuse", {"max_nodes": 1})
    site.accepts("refuse")
    jobs = [site.send_job() for _ in range(3)]
    site.pass_time(25)
    site.accepts("refuse", {"max_nodes": 1})
    assert [site.state(job) for job in jobs] == ["running"] * 3


def test_on_pcs_a_lower_limit_without_nodes_needs_no_login_node():
    site = Pcs()
    group = site.region.get("pcs_node_group", site.ids("c")["cluster.login_group"])
    instances.of_group(site.region, group)[0].notes["agent_lost"] = True
    site.accepts("refuse", {"max_nodes": 1})
    assert site.most_nodes() == 1


@EVERY
def test_lost_answers_and_throttling_end_no_other_job(backend):
    site = backend({"max_nodes": 5})
    running = [site.running_job(threads=4) for _ in range(3)]
    large = site.waiting_job(nodes=5)
    site.cloud.world.faults = Faults(lose_response_share=0.3, throttle_share=0.1)
    site.accepts("end", {"max_nodes": 1})
    assert [site.state(job) for job in (*running, large)] == [*["running"] * 3, "ended"]
    site.finish(*running)
    site.cloud.world.faults = Faults()
    site.assert_settled()
    assert site.most_nodes() == 1
