"""Offline rules for the mounts that a node could not make, or could not run with."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from hpcplane.model.backends.aws.paths import check_mount_point
from hpcplane.model.errors import Error, invalid
from hpcplane.model.spec import Mount, Spec, Storage

# Batch nodes install the AWS CLI there, after their mounts.
AWS_CLI_FOLDER = "/opt/aws-cli"

_SYSTEM_FOLDER = re.compile(
    r"/home|/opt|/(etc|usr|root|s?bin|lib(64)?|var/spool|opt/(aws|aws-cli|amazon))(/.*)?"
)
_NO_HELPER = "belongs to EFS's mount helper, which nodes do not use"
# [EFS guide: mounting-fs-nfs-mount-settings, mount-helper-setting] [nfs(5)]
_BAD_OPTIONS = {
    r"bg": "would let a node take jobs without the mount",
    r"r?bind|move|remount": "does not mount a file system",
    r"tls|iam|(accesspoint|awsprofile|az|mounttargetip|region|tlsport)=.*": _NO_HELPER,
    r".*\s.*": "has a space",
}
_BAD_ON_EFS = {
    r"((nfs)?vers=|v)(?!4(\.[01])?$)[0-9.]+": "asks for a version other than EFS's 4.0 and 4.1",
    r"udp|rdma|proto=(udp|rdma)6?|sec=krb5.?|nconnect=.*": "is one that EFS does not support",
}


def is_for_root(mount: Mount) -> bool:
    """Whoever could add a name there could take another user's home, or plant a program."""
    return bool(_SYSTEM_FOLDER.fullmatch(mount.path))


def keeps_root_closed(storage: Storage) -> bool:
    return any(mount.remote_path == "/" and is_for_root(mount) for mount in storage.mounts)


def check(spec: Spec) -> Iterator[Error]:
    for name, storage in spec.storage.items():
        for index, mount in enumerate(storage.mounts):
            path = f"spec.storage.{name}.mounts.{index}"
            yield from check_mount_point(mount.path, f"{path}.path", shared=True)
            yield from _check_options(storage, mount, f"{path}.options")
            yield from _check_writable(spec, mount, path)
    yield from _check_inside(spec)


def _check_options(storage: Storage, mount: Mount, path: str) -> Iterator[Error]:
    is_efs = storage.type == "nfs" and not storage.server
    for option in (mount.options or "").split(","):
        for pattern, problem in (_BAD_OPTIONS | (_BAD_ON_EFS if is_efs else {})).items():
            if re.fullmatch(pattern, option):
                yield invalid(path, f"The option {option!r} {problem}. Remove it.")
                break


def _check_writable(spec: Spec, mount: Mount, path: str) -> Iterator[Error]:
    """PCS's own rules see `read_only`, but not the option that does the same."""
    by_option = "ro" in (mount.options or "").split(",")
    if spec.scheduler_type != "batch":
        homes = mount.path == "/home" and (spec.users or spec.directory)
        if by_option and (homes or mount.path == "/opt"):
            yield invalid(f"{path}.options", f"Nodes must write to {mount.path}. Remove ro.")
    elif (by_option or mount.read_only) and mount.path in ("/opt", AWS_CLI_FOLDER):
        message = f"Nodes could not install the AWS CLI in {AWS_CLI_FOLDER}. Use /opt/apps."
        yield invalid(f"{path}.path", message)


def _check_inside(spec: Spec) -> Iterator[Error]:
    """A mount point must exist or be made, and nothing can fill a new read-only file system."""
    empty = {
        name
        for name, each in spec.storage.items()
        if not (each.existing_id or each.server or each.s3_link)
        and all(mount.read_only for mount in each.mounts)
    }
    for mounts, local in _nodes(spec) if empty else ():
        closed = {mount.path: (name, mount) for name, mount in mounts if name in empty}
        for point in filter(None, [*(mount.path for _, mount in mounts), *local]):
            for outer in sorted(closed.keys() & map(str, PurePosixPath(point).parents)):
                name, mount = closed[outer]
                yield invalid(
                    f"spec.storage.{name}.mounts.{spec.storage[name].mounts.index(mount)}.read_only",
                    f"Nodes could not make the folder {point} in it. Remove this, or move that.",
                )


def _nodes(spec: Spec) -> Iterator[tuple[Sequence[tuple[str, Mount]], list[str | None]]]:
    """Each sort of node's mounts, and the mount points of its own disks."""
    for name, queue in spec.queues.items():
        yield spec.mounts_of(name), [queue.scratch, *(disk.path for disk in queue.data_disks)]
    if spec.scheduler_type != "batch":
        disks = spec.login.data_disks if spec.login else []
        yield spec.mounts_of(None, "login"), [disk.path for disk in disks]
