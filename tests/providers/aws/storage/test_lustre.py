"""Lustre and NFS servers, on the whole control plane."""

import pytest

from hpcplane.sandbox.cloud import ApiError
from hpcplane.store.views import list_retained
from tests.backends.aws.batch import BUCKET, allowed_bucket
from tests.backends.aws.drift import items
from tests.support.plane import ACCOUNT

A, B = "us-east-1a", "us-east-1b"
FILE_SYSTEM = "storage.work.file_system"


def spec(network=None, **fields):
    work = {"type": "lustre", "mounts": [{"path": "/work"}]} | fields
    return {"network": network or {"zones": [A], "internet": "public"}, "storage": {"work": work}}


def refusal(plane, wanted, cluster="lab"):
    operation = plane.submit({"action": "apply_cluster", "cluster": cluster, "spec": wanted})
    assert operation.state != "SUCCEEDED"
    return operation.error


def test_nodes_mount_it_by_its_mount_name_and_a_server_by_its_own(plane):
    wanted = spec() | {"queues": {"q": {}}}
    wanted["storage"]["nas"] = {"server": "10.1.2.3", "mounts": [{"path": "/nas"}]}
    plane.apply("lab", wanted)
    (lustre,) = (item.data for item in items(plane, "lustre"))
    assert (lustre["FileSystemTypeVersion"], lustre["StorageCapacity"]) == ("2.15", 1200)
    records = plane.store.records("lab", plane.cluster("lab").uid)
    user_data = records["queues.q.launch_template"].current.applied["user_data"]
    assert f"{lustre['DNSName']}@tcp:/{lustre['LustreConfiguration']['MountName']}" in user_data
    assert "10.1.2.3:" in user_data
    assert plane.cluster("lab").outputs["storage"]["nas"]["server"] == "10.1.2.3"


def test_it_grows_in_place_and_neither_shrinks_nor_moves(plane):
    plane.apply("lab", spec())
    id_ = plane.ids("lab")[FILE_SYSTEM]
    plane.apply("lab", spec(size_gib=2400))
    assert [(each.id, each.data["StorageCapacity"]) for each in items(plane, "lustre")] == [
        (id_, 2400)
    ]
    assert [change.address for change in plane.plan("lab", spec())] == ["spec.storage.work"]
    assert refusal(plane, spec(size_gib=1200)).reason == "WOULD_DELETE_DATA"
    assert refusal(plane, spec({"zones": [B]})).reason == "IMMUTABLE_FIELD"
    plane.apply("lab", spec(existing_id=id_))
    assert plane.ids("lab")[FILE_SYSTEM] == id_
    assert refusal(plane, spec(type="nfs")).reason == "WOULD_DELETE_DATA"


@pytest.mark.parametrize("unmounted", [False, True], ids=["with-the-cluster", "unmounted-first"])
def test_a_retained_one_keeps_its_link_and_just_the_network_that_it_stands_in(plane, unmounted):
    allowed_bucket(plane.aws("s3"))
    plane.apply("lab", spec({"zones": [A, B]}, s3_link=f"s3://{BUCKET}/in/"))
    if unmounted:
        plane.succeed("unmount_nas", "lab", name="work")
    result = plane.succeed("delete_cluster", "lab").result
    plane.pass_time(1800)
    (kept,) = list_retained(plane.store)
    assert (result["retained"], kept.account) == ([items(plane, "lustre")[0].id], ACCOUNT)
    others = sorted(item.id for item in plane.cloud.inventory() if item.id != kept.id)
    assert result["left_with"] == sorted(kept.left_with) == others
    left = sorted(item.type for item in plane.cloud.inventory())
    groups = ["security_group"] * 2  # Its own, and the nodes', which it names.
    assert left == ["data_repository_association", "lustre", *groups, "subnet", "vpc"]


def test_a_later_cluster_mounts_it_from_its_network_only(plane):
    plane.apply("lab", spec())
    ids = plane.ids("lab")
    plane.succeed("delete_cluster", "lab")
    id_, vpc = ids[FILE_SYSTEM], ids["network.vpc"]
    assert f"is in {vpc}" in refusal(plane, spec(existing_id=id_), "next").message
    place = {"VpcId": vpc, "AvailabilityZone": B, "CidrBlock": "10.0.200.0/24"}
    other = plane.aws("ec2").create_subnet(**place)["Subnet"]["SubnetId"]
    plane.now += 60

    def guest(*groups):
        existing = {"vpc_id": vpc, "subnet_ids": [other], "security_group_ids": [*groups]}
        return spec({"existing": existing, "check_endpoints": False}, existing_id=id_)

    assert "does not admit the nodes" in refusal(plane, guest(), "next").message
    plane.apply("next", guest(ids["network.node_security_group"]) | {"queues": {"q": {}}})
    plane.succeed("delete_cluster", "next")
    assert [item.id for item in items(plane, "lustre")] == [id_]


def test_a_link_needs_a_tagged_bucket_and_then_stays(plane):
    plane.aws("s3").create_bucket(Bucket="untagged")
    for bucket in ("untagged", "absent"):
        assert refusal(plane, spec(s3_link=f"s3://{bucket}")).reason == "NOT_ALLOWED"
    allowed_bucket(plane.aws("s3"))
    plane.apply("lab", spec(s3_link=f"s3://{BUCKET}"))
    for link in (None, f"s3://{BUCKET}/other"):
        assert refusal(plane, spec(s3_link=link)).reason == "IMMUTABLE_FIELD"


def test_a_broken_link_is_replaced_although_it_is_retained(plane):
    allowed_bucket(plane.aws("s3"))
    plane.apply("lab", spec(s3_link=f"s3://{BUCKET}"))
    (link,) = plane.cloud.world.region("123456789012", "us-east-1").all(
        "data_repository_association"
    )
    link.data["Lifecycle"] = "MISCONFIGURED"
    plane.succeed("repair_cluster", "lab")
    assert [each.data["Lifecycle"] for each in items(plane, link.type)] == ["AVAILABLE"]


def test_a_cluster_whose_lustre_was_refused_leaves_nothing(plane):
    def refuse(call, proceed):
        if call.operation == "CreateFileSystem":
            raise ApiError("ServiceLimitExceeded", "No room.")
        return proceed()

    plane.cloud.interceptors.append(refuse)
    assert refusal(plane, spec()).reason == "QUOTA_EXCEEDED"
    plane.succeed("delete_cluster", "lab")
    assert plane.cloud.inventory() == []
