from contextlib import nullcontext
from unittest.mock import patch

import pytest

from hpcplane.control.access.shared_networks import borrowed_from
from hpcplane.control.operations.begin import begin
from hpcplane.model.parsing import load_request
from hpcplane.providers.aws.network.security_group import rules_of
from hpcplane.store.views import list_old_defaults, list_retained
from tests.control.organisation.office import (
    PHYSICS,
    SHARING,
    create,
    just_before_begin_commits,
    office,
    outcome,
    paths,
    portal,
    refused,
)
from tests.control.scene import HOME, NETWORK, SCRATCH, details, existing, request, spec

TWO_ZONES = NETWORK | {"zones": ["us-east-1a", "us-east-1b"]}


def borrowing(cluster="lab", **fields):
    return request("create_cluster", cluster, spec=spec(**SHARING | fields))


@pytest.fixture
def net():
    plane = office()
    create(plane, "net", queues={}, network=TWO_ZONES)
    return plane


def test_thirty_classroom_clusters_share_one_network_and_all_expire():
    plane, script = office(OWNERS_ONLY="true", MAX_CLUSTERS_PER_OWNER="31"), portal()
    requests = script["requests_of_class"]("term-1")
    for body in reversed(requests):  # The network's own comes last.
        plane.send(body)
    plane.run()
    keys = {body["idempotency_key"] for body in requests}
    handouts = script["collect"](reversed(plane.events * 2), keys)
    (vpc,), _ = existing(plane, "vpc"), handouts.pop("classroom")
    assert {each["network"]["vpc_id"] for each in handouts.values()} == {vpc.id}
    assert len({each["queues"]["cpu"]["arn"] for each in handouts.values()}) == 30
    assert len({each["network"]["security_group_ids"][0] for each in handouts.values()}) == 30
    assert len(existing(plane, "nat_gateway")) == 1
    plane.pass_time(5 * 3600, sweep_every=1200)
    assert existing(plane) == []
    assert "FAILED" not in {each["state"] for each in details(plane, "Operation State Change")}


def test_a_network_in_use_is_neither_deleted_nor_cut_down(net):
    assert outcome(net.submit(borrowing(storage={"home": SCRATCH}), PHYSICS)) == "SUCCEEDED"
    assert net.cluster("lab").spec["network"].keys().isdisjoint({"existing"})
    assert (net.plan("lab"), net.drift("lab").findings) == ([], [])
    smaller = request("apply_cluster", "net", spec=spec(queues={}))
    for body in (request("delete_cluster", "net"), smaller):
        error = refused(net, body).error
        assert (error.reason, "shared by lab" in error.message) == ("NETWORK_IN_USE", True)
    net.apply("net", spec(network=TWO_ZONES, labels={"Team": "a"}))
    moved = request("apply_cluster", spec=spec(network={}))
    assert paths(refused(net, moved)) == ["spec.network.from_cluster"]
    net.succeed("delete_cluster", "lab")
    assert len(existing(net, "subnet")) == 2
    net.succeed("delete_cluster", "net")
    assert existing(net) == []


@pytest.mark.parametrize(
    ("slow", "outcomes"),
    [("lab", ["CLUSTER_DELETING", "SUCCEEDED"]), ("net", ["NETWORK_IN_USE", "SUCCEEDED"])],
)
def test_of_a_borrowers_create_and_the_lenders_delete_one_loses(net, slow, outcomes):
    bodies = sorted(
        [borrowing(), request("delete_cluster", "net")], key=lambda b: b["cluster"] != slow
    )
    keys = [net.send(body).idempotency_key for body in bodies]
    pending = just_before_begin_commits(
        net, lambda: net.invoke("begin", begin, {"key": keys[1], "step": {}})
    )
    assert [outcome(net.wait(key)) for key in keys] == outcomes
    assert (pending, len(existing(net, "vpc"))) == ([], slow == "net")


def test_an_expired_lender_takes_no_more_borrowers_and_goes_after_the_last():
    plane = office()
    create(plane, "net", queues={}, expiry={"after": "1h"})
    plane.submit(borrowing(queues={}))
    plane.pass_time(3 * 3600, sweep_every=1800)
    assert plane.cluster("net").state == "READY"
    assert outcome(refused(plane, borrowing("late"))) == "CLUSTER_DELETING"
    plane.succeed("delete_cluster", "lab")
    plane.pass_time(600)
    assert (plane.cluster("net"), existing(plane)) == (None, [])


def test_a_lenders_delete_leaves_what_a_borrowers_retained_lustre_stands_in(net):
    net.submit(borrowing(queues={}, storage={"home": HOME | {"type": "lustre"}}))
    for name in ("lab", "net"):
        net.succeed("delete_cluster", name)
    net.pass_time(900)
    left = existing(net)
    groups = ["security_group"] * 2
    assert sorted(each.type for each in left) == ["lustre", *groups, "subnet", "vpc"]
    (kept,) = list_retained(net.store)
    assert {kept.id, *kept.left_with} == {each.id for each in left}


def test_a_borrower_is_held_to_the_rules_of_its_lenders_way_out(net):
    rdma = {"cpu": {"instance_types": ["c5n.18xlarge"], "interconnect": "rdma"}}
    assert paths(refused(net, borrowing(queues=rdma))) == ["spec.queues.cpu.interconnect"]
    net.submit(borrowing())
    job = net.submit(request("submit_job", job={"command": "true", "nodes": 2}))
    assert "no public address" in job.error.message

    create(net, "closed", network=NETWORK | {"internet": "none"})
    verified = borrowing("other", network={"from_cluster": "closed"}, verify=True)
    assert paths(refused(net, verified)) == ["spec.verify"]


def test_a_public_login_address_needs_a_subnet_that_the_internet_reaches(net):
    create(net, "private", queues={}, network=NETWORK | {"internet": "nat"})
    public = {"scheduler": {"type": "slurm"}, "login": {"public_address": True}}
    behind_nat = borrowing(network={"from_cluster": "private"}, **public)
    assert paths(refused(net, behind_nat)) == ["spec.login.public_address"]
    assert outcome(net.submit(borrowing(**public) | {"dry_run": True})) == "SUCCEEDED"


def test_a_lender_that_does_not_fit_is_named_with_the_remedy(net):
    net.submit(borrowing("first", queues={}), PHYSICS)
    for fields, words in [
        ({"network": {"from_cluster": "absent"}}, "Create it first"),
        ({"network": {"from_cluster": "lab"}}, "itself"),
        ({"network": {"from_cluster": "first"}}, "shares the network of net"),
        ({"region": "us-west-2"}, "Set region: us-east-1"),
    ]:
        error = refused(net, borrowing(**fields)).error
        assert (error.path, words in error.message) == ("spec.network.from_cluster", True)


@pytest.mark.parametrize(
    "other",
    [
        {"cidr": "10.9.0.0/16"},
        {"existing": {"vpc_id": "vpc-01234567", "subnet_ids": ["subnet-01234567"]}},
    ],
)
def test_other_network_fields_are_refused_offline(other):
    errors = load_request(borrowing(network={"from_cluster": "net", **other})).check()
    assert [error.path for error in errors] == [f"spec.network.{next(iter(other))}"]


def admitted(plane, group):
    (found,) = plane.aws("ec2").describe_security_groups(GroupIds=[group])["SecurityGroups"]
    return {rule["peer"] for rule in rules_of(found, "ingress")}


@pytest.mark.parametrize("old", [False, True], ids=["new", "released"])
def test_on_a_closed_network_a_borrower_reaches_the_endpoints_and_no_other_cluster(old):
    plane = office()
    with patch("hpcplane.model.old_defaults.noted", lambda _, c, *__: c) if old else nullcontext():
        create(plane, "net", network=NETWORK | {"internet": "none"}, storage={"home": HOME})
    lent = plane.ids("net")
    endpoints, theirs = (lent[f"network.{n}_security_group"] for n in ("endpoint", "node"))
    if old:
        assert (admitted(plane, endpoints), plane.plan("net")) == ({theirs}, [])
        assert "update_defaults" in refused(plane, borrowing()).error.message
        plane.succeed("update_defaults", "net")
    (own,) = plane.submit(borrowing()).result["outputs"]["network"]["security_group_ids"]
    assert admitted(plane, endpoints) == {"10.0.0.0/16"}
    assert (admitted(plane, own), admitted(plane, theirs)) == ({"self"}, {"self"})
    assert admitted(plane, lent["storage.home.security_group"]) == {theirs} != {own}
    assert list_old_defaults(plane.store) == []


def test_a_released_borrower_of_a_closed_network_is_warned_of():
    plane = office()
    create(plane, "net", network=NETWORK | {"internet": "none"})
    lent = borrowed_from(plane.store.cluster("net"))
    lent.existing.security_group_ids.append(plane.ids("net")["network.node_security_group"])
    with patch("hpcplane.control.access.shared_networks.borrowed_from", return_value=lent):
        plane.submit(borrowing())
    ((cluster, harm, _),) = list_old_defaults(plane.store)
    assert (cluster, "security group of net" in harm, plane.plan("lab")) == ("lab", True, [])


@pytest.mark.parametrize(
    "place",
    [
        {"scheduler": {"type": "slurm"}},
        {"provider": "google", "region": "us-central1"},
        {"provider": "alibaba", "region": "cn-hangzhou"},
        {"provider": "alibaba", "region": "cn-hangzhou", "scheduler": {"type": "lingjun"}},
    ],
    ids=["pcs", "google", "ehpc", "lingjun"],
)
def test_every_back_end_can_share(place):
    plane, queues = office(), {"queues": {} if "lingjun" in str(place) else {"cpu": {}}}
    outputs = [
        plane.apply(name, place | queues | more).result["outputs"]
        for name, more in (("net", {}), ("lab", SHARING))
    ]
    assert len({each.get("network", each)["vpc_id"] for each in outputs}) == 1
    for name in ("lab", "net"):
        plane.succeed("delete_cluster", name)
