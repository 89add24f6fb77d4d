"""Reads from EFS, which has no filters: a describe takes one id or lists everything."""

from hpcplane.engine.kind import Phase
from hpcplane.model.base import Json
from hpcplane.providers.aws.cloud import Aws

NFS_PORT = 2049

_ABSENT = frozenset({"FileSystemNotFound", "MountTargetNotFound"})
_PHASES = {"available": Phase.READY, "error": Phase.FAILED, "deleting": Phase.DELETING}


def phase(item: Json) -> Phase:
    return _PHASES.get(item["LifeCycleState"], Phase.PENDING)


def file_systems(aws: Aws, **which: str) -> list[Json]:
    return _describe(aws, "describe_file_systems", "FileSystems", which)


def mount_targets(aws: Aws, **which: str) -> list[Json]:
    return _describe(aws, "describe_mount_targets", "MountTargets", which)


def security_groups(aws: Aws, mount_target_id: str) -> list[str]:
    answer = aws.call(
        "efs",
        "describe_mount_target_security_groups",
        retry_on={"MountTargetNotFound", "IncorrectMountTargetState"},
        MountTargetId=mount_target_id,
    )
    return sorted(answer["SecurityGroups"])


def _describe(aws: Aws, operation: str, items: str, which: Json) -> list[Json]:
    found = aws.pages("efs", operation, items, ignore=_ABSENT, **which)
    return [item for item in found if item["LifeCycleState"] != "deleted"]
