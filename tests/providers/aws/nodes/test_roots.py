"""Which file systems' roots the launch templates open."""

import base64
from unittest.mock import patch

import pytest

from hpcplane.providers.aws.nodes.boot import unpacked
from tests.backends.aws.batch import BUCKET, allowed_bucket
from tests.support.plane import Plane


def user_data(plane, cluster):
    id_ = plane.ids(cluster)["queues.cpu.launch_template"]
    answer = plane.aws("ec2").describe_launch_template_versions(LaunchTemplateId=id_)
    text = answer["LaunchTemplateVersions"][0]["LaunchTemplateData"]["UserData"]
    return unpacked(base64.b64decode(text).decode())


def opens(plane, cluster):
    return "hpcplane-open" in user_data(plane, cluster)


@pytest.mark.parametrize("scheduler", ["batch", "slurm"])
def test_only_the_cluster_that_made_a_file_system_opens_it_and_never_at_home(scheduler):
    plane = Plane(page_size=None)

    def apply(cluster, path, network, **storage):
        spec = {
            "scheduler": {"type": scheduler},
            "network": network,
            "storage": {"s": {"mounts": [{"path": path}], **storage}},
            "queues": {"cpu": {"instance_types": ["c5.large"], "max_nodes": 1}},
        }
        plane.apply(cluster, spec)
        return opens(plane, cluster)

    own, borrowed = {"zones": ["us-east-1a"], "internet": "public"}, {"from_cluster": "maker"}
    assert apply("maker", "/work", own)
    id_ = plane.ids("maker")["storage.s.file_system"]
    assert apply("maker", "/work", own, existing_id=id_)
    plane.aws("ec2").authorize_security_group_ingress(
        GroupId=plane.ids("maker")["storage.s.security_group"],
        IpPermissions=[{"IpProtocol": "-1", "IpRanges": [{"CidrIp": "10.0.0.0/16"}]}],
    )
    assert not apply("guest", "/work", borrowed, existing_id=id_)
    assert not apply("homes", "/home", own)


@pytest.mark.parametrize(
    ("path", "linked", "opened"),
    [("/work", True, True), ("/work", False, False), ("/opt", True, False)],
    ids=["born-linked", "linked-later", "once-closed"],
)
def test_files_in_a_root_are_taken_for_s3s_only_if_nothing_else_came_first(path, linked, opened):
    plane, link = Plane(page_size=None), {"s3_link": f"s3://{BUCKET}"}
    allowed_bucket(plane.aws("s3"))
    for at, fields in ((path, link if linked else {}), ("/work", link), ("/data", link)):
        storage = {"s": {"type": "lustre", "mounts": [{"path": at}], **fields}}
        plane.apply("lab", {"storage": storage, "queues": {"cpu": {}}})
    assert ("relatime,flock\\ts3\\n" in user_data(plane, "lab")) == opened


def test_a_refresh_does_not_open_a_linked_root_that_an_earlier_release_made():
    plane = Plane(page_size=None)
    allowed_bucket(plane.aws("s3"))
    storage = {"type": "lustre", "mounts": [{"path": "/work"}], "s3_link": f"s3://{BUCKET}"}
    # It stored no such choice.
    with patch("hpcplane.providers.aws.storage.lustre_choices.keeps_root_closed"):
        plane.apply("lab", {"storage": {"s": storage}, "queues": {"cpu": {}}})
    assert "born_linked" not in plane.store.cluster("lab").choices["storage"]["s"]
    plane.succeed("refresh_nodes", "lab")
    assert "relatime,flock\\t\\n" in user_data(plane, "lab")
