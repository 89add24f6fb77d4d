"""The folders of a node that a mount, a data disk or scratch may not cover."""

import re
from collections.abc import Iterator

from hpcplane.model.errors import Error, invalid

# Nothing may be mounted at, above or below these.
_TREES = {
    "the kernel": ("/proc", "/sys", "/dev", "/boot", "/usr/lib/modules"),
    "its boot programs": ("/etc/hpcplane", "/run/hpcplane", "/var/lib/cloud", "/etc/cloud"),
    "its services": ("/etc/systemd", "/usr/lib/systemd", "/run/systemd", "/run/dbus"),
    "AWS's agents": ("/etc/amazon", "/etc/ecs", "/var/lib/amazon", "/var/lib/ecs", "/snap"),
    "Docker, which starts before any mount": ("/var/lib/docker", "/var/lib/containerd"),
}
# Nor at or above these.
_FOLDERS = {
    "its boot programs": ("/usr/local/sbin",),
    "its programs": (
        *("/usr/bin", "/usr/sbin", "/usr/lib64", "/usr/libexec", "/usr/lib/python3"),
        *("/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/etc/alternatives"),
    ),
    "the AWS CLI": ("/usr/local/bin", "/usr/local/aws-cli"),
    "logins": ("/etc/ssh", "/etc/pam.d", "/etc/security", "/etc/sssd", "/var/lib/sss"),
    "certificates": ("/etc/ssl/certs", "/etc/pki/tls", "/usr/share/ca-certificates"),
    "packages": ("/etc/apt", "/etc/dnf", "/var/lib/dpkg", "/var/lib/rpm", "/var/cache"),
    "its services": (
        *("/etc/default", "/etc/sysconfig", "/run/lock", "/var/lib/nfs", "/var/lib/snapd"),
        *("/var/lib/systemd", "/var/log", "/var/snap", "/var/spool/slurmd"),
    ),
}
# A node's own disk will do for these, but not one that other nodes write to.
_TEMPORARY = ("/tmp", "/var/tmp")


def check_mount_point(point: str, path: str, *, shared: bool = False) -> Iterator[Error]:
    if need := _need(_without_links(point)):
        message = f"A node cannot run with {point} mounted over: it needs {need}."
        yield invalid(path, f"{message} Choose another path.")
    elif shared and point in _TEMPORARY:
        message = f"Each node needs a {point} of its own. Choose another path, or use scratch."
        yield invalid(path, message)


def _without_links(point: str) -> str:
    point = re.sub(r"^/(s?bin|lib|lib64)(?=/|$)", r"/usr/\1", point)
    return re.sub(r"^/var/run(?=/|$)", "/run", re.sub(r"^/var/lock$", "/run/lock", point))


def _need(point: str) -> str | None:
    inside = f"{point.rstrip('/')}/"
    for whole, needs in ((False, _FOLDERS), (True, _TREES)):
        for purpose, folders in needs.items():
            for folder in folders:
                if f"{folder}/".startswith(inside) or (whole and inside.startswith(f"{folder}/")):
                    return f"{folder} for {purpose}"
    return None
