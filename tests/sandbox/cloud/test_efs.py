import pytest

from tests.sandbox.cloud.helpers import refused


@pytest.fixture
def system(aws):
    return aws.settled({"FileSystemId": aws.efs.create_file_system()["FileSystemId"]})


def test_repeated_token_is_an_error_that_carries_the_id(aws):
    made = aws.efs.create_file_system(CreationToken="t", Encrypted=False)
    assert (made["LifeCycleState"], made["Encrypted"]) == ("creating", True)
    with pytest.raises(aws.efs.exceptions.FileSystemAlreadyExists) as caught:
        aws.efs.create_file_system(CreationToken="t")
    assert caught.value.response["FileSystemId"] == made["FileSystemId"]
    with refused("IncorrectFileSystemLifeCycleState"):
        aws.efs.create_mount_target(FileSystemId=made["FileSystemId"], SubnetId=aws.subnet_id)


def test_one_mount_target_per_zone_in_one_vpc(aws, system):
    aws.efs.create_mount_target(**system, SubnetId=aws.subnet_id)
    for subnet in (aws.subnet(aws.vpc_id, 1), aws.subnet(aws.vpc(), zone="us-east-1b")):
        with refused("MountTargetConflict"):
            aws.efs.create_mount_target(**system, SubnetId=subnet)
    with refused("SubnetNotFound"):
        aws.efs.create_mount_target(**system, SubnetId="subnet-0123456789")


def test_mount_target_is_slow_and_pins_its_file_system_subnet_and_group(aws, system):
    made = aws.efs.create_mount_target(
        **system, SubnetId=aws.subnet_id, SecurityGroups=[aws.group_id]
    )
    target = {"MountTargetId": made["MountTargetId"]}
    aws.wait(89)
    with refused("IncorrectMountTargetState"):
        aws.efs.modify_mount_target_security_groups(**target, SecurityGroups=[aws.group_id])
    aws.wait(1)
    assert (
        aws.efs.describe_mount_targets(**system)["MountTargets"][0]["LifeCycleState"] == "available"
    )
    assert aws.efs.describe_mount_target_security_groups(**target)["SecurityGroups"] == [
        aws.group_id
    ]
    aws.efs.delete_mount_target(**target)
    with refused("FileSystemInUse"):
        aws.efs.delete_file_system(**system)
    with refused("DependencyViolation"):
        aws.ec2.delete_subnet(SubnetId=aws.subnet_id)
    with refused("DependencyViolation"):
        aws.ec2.delete_security_group(GroupId=aws.group_id)
    aws.wait(20)
    aws.settled(aws.efs.delete_file_system(**system))
    with refused("FileSystemNotFound"):
        aws.efs.describe_file_systems(**system)


def test_access_point_token_and_depth_are_checked(aws, system):
    aws.efs.create_access_point(**system, ClientToken="t")
    with refused("AccessPointAlreadyExists"):
        aws.efs.create_access_point(**system, ClientToken="t")
    with refused("BadRequest"):
        aws.efs.create_access_point(**system, RootDirectory={"Path": "/a/b/c/d/e"})
    assert len(aws.efs.describe_access_points(**system)["AccessPoints"]) == 1


def test_throughput_tags_and_backups_can_change(aws, system):
    key = system["FileSystemId"]
    with refused("BadRequest"):
        aws.efs.update_file_system(**system, ThroughputMode="provisioned")
    aws.efs.update_file_system(**system, ThroughputMode="elastic")
    aws.efs.tag_resource(ResourceId=key, Tags=[{"Key": k, "Value": "v"} for k in ("Name", "x")])
    aws.efs.untag_resource(ResourceId=key, TagKeys=["x"])
    (found,) = aws.efs.describe_file_systems()["FileSystems"]
    assert (found["ThroughputMode"], found["Name"], len(found["Tags"])) == ("elastic", "v", 1)
    with refused("PolicyNotFound"):
        aws.efs.describe_backup_policy(**system)
    aws.efs.put_backup_policy(**system, BackupPolicy={"Status": "ENABLED"})
    assert aws.efs.describe_backup_policy(**system)["BackupPolicy"] == {"Status": "ENABLED"}
