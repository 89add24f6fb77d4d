"""Lustre has no authentication, so its security group alone decides who can mount it."""

from ipaddress import IPv4Network

import pytest

from hpcplane.model import old_defaults
from hpcplane.providers.aws.network.security_group import admits_tcp, rules_of
from hpcplane.providers.aws.storage.lustre_choices import choose_lustre
from hpcplane.providers.aws.stored import StorageChoices
from hpcplane.store.views import list_old_defaults, list_retained
from tests.control.scene import job_status, start_job
from tests.providers.aws.brought.site import Site, mounted, rule

FILE_SYSTEM, GROUP = "storage.data.file_system", "storage.data.lustre_security_group"
NODES = "network.node_security_group"
LUSTRE = mounted(type="lustre")


@pytest.fixture
def site():
    return Site("batch")


def peers(site, group, direction="ingress"):
    (found,) = site.ec2.describe_security_groups(GroupIds=[group])["SecurityGroups"]
    return {each["peer"] for each in rules_of(found, direction) if admits_tcp(each, 988)}


def guest(site, network, id_, **existing):
    network = {"existing": network["existing"] | existing}
    return site.spec(network=network, storage=mounted(type="lustre", existing_id=id_))


def refusal(site, spec):
    operation = site.plane.submit({"action": "apply_cluster", "cluster": "next", "spec": spec})
    assert operation.error.path == "spec.storage.data.existing_id"
    assert site.plane.cluster("next") is None
    return operation.error.message


def as_released(site, monkeypatch, **fields):
    def unmarked(*arguments):
        chosen = choose_lustre(*arguments).as_json()
        return StorageChoices(**{key: chosen[key] for key in chosen.keys() - {"by_group"}})

    with monkeypatch.context() as earlier:
        earlier.setattr(old_defaults, "noted", lambda _, choices, *__, **___: choices)
        earlier.setattr("hpcplane.providers.aws.storage.choices.choose_lustre", unmarked)
        site.apply(**fields)
    return site.plane.ids("lab")


def warned(site):
    return any("Lustre" in harm for _, harm, _ in list_old_defaults(site.plane.store))


@pytest.mark.parametrize("own_vpc", [False, True], ids=["existing", "own"])
def test_it_admits_the_clusters_nodes_and_no_neighbour(site, own_vpc):
    site.apply(storage=LUSTRE, **({} if own_vpc else {"network": site.network()}))
    ids, outputs = site.plane.ids("lab"), site.plane.cluster("lab").outputs["network"]
    assert peers(site, ids[GROUP]) == {"self", ids[NODES]}
    beside = {"existing": {key: outputs[key] for key in ("vpc_id", "subnet_ids")}}
    assert "does not admit the nodes" in refusal(site, guest(site, beside, ids[FILE_SYSTEM]))
    assert not warned(site)


def test_its_servers_can_call_the_nodes_back(site):
    site.apply(network=site.network(), storage=LUSTRE)
    ids = site.plane.ids("lab")
    assert "10.9.0.0/24" in peers(site, ids[NODES])
    ranges = [IPv4Network(peer) for peer in peers(site, ids[GROUP], "egress") - {"self"}]
    assert any(IPv4Network("10.9.0.0/16").subnet_of(each) for each in ranges)


def test_it_admits_the_groups_that_users_bring_and_leaves_them_unchanged(site):
    network, group = site.network_with_group()
    site.ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=rule(988, "10.9.0.0/24"))
    before = peers(site, group)
    site.apply(network=network, storage=LUSTRE)
    ids = site.plane.ids("lab")
    assert peers(site, ids[GROUP]) == {"self", group}
    assert site.plane.succeed("delete_cluster", "lab").result["left_with"] == [ids[GROUP]]
    assert peers(site, group) == before


def test_a_retained_one_keeps_the_nodes_group_which_a_later_cluster_joins(site):
    network, plane = site.network(), site.plane
    theirs = {each.id for each in plane.cloud.inventory()}
    site.apply(network=network, storage=LUSTRE)
    ids = plane.ids("lab")
    plane.succeed("delete_cluster", "lab")
    remedy = f"{ids[NODES]} in network.existing.security_group_ids"
    assert remedy in refusal(site, guest(site, network, ids[FILE_SYSTEM]))
    plane.apply("next", guest(site, network, ids[FILE_SYSTEM], security_group_ids=[ids[NODES]]))
    plane.succeed("delete_cluster", "next")
    plane.pass_time(1800)
    (kept,) = list_retained(plane.store)
    assert {*kept.left_with} == {ids[GROUP], ids[NODES]}
    assert {each.id for each in plane.cloud.inventory()} - theirs == {kept.id, *kept.left_with}


def test_a_delete_ends_although_a_guests_retained_lustre_names_its_group(site):
    network, plane = site.network(), site.plane
    theirs = {each.id for each in plane.cloud.inventory()}
    site.apply(network=network, storage=mounted(type="lustre", retain=False))
    joined = {"existing": network["existing"] | {"security_group_ids": [plane.ids("lab")[NODES]]}}
    plane.apply("next", site.spec(network=joined, storage=LUSTRE))
    for name in ("next", "lab"):
        plane.succeed("delete_cluster", name)
    plane.pass_time(1800)
    listed = {id_ for kept in list_retained(plane.store) for id_ in (kept.id, *kept.left_with)}
    assert {each.id for each in plane.cloud.inventory()} - theirs == listed


def test_its_owner_can_admit_another_cluster_with_a_rule_that_drift_ignores(site):
    network, plane = site.network(), site.plane
    fields = {"network": network, "drift": {"ignore": [{"address": GROUP, "field": "ingress"}]}}
    site.apply(storage=LUSTRE, network=network)
    plane.apply("next", site.spec(network=network))
    ids, theirs = plane.ids("lab"), plane.ids("next")[NODES]
    ports = {"IpProtocol": "tcp", "FromPort": 988, "ToPort": 988}
    site.ec2.authorize_security_group_ingress(
        GroupId=ids[GROUP], IpPermissions=[ports | {"UserIdGroupPairs": [{"GroupId": theirs}]}]
    )
    plane.apply("next", guest(site, network, ids[FILE_SYSTEM]))
    site.apply(storage=LUSTRE, labels={"team": "a"}, **fields)
    plane.succeed("repair_cluster", "lab")
    assert theirs in peers(site, ids[GROUP])


def test_an_older_one_is_warned_of_and_changes_only_with_update_defaults(site, monkeypatch):
    network, plane = site.network(), site.plane
    ids = as_released(site, monkeypatch, network=network, storage=LUSTRE)
    assert plane.plan("lab", site.spec(network=network, storage=LUSTRE)) == []
    more = {"more": {"type": "lustre", "mounts": [{"path": "/more"}]}}
    site.apply(network=network, storage=LUSTRE | more)
    assert peers(site, ids[GROUP]) == {"self", "10.9.0.0/24", "10.9.1.0/24"}
    closed = {"self", ids[NODES]}
    assert peers(site, plane.ids("lab")["storage.more.lustre_security_group"]) == closed
    assert warned(site)

    job, seen = start_job(plane), []

    def watch(call, proceed):
        answer = proceed()
        if call.operation.endswith("SecurityGroupIngress"):
            seen.append(call.operation)
        return answer

    plane.cloud.interceptors.append(watch)
    plane.succeed("update_defaults", "lab")
    # The nodes are admitted at every moment.
    assert seen == ["AuthorizeSecurityGroupIngress", "RevokeSecurityGroupIngress"]
    assert (peers(site, ids[GROUP]), warned(site)) == (closed, False)
    assert job_status(plane, job) == "RUNNING"
    plane.cloud.end_job(job)
    plane.pass_time(600)
    assert plane.ids("lab")[FILE_SYSTEM] == ids[FILE_SYSTEM]
    assert ids[NODES] in plane.succeed("delete_cluster", "lab").result["left_with"]


def test_neither_update_defaults_nor_a_rename_cuts_off_another_cluster(site, monkeypatch):
    network, plane = site.network(), site.plane
    ids = as_released(site, monkeypatch, network=network, storage=LUSTRE)
    plane.apply("next", guest(site, network, ids[FILE_SYSTEM]))
    plane.succeed("update_defaults", "lab")
    renamed = {"work": LUSTRE["data"] | {"existing_id": ids[FILE_SYSTEM]}}
    site.apply(network=network, storage=renamed)
    assert "10.9.0.0/24" in peers(site, ids[GROUP])
    assert warned(site)
    plane.succeed("unmount_nas", "next", name="data")
    plane.succeed("update_defaults", "lab")
    assert (peers(site, ids[GROUP]), warned(site)) == ({"self", ids[NODES]}, False)


def test_the_nodes_group_lets_it_call_a_guest_back_after_its_owner_unmounts_it(site):
    network, plane = site.network(), site.plane
    site.apply(network=network, storage=LUSTRE)
    ids = plane.ids("lab")
    plane.apply("next", guest(site, network, ids[FILE_SYSTEM], security_group_ids=[ids[NODES]]))
    plane.succeed("unmount_nas", "lab", name="data")
    site.apply(network=network, labels={"team": "a"})
    plane.succeed("delete_cluster", "lab")
    assert "10.9.0.0/24" in peers(site, ids[NODES])


def test_nor_does_update_defaults_while_the_entry_is_leaving(site, monkeypatch):
    network, plane = site.network(), site.plane
    ids = as_released(site, monkeypatch, network=network, storage=LUSTRE)
    plane.apply("next", guest(site, network, ids[FILE_SYSTEM]))
    start_job(plane)
    plane.succeed("unmount_nas", "lab", name="data")
    plane.succeed("update_defaults", "lab")
    site.apply(network=network, storage=mounted(type="lustre", existing_id=ids[FILE_SYSTEM]))
    assert "10.9.0.0/24" in peers(site, ids[GROUP])
    assert warned(site)


def test_nor_does_it_close_a_replaced_one_that_another_cluster_mounts(site, monkeypatch):
    network, plane = site.network(), site.plane
    large = mounted(type="lustre", size_gib=2400)
    ids = as_released(site, monkeypatch, network=network, storage=large)
    plane.apply("next", guest(site, network, ids[FILE_SYSTEM]))
    small = site.spec(network=network, storage=mounted(type="lustre", size_gib=1200))
    plane.apply("lab", small, delete_data=True)
    plane.pass_time(900)
    plane.succeed("update_defaults", "lab")
    assert "10.9.0.0/24" in peers(site, ids[GROUP])
    assert warned(site)


def test_retained_lists_its_parts_in_an_order_in_which_they_can_be_deleted(site):
    site.apply(storage=LUSTRE)
    ids = site.plane.ids("lab")
    site.plane.succeed("delete_cluster", "lab")
    (kept,) = list_retained(site.plane.store)
    order = (GROUP, NODES, "network.subnets.us-east-1a", "network.vpc")
    assert kept.to_delete.endswith(f"Then delete {', '.join(ids[each] for each in order)}.")


@pytest.mark.parametrize("other", [{}, {"server": "10.9.0.5"}])
def test_it_can_call_a_guest_back_after_its_entry_is_given_other_storage(site, other):
    site.apply(network=(network := site.network()), storage=LUSTRE)
    site.plane.apply("lab", site.spec(network=network, storage=mounted(**other)), delete_data=True)
    assert "10.9.0.0/24" in peers(site, site.plane.ids("lab")[NODES])
