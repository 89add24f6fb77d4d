"""User data that prepares a node before its scheduler's agent may start.

Users' text goes into a table that fixed programs read, and never into a program. A node gets only
the programs that it needs. A change to one reaches an existing cluster through `refresh_nodes`.
"""

import base64
import gzip
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files as package_files
from typing import Any

from hpcplane.engine.blueprint import Computed
from hpcplane.model.backends.aws.corporate import certificates
from hpcplane.model.backends.aws.mounts import is_for_root
from hpcplane.model.nodes import Script
from hpcplane.model.spec import Mount
from hpcplane.providers.aws.nodes.node import Node

PROGRAMS = "/usr/local/sbin"
TABLE = "/etc/hpcplane/steps.tsv"
LOG = "/var/log/hpcplane-boot.log"
# cloud-init keeps this folder per instance, so an image made from a node starts afresh.
STATE = "/var/lib/cloud/instance/hpcplane"
CONSOLE = "/dev/console"

_BOOT = (f"{PROGRAMS}/hpcplane-boot", TABLE, STATE, LOG, CONSOLE)
_OWN = ("boot", "packages", "disk", "scratch", "efa", "mount", "open", "aws-cli", "script")
_END = "END-OF-PROGRAM"
_BOUNDARY = "==HPCPLANE=="
# What the EFS and FSx guides recommend. Other servers often insist on a reserved port, and
# choose the version themselves.
_EFS_VERSION = "nfsvers=4.1"
_EFS_OPTIONS = "rsize=1048576,wsize=1048576,hard,timeo=600,retrans=2,noresvport"
_SERVER_OPTIONS = "hard,timeo=600,retrans=2"
_LUSTRE_OPTIONS = "relatime,flock"
_VERSION_OPTION = re.compile(r"(^|,)((nfs)?vers=|v\d)")
_READABLE_BYTES = 500
# Quotes in users' text are escaped, so it cannot match.
_PACKED = re.compile(r'"content": "([A-Za-z0-9+/=]+)", "encoding": "gz\+b64"')
_EFS_SOURCE = re.compile(r"fs-\w+\.efs\.")


@dataclass(frozen=True)
class File:
    path: str
    # Text, or a Ref or Computed that gives text.
    content: Any
    permissions: str = "0644"


@dataclass(frozen=True)
class Command:
    # Says in the log, and in the message of a failure, what was being done.
    title: str
    # The program and its arguments, which no shell reads. A word may be a Ref or Computed, and
    # has no tab or line break: put such text in a File. `hpcplane-packages NAME VERSION ...`,
    # where a version may be empty, installs packages.
    words: Sequence[Any]
    # Otherwise it runs until it has succeeded once.
    every_boot: bool = False


def user_data(
    node: Node,
    sources: Mapping[str, Any],
    *,
    agent: str,
    files: Sequence[File] = (),
    commands: Sequence[Command] = (),
    environment: Mapping[str, str] | None = None,
    roots: Mapping[str, bool] | None = None,
    seconds: int = 0,
) -> Computed:
    """A MIME archive for cloud-init. `agent` is the systemd service that takes jobs, and
    `sources` says where each storage entry is mounted from. Before the agent starts come, in
    order: the environment, pre_install, disks, mounts, `commands`, applications, post_install.
    `roots` is from `new_roots`. `seconds` limits all of that, from power-on."""
    environment = environment or {}
    first = [*_network_steps(environment), *_script_steps("Pre-install script", node.early_scripts)]
    storage = [*_root_steps(node, sources, roots or {}), *_mount_steps(node, sources)]
    rest = [*_device_steps(node), *storage, *commands, *_software_steps(node)]
    rows = [["always" if s.every_boot else "once", s.title, *s.words] for s in (*first, *rest)]
    extra = [[file.path, file.permissions, file.content] for file in files]
    run = [*_BOOT, str(seconds)]
    gate = " ".join([*run, str(len(first))]) if node.early_scripts else ""
    pairs = [f"{name}={value}" for name, value in environment.items()]
    early = [gate, certificates(node.ca_bundle or ""), *pairs]
    return Computed(render, (agent, run, rows, extra, early))


def render(
    agent: str,
    run: Sequence[str],
    rows: Sequence[Sequence[str]],
    extra: Sequence[Sequence[str]],
    early: Sequence[str],
) -> str:
    """`run` is the command that runs the rows. `early` has the arguments of early.sh."""
    if any(re.search(r"[\t\n\0]", word) for row in rows for word in row):
        raise ValueError("A boot command has a tab or a line break")
    # A command of the agent's own unit runs on every boot, and its failure stops the start.
    gate = f"[Service]\nExecStartPre={' '.join(run)}\nTimeoutStartSec=infinity\n"
    used = {"hpcplane-boot", "hpcplane-packages", *(row[2] for row in rows)}
    programs = {f"hpcplane-{n}": program_text(n) for n in _OWN if f"hpcplane-{n}" in used}
    programs |= {p.rpartition("/")[2]: text for p, _, text in extra if p.startswith(f"{PROGRAMS}/")}
    written = [
        (f"/etc/systemd/system/{agent}.service.d/hpcplane.conf", "0644", gate),
        (TABLE, "0600", "".join("\t".join(row) + "\n" for row in rows)),
        (_BOOT[0], "0755", _self_unpacking(programs)),
        *(each for each in extra if not each[0].startswith(f"{PROGRAMS}/")),
    ]
    config = {
        # The scheduler adds parts of its own to the archive.
        "merge_how": "list(append)+dict(no_replace,recurse_list)+str()",
        "write_files": [_file_entry(*each) for each in written],
        "runcmd": [["systemctl", "daemon-reload"], run],
    }
    if any(early):  # These commands come before any file is written.
        config["bootcmd"] = [["bash", "-c", program_text("early"), "hpcplane-early", "/", *early]]
    return (
        f'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="{_BOUNDARY}"\n\n'
        f'--{_BOUNDARY}\nContent-Type: text/cloud-config; charset="us-ascii"\n\n'
        f"#cloud-config\n{_ascii_yaml(config)}\n\n--{_BOUNDARY}--\n"
    )


def _self_unpacking(programs: Mapping[str, str]) -> str:
    """Together they compress much better. The first run writes them all, and last replaces itself
    with the boot program."""
    puts = (f"put {n} <<'{_END}'\n{text}{_END}\n" for n, text in reversed([*programs.items()]))
    put = 'put() { cat >"$0.$$"; chmod 755 "$0.$$"; mv "$0.$$" "${0%/*}/$1"; }'
    return f'#!/bin/bash\nset -e\n{put}\n{"".join(puts)}exec "$0" "$@"\n'


def _file_entry(path: str, permissions: str, text: str) -> dict[str, str]:
    """Programs and long files, such as a table of users, are compressed."""
    entry = {"path": path, "permissions": permissions, "content": text}
    if path.startswith(f"{PROGRAMS}/") or len(text) > _READABLE_BYTES:
        packed = base64.b64encode(gzip.compress(text.encode(), mtime=0)).decode()
        return entry | {"encoding": "gz+b64", "content": packed}
    return entry


def unpacked(text: str) -> str:
    """The user data as it would be without compression."""

    def content(found: re.Match[str]) -> str:
        return f'"content": {_ascii_yaml(gzip.decompress(base64.b64decode(found[1])).decode())}'

    return _PACKED.sub(content, text)


def mount_options(type_: str, source: str, given: str, read_only: bool) -> str:
    """A later option overrides an earlier one, but mount.nfs refuses a second version."""
    efs = _EFS_OPTIONS if _VERSION_OPTION.search(given) else f"{_EFS_VERSION},{_EFS_OPTIONS}"
    nfs = efs if _EFS_SOURCE.match(source) else _SERVER_OPTIONS
    usual = _LUSTRE_OPTIONS if type_ == "lustre" else nfs
    return ",".join(filter(None, [usual, given, "ro" if read_only else ""]))


def _network_steps(environment: Mapping[str, str]) -> Iterator[Command]:
    """cloud-init carries on after a failed early command, which then has set no variable."""
    if names := [name for name in ("https_proxy", "SSL_CERT_FILE") if name in environment]:
        yield Command("Setting the proxy and certificates", ["printenv", *names])


def _device_steps(node: Node) -> Iterator[Command]:
    if node.rdma:
        yield Command("Loading EFA", ["hpcplane-efa", "/dev/infiniband/uverbs0"], every_boot=True)


def _root_steps(
    node: Node, sources: Mapping[str, Any], roots: Mapping[str, bool]
) -> Iterator[Command]:
    """Whichever folder the node mounts: once it has made that, the root is no longer empty."""
    seen = set()
    for name, type_, mount in sorted(node.mounts, key=lambda each: each[2].path):
        if name in roots and name not in seen:
            seen.add(name)
            options = Computed(mount_options, (type_, sources[name], "", False))
            words = ["hpcplane-open", type_, sources[name], options, "s3" if roots[name] else ""]
            yield Command(f"Mounting {mount.path} for the first time", words)


def _mount_steps(node: Node, sources: Mapping[str, Any]) -> Iterator[Command]:
    by_path = {
        disk.path: ["hpcplane-disk", device, disk.path]
        for device, disk in node.devices.items()
        if disk.path
    }
    if node.scratch:
        by_path[node.scratch] = ["hpcplane-scratch", node.scratch]
    by_path |= {m.path: _mount_words(type_, sources[name], m) for name, type_, m in node.mounts}
    # Outer paths come before those inside them.
    for path in sorted(by_path):
        yield Command(f"Mounting {path}", by_path[path], every_boot=True)


def _mount_words(type_: str, source: Any, mount: Mount) -> list[Any]:
    options = Computed(mount_options, (type_, source, mount.options or "", mount.read_only))
    mode = ["755"] if is_for_root(mount) else []
    return ["hpcplane-mount", type_, source, mount.remote_path, mount.path, options, *mode]


def _software_steps(node: Node) -> Iterator[Command]:
    if node.applications:
        pairs = (word for each in node.applications for word in (each.name, each.version or ""))
        yield Command("Installing applications", ["hpcplane-packages", *pairs])
    yield from _script_steps("Script", node.scripts)


def _script_steps(title: str, scripts: Sequence[Script]) -> Iterator[Command]:
    for number, script in enumerate(scripts, 1):
        words = ["hpcplane-script", script.url, script.sha256 or "", *script.arguments]
        yield Command(f"{title} {number} ({script.url.partition('?')[0]})", words)


@cache
def program_text(name: str, package: str = __package__) -> str:
    """Without its comments and indentation: user data is small."""
    folder = package_files(package) / "programs"
    if (python := folder / f"{name}.py").is_file():
        text = re.sub(r"(?m)^ *(# .*)?\n|  # .*", "", python.read_text(encoding="ascii"))
        return text.replace("    ", " ")
    return re.sub(r"(?m)^ *# .*\n|^ +", "", (folder / f"{name}.sh").read_text(encoding="ascii"))


def _ascii_yaml(value: object) -> str:
    """JSON is YAML, but for its surrogate pairs, which YAML would not join."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(r"[^\x00-\x7f]", lambda found: f"\\U{ord(found[0]):08x}", text)
