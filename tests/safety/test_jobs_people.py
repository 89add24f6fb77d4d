"""Taking its user or its share from a Slurm job follows `running_jobs`."""

import pytest

from hpcplane.sandbox.cloud.aws.pcs import instances
from hpcplane.sandbox.cloud.aws.ssm.cluster import users_on
from tests.safety.busy import Pcs

EITHER = pytest.mark.parametrize("start", ["running_job", "waiting_job"])
BOTH, ONE = {"ann": {}, "bob": {}}, {"bob": {}}
HOME = {"home": {"mounts": [{"path": "/home"}]}}
SHARES = {"fair_share": {"shares": {"a": 1, "b": 1}, "default_share": "a"}}
SMALL = {"instance_types": ["c5.large"], "max_nodes": 2}


def accounts(site):
    return site.region.all("pcs_cluster")[0].notes["slurm_accounts"]


@EITHER
@pytest.mark.parametrize("queue", [{}, SHARES], ids=["plain", "fair share"])
def test_a_user_goes_when_their_jobs_have(start, queue):
    site = Pcs(queue, users=BOTH, storage=HOME)
    job = getattr(site, start)(user="ann")
    assert "the user ann" in site.refuses(users=ONE)

    site.accepts("drain", users=ONE)
    site.pass_time(3600)
    site.let_start()
    assert site.state(job) == "running"
    assert users_on(site.region, job.notes["nodes"][0]).knows("ann")
    assert not queue or "ann" in accounts(site)["users"]

    site.finish(job)
    assert not users_on(site.region, instances.occupy(site.region, site.groups()[0])).knows("ann")
    assert not queue or "ann" not in accounts(site)["users"]
    site.assert_settled()


@EITHER
def test_end_ends_only_that_users_jobs(start):
    site = Pcs(SHARES, users=BOTH, storage=HOME)
    others, job = site.running_job(user="bob"), getattr(site, start)(user="ann")
    site.accepts("end", users=ONE)
    assert (site.state(others), site.state(job)) == ("running", "ended")
    assert "ann" not in accounts(site)["users"]
    site.assert_settled()


def test_the_job_of_a_user_who_returns_is_not_taken_for_another_s():
    site = Pcs(users=BOTH, storage=HOME)
    job = site.running_job(user="ann")
    site.accepts("drain", users=ONE)
    site.pass_time(900)
    site.accepts("end", users={"ann": {}})
    assert site.state(job) == "running"


def test_a_user_who_returns_with_another_uid_does_not_end_the_drain():
    site = Pcs(users=BOTH, storage=HOME)
    site.running_job(user="ann")
    site.accepts("drain", users=ONE)
    site.accepts("drain", users=ONE | {"ann": {"uid": 30_000}})
    site.pass_time(3600)
    assert site.cluster("c").reconciling


def test_a_user_without_jobs_goes_at_once():
    site = Pcs(SHARES, users=BOTH, storage=HOME)
    job, nodes = site.running_job(user="bob"), site.nodes_config()
    site.accepts("refuse", users=ONE)
    assert site.state(job) == "running"
    assert site.nodes_config() != nodes
    assert "ann" not in accounts(site)["users"]


@pytest.mark.parametrize("mode", ["refuse", "drain", "end"])
def test_removing_the_queue_that_has_the_shares(mode):
    site = Pcs(queues={"cpu": SMALL, "fair": SMALL | SHARES})
    job = site.running_job(queue="fair")
    request = {"action": "remove_queue", "cluster": "c", "name": "fair", "running_jobs": mode}
    error = site.submit(request).error
    assert (error and error.reason) == ("JOBS_RUNNING" if mode == "refuse" else None)
    site.pass_time(3600)
    assert site.state(job) == ("ended" if mode == "end" else "running")
    assert ("a" in accounts(site)["accounts"]) == (mode != "end")

    if mode == "drain":
        site.finish(job)
        assert "a" not in accounts(site)["accounts"]
    assert len(site.region.all("pcs_queue")) == (2 if mode == "refuse" else 1)
    site.assert_settled()


def test_a_share_counts_its_jobs_in_every_queue_and_no_others():
    site = Pcs(queues={"cpu": SMALL | SHARES, "other": SMALL | SHARES})
    kept, job = site.running_job(share="a"), site.running_job(queue="other", share="b")
    fewer = SMALL | {"fair_share": {"shares": {"a": 1}, "default_share": "a"}}
    assert "the share b" in site.refuses(queues={"cpu": fewer, "other": fewer})
    site.accepts("end", queues={"cpu": fewer, "other": fewer})
    assert (site.state(kept), site.state(job)) == ("running", "ended")
    site.assert_settled()


def test_without_a_login_node_a_busy_node_may_hold_anyones_job():
    site = Pcs(users=BOTH, storage=HOME)
    site.running_job(user="bob")
    group = site.region.get("pcs_node_group", site.ids("c")["cluster.login_group"])
    instances.of_group(site.region, group)[0].notes["agent_lost"] = True
    assert "the user ann" in site.refuses(users=ONE)
