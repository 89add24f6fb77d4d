"""What is chosen for a Slurm cluster, and what is refused before anything is touched."""

import pytest

from hpcplane.engine.blueprint import resolve
from hpcplane.engine.design import Design
from hpcplane.engine.kind import Owner
from hpcplane.model.errors import RefusedError
from hpcplane.model.spec import Spec
from hpcplane.providers.aws.nodes.boot import unpacked
from hpcplane.providers.aws.pcs.provider import PROVIDER
from tests.providers.aws.pcs.hand_made import HandMade
from tests.providers.aws.pcs.site import HOME, KEY, SMALL, Site, slurm

OWNER = Owner("test", "demo", "0123456789ab")


@pytest.fixture(scope="module")
def site():
    return Site(throttling=False)


@pytest.fixture
def design(site):
    def design(before=None, **fields):
        spec = Spec.model_validate(slurm(region="us-east-1", **fields))
        cloud = PROVIDER.connect(site.services().deployment, spec)
        return Design(OWNER, spec, PROVIDER.choose(cloud, OWNER, spec, before))

    return design


@pytest.fixture
def refusals(design):
    def refusals(before=None, **fields):
        with pytest.raises(RefusedError) as caught:
            design(before, **fields)
        return {e.path.removeprefix("spec."): e.message for e in caught.value.error.all()}

    return refusals


def properties(design, address):
    resource = PROVIDER.blueprint(design).resources[address]
    return resolve(resource.properties, lambda ref: ref.address)


def nodes(count):
    return {"cpu": SMALL | {"max_nodes": count}}


@pytest.mark.parametrize(("count", "size"), [(31, "SMALL"), (32, "MEDIUM"), (512, "LARGE")])
def test_size_comes_from_the_node_count_with_the_login_node(design, count, size):
    assert design(queues=nodes(count)).choices["size"] == size


def test_what_the_controller_cannot_hold_or_become_is_refused(design, refusals):
    assert "2049 nodes" in refusals(queues=nodes(2048))["queues"]
    small = design(queues=nodes(20))
    assert "larger scheduler.size" in refusals(small, queues=nodes(32))["queues"]
    swapped = {"cpu": {"instance_types": ["m5.large"], "max_nodes": 20}}
    assert "would count 41" in refusals(small, queues=swapped)["queues"]
    scheduler = {"type": "slurm", "size": "medium"}
    assert refusals(small, scheduler=scheduler).keys() == {"scheduler.size"}
    older = {"type": "slurm", "version": "25.05"}
    found = refusals(small, scheduler=older, network={"zones": ["us-east-1b"]})
    assert found.keys() == {"scheduler.version", "network.zones"}


def test_types_share_the_maximum_and_fill_the_minimum_in_order(design):
    queue = {"instance_types": ["c5.xlarge", "g5.2xlarge", "m5.large"], "min_nodes": 4}
    chosen = design(queues={"mixed": queue | {"max_nodes": 8}}).choices["queues"]["mixed"]
    assert [(g["min_nodes"], g["max_nodes"]) for g in chosen["groups"]] == [(3, 3), (1, 3), (0, 2)]
    shape = {"type": "g5.2xlarge", "vcpus": 4, "memory_mib": 32768, "gpus": 1}
    assert (chosen["max_nodes"], chosen["shapes"][1]) == (8, shape)


def test_every_bad_type_is_reported_together(refusals):
    queues = {
        "typo": {"instance_types": ["c5.large", "c5.huge"]},
        "mixed": {"instance_types": ["c5.large", "c7g.large"]},
        "few": {"instance_types": ["c5.4xlarge"], "max_vcpus": 4},
    }
    assert refusals(queues=queues, login={"instance_type": "m0.large"}).keys() == {
        "queues.typo.instance_types.1",
        "queues.mixed.instance_types",
        "queues.few.max_vcpus",
        "login.instance_type",
    }


def test_a_new_image_replaces_nothing_until_slurm_is_upgraded(site, design):
    first = design(queues={"arm": {"instance_types": ["c7g.large"]}, "any": {}})
    assert first.choices["queues"]["arm"]["image"]["architecture"] == "arm64"
    site.region.notes["pcs_image_release"] = 2
    queues = first.spec.model_dump(exclude_unset=True)["queues"]
    calls = len(site.cloud.calls)
    assert design(first, queues=queues).choices == first.choices
    assert len(site.cloud.calls) == calls
    upgraded = design(first, queues=queues, scheduler={"type": "slurm", "version": "26.05"})
    assert upgraded.choices["login"]["image"] != first.choices["login"]["image"]


def test_accounting_is_on_where_needed_and_then_stays_on(design):
    plain = properties(design(), "cluster.pcs_cluster")
    assert (plain["accounting"], plain["settings"]["MinJobAge"]) == (False, "900")
    shared = design(queues={"cpu": SMALL | {"fair_share": {"shares": {"a": 1}}}})
    assert shared.choices["accounting"]
    assert design(shared).choices["accounting"]
    assert not design(shared, scheduler={"type": "slurm", "accounting": False}).choices[
        "accounting"
    ]


def test_uids_stay_and_are_not_handed_on(design, refusals):
    first = design(storage=HOME, users={"user1": {}, "user2": {}})
    uids = first.choices["uids"]
    assert design(storage=HOME, users={"user2": {}}).choices["uids"] == {"user2": uids["user2"]}
    assert design(first, storage=HOME, users={"user3": {}}).choices["uids"].items() > uids.items()
    clashing = design(storage=HOME, users={"user1": {}, "user2": {"uid": uids["user1"]}})
    assert len(set(clashing.choices["uids"].values())) == 2
    users = {"user1": {"uid": 5000}, "user2": {}, "user3": {"uid": uids["user2"]}}
    assert refusals(first, storage=HOME, users=users).keys() == {
        "users.user1.uid",
        "users.user3.uid",
    }


def test_a_new_key_or_port_changes_no_compute_node_and_a_port_no_login_node(design):
    first = design(storage=HOME, users={"user1": {}})
    keyed = design(first, storage=HOME, users={"user1": {"ssh_keys": [KEY]}})
    service = {"port": 22, "source_cidrs": ["10.9.0.0/16"]}
    opened = design(first, storage=HOME, users={"user1": {}}, login={"services": [service]})

    def changed(other):
        old, new = (PROVIDER.blueprint(each).resources for each in (first, other))
        return {address for address in new if old[address] != new[address]}

    assert changed(keyed) == {"cluster.login_template"}
    assert changed(opened) == {"cluster.login_security_group"}


def test_mounts_scripts_and_applications_reach_only_their_role(design):
    mounts = [{"path": "/work", "roles": ["compute"]}, {"path": "/web", "roles": ["login"]}]
    made = design(
        storage={"filer": {"server": "filer.example.com", "mounts": mounts}},
        applications=[{"name": "emacs", "roles": ["login"]}],
        post_install=[{"url": "https://example.com/tune.sh", "roles": ["compute"]}],
    )
    words = ("/work", "tune.sh", "/web", "emacs")
    for address, expected in (
        ("queues.cpu.launch_template", words[:2]),
        ("cluster.login_template", words[2:]),
    ):
        text = unpacked(properties(made, address)["user_data"])
        assert tuple(word for word in words if word in text) == expected


def test_nodes_may_read_the_directorys_secret_and_no_other(design):
    directory = {
        "servers": ["ldaps://ldap.example.com"],
        "base_dn": "dc=example",
        "bind_dn": "cn=reader",
        "password_secret": "hpcplane/directory/ldap",
    }
    made = design(storage=HOME, directory=directory, network={"internet": "none"})
    (policy,) = properties(made, "cluster.node_role")["policies"].values()
    (statement,) = (each for each in policy["Statement"] if "secretsmanager" in str(each))
    arn = "arn:aws:secretsmanager:us-east-1:123456789012:secret:hpcplane/directory/ldap-??????"
    assert statement["Resource"] == arn
    assert "network.endpoints.secretsmanager" in PROVIDER.blueprint(made).resources


def test_rdma_keeps_a_queue_to_one_subnet_and_a_placement_group(design):
    mpi = {"instance_types": ["c5n.18xlarge"], "interconnect": "rdma", "hyper_threading": False}
    made = design(network={}, queues={"mpi": mpi})
    (subnet,) = properties(made, "queues.mpi.node_groups.c5n-18xlarge")["subnets"]
    template = properties(made, "queues.mpi.launch_template")
    assert [(i["InterfaceType"], i["SubnetId"]) for i in template["interfaces"]] == [
        ("efa", subnet)
    ]
    assert template["placement"] == {"GroupName": "queues.mpi.placement_group"}


def test_security_groups_that_would_cut_slurm_off_are_refused(site, design, refusals):
    theirs = HandMade(site.aws, lambda seconds: setattr(site, "now", site.now + seconds))
    shut = site.aws("ec2").create_security_group(VpcId=theirs.vpc, GroupName="x", Description="x")
    site.now += 10

    def joining(group):
        ids = {"vpc_id": theirs.vpc, "subnet_ids": [theirs.subnet], "security_group_ids": [group]}
        return {"existing": ids, "check_endpoints": False}

    assert design(network=joining(theirs.door)).choices["controller_zone"] == "us-east-1a"
    found = refusals(network=joining(shut["GroupId"]))
    assert "6817" in found["network.existing.security_group_ids"]


def test_lustre_and_a_queue_with_rdma_end_up_in_one_zone_whichever_comes_first(design):
    mpi = {"instance_types": ["c5n.18xlarge"], "interconnect": "rdma"}
    network, storage = {"zones": ["us-east-1a", "us-east-1b"]}, {"work": {"type": "lustre"}}
    there = {"mpi": mpi | {"zones": ["us-east-1b"]}}
    first = design(network=network, queues=there)
    queue_first = design(first, network=network, queues={"mpi": mpi}, storage=storage)
    assert [each["zone"] for each in queue_first.choices["storage"].values()] == ["us-east-1b"]
    later = design(queue_first, network=network, queues={"late": mpi}, storage=storage)
    assert later.choices["queues"]["late"]["groups"][0]["zones"] == ["us-east-1b"]
