"""What a Slurm node does at boot beyond other nodes: the image's folders, its role, and users."""

from collections.abc import Iterator, Mapping
from typing import Any

from hpcplane.engine.blueprint import Computed
from hpcplane.engine.design import Design
from hpcplane.model.backends.aws.pcs.rules import IMAGE_SOFTWARE
from hpcplane.model.backends.aws.pcs.users import HOMES
from hpcplane.providers.aws.nodes import boot
from hpcplane.providers.aws.nodes.boot import PROGRAMS, Command, File, program_text
from hpcplane.providers.aws.nodes.node import Node
from hpcplane.providers.aws.nodes.proxy import network_environment
from hpcplane.providers.aws.nodes.roots import new_roots
from hpcplane.providers.aws.pcs import metadata, users
from hpcplane.providers.aws.pcs.stored import PcsChoices

_USERS = "/etc/hpcplane/users.tsv"
# Outside the homes, so that a key which the spec drops stops working, and users' own files stay.
_KEYS = "/etc/hpcplane/keys"
_SSSD_DRAFT = "/etc/hpcplane/sssd.conf"
_SSHD = "/etc/ssh/sshd_config.d/10-hpcplane-{}.conf"
# PCS ends a node that has not joined after 30 minutes. Stop sooner, to say which step was slow.
# [PCS guide: troubleshooting-compute-node-bootstrap]
_BOOT_SECONDS = 28 * 60
# The default image upgrades its packages by itself.
# [awsome-distributed-ai: architectures/aws-pcs, OPERATIONS.md and add-cng.yaml]
_UPGRADES = (
    # It then restarts the services that use them, and a restart of slurmd ends its jobs.
    File("/etc/needrestart/conf.d/hpcplane.conf", "$nrconf{override_rc}{qr(^slurmd)} = 0;\n"),
    # Users' scripts would fail at once while it holds the lock.
    File("/etc/apt/apt.conf.d/90hpcplane", 'DPkg::Lock::Timeout "300";\n'),
)
# EC2 Instance Connect names its own program on sshd's command line, which only a Match block
# outranks. It keeps the images' accounts. [aws/aws-ec2-instance-connect-config#19]
_DIRECTORY_KEYS = (
    "Match User *,!ubuntu,!ec2-user,!rocky\n"
    "AuthorizedKeysCommand /usr/bin/sss_ssh_authorizedkeys\n"
    "AuthorizedKeysCommandUser nobody\n"
)


def user_data(design: Design, node: Node, sources: Mapping[str, Any]) -> Computed:
    parts = [*_uncovering(node), *_guard(design), *_users(design, node), *_directory(design)]
    commands = [part for part in parts if isinstance(part, Command)]
    programs = [_program(name) for name in dict.fromkeys(c.words[0] for c in commands)]
    files = [*programs, *_UPGRADES, *(part for part in parts if isinstance(part, File))]
    direct = (
        ["sts"] if metadata.has_sessions(design) and design.chosen(PcsChoices).direct_sts else []
    )
    return boot.user_data(
        node,
        sources,
        agent="slurmd",
        files=files,
        commands=commands,
        environment=network_environment(design, direct),
        roots=new_roots(design),
        seconds=_BOOT_SECONDS,
    )


def _uncovering(node: Node) -> Iterator[Command | File]:
    """Slurm itself is below /opt, and the image's own account has its home below /home."""
    mounted = {mount.path for _, _, mount in node.mounts} | {node.scratch}
    mounted |= {disk.path for disk in node.data_disks}
    for path, how in ((IMAGE_SOFTWARE, "bind"), (HOMES, "copy")):
        if path in mounted:
            words = ["hpcplane-uncover", how, path]
            yield Command(f"Restoring the image's {path}", words, every_boot=how == "bind")


def _guard(design: Design) -> Iterator[Command | File]:
    """It comes before the users, so that none can log in to a node that lacks it."""
    if metadata.is_guarded(design):
        yield _program("hpcplane-metadata")
        words = ["hpcplane-guard", *metadata.guard_arguments(design)]
        yield Command("Keeping users from the node's role", words, every_boot=True)


def _users(design: Design, node: Node) -> Iterator[Command | File]:
    """Only login nodes get keys, so a new key replaces no compute node."""
    if not design.spec.users:
        return
    yield File(_USERS, users.user_table(design, with_keys=node.role == "login"))
    yield File(_SSHD.format("users"), f"AuthorizedKeysFile .ssh/authorized_keys {_KEYS}/%u\n")
    yield Command("Making users", ["hpcplane-users", _USERS, HOMES, _KEYS])


def _directory(design: Design) -> Iterator[Command | File]:
    if not (directory := design.spec.directory):
        return
    yield File(_SSSD_DRAFT, users.sssd_configuration(directory, HOMES), "0600")
    yield File(_SSHD.format("directory"), _DIRECTORY_KEYS)
    places = [_SSSD_DRAFT, "/etc/sssd/sssd.conf", design.spec.region]
    words = ["hpcplane-directory", *places, directory.password_secret or "", HOMES]
    yield Command("Joining the directory", words)


def _program(name: str) -> File:
    text = program_text(name.removeprefix("hpcplane-"), __package__)
    return File(f"{PROGRAMS}/{name}", text, "0755")
