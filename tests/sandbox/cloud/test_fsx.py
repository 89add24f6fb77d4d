import pytest

from tests.sandbox.cloud.helpers import refused, tcp


def lustre(aws, deployment="SCRATCH_2", **more):
    request = {
        "FileSystemType": "LUSTRE",
        "StorageCapacity": 1200,
        "SubnetIds": [aws.subnet_id],
        "LustreConfiguration": {"DeploymentType": deployment},
    }
    return aws.fsx.create_file_system(**request | more)["FileSystem"]["FileSystemId"]


def after(aws, key, seconds):
    aws.wait(seconds)
    return aws.fsx.describe_file_systems(FileSystemIds=[key])["FileSystems"][0]


def test_lustre_is_slow_defaults_to_an_old_version_and_pins_its_subnet(aws):
    key = lustre(aws)
    assert after(aws, key, 599)["Lifecycle"] == "CREATING"
    found = after(aws, key, 1)
    assert (found["Lifecycle"], found["FileSystemTypeVersion"]) == ("AVAILABLE", "2.10")
    assert found["LustreConfiguration"]["MountName"] != "fsx"
    aws.fsx.delete_file_system(FileSystemId=key)
    with refused("DependencyViolation"):
        aws.ec2.delete_subnet(SubnetId=aws.subnet_id)
    with refused("FileSystemNotFound"):
        after(aws, key, 120)


def test_token_replays_and_refuses_other_parameters(aws):
    assert lustre(aws, ClientRequestToken="t") == lustre(aws, ClientRequestToken="t")
    with refused("IncompatibleParameterError"):
        lustre(aws, ClientRequestToken="t", StorageCapacity=2400)


@pytest.mark.parametrize(
    "change",
    [
        {"StorageCapacity": 3600},
        {"deployment": "PERSISTENT_2"},
        {"SubnetIds": ["subnet-0123456789", "subnet-0123456788"]},
        {"FileSystemTypeVersion": "2.99"},
        {"ClientRequestToken": "t" * 64},
    ],
)
def test_bad_lustre_is_refused(aws, change):
    with refused("BadRequest"):
        lustre(aws, **change)


def test_port_988_must_have_been_open_for_a_moment(aws):
    groups = {"SecurityGroupIds": [aws.group_id]}
    with refused("InvalidNetworkSettings"):
        lustre(aws, **groups)
    aws.ec2.authorize_security_group_ingress(GroupId=aws.group_id, IpPermissions=tcp(988))
    with refused("InvalidNetworkSettings"):
        lustre(aws, **groups)
    aws.wait()
    assert lustre(aws, **groups)


def test_size_only_grows_and_takes_time(aws):
    key = aws.settled(lustre(aws, StorageCapacity=2400), 600)
    with refused("BadRequest", "increased"):
        aws.fsx.update_file_system(FileSystemId=key, StorageCapacity=1200)
    aws.fsx.update_file_system(FileSystemId=key, StorageCapacity=4800)
    assert [after(aws, key, s)["StorageCapacity"] for s in (0, 120)] == [2400, 4800]


def test_repository_links_need_a_recent_version_and_separate_paths(aws):
    old, new = lustre(aws), aws.settled(lustre(aws, FileSystemTypeVersion="2.15"), 600)

    def link(key, path):
        aws.fsx.create_data_repository_association(
            FileSystemId=key, FileSystemPath=path, DataRepositoryPath="s3://bucket"
        )

    with refused("BadRequest", "2.12"):
        link(old, "/a")
    link(new, "/a")
    with refused("BadRequest", "overlaps"):
        link(new, "/a/b")
    (found,) = aws.fsx.describe_data_repository_associations()["Associations"]
    aws.fsx.tag_resource(ResourceARN=found["ResourceARN"], Tags=[{"Key": "k", "Value": "v"}])
    assert len(aws.fsx.list_tags_for_resource(ResourceARN=found["ResourceARN"])["Tags"]) == 1
