"""A node under a folder: the files of its user data, a real bash, and fakes of what needs root."""

import base64
import email
import gzip
import re
import shutil
import subprocess

import yaml

from hpcplane.engine.blueprint import resolve
from hpcplane.model.spec import Spec
from hpcplane.providers.aws.nodes import boot
from hpcplane.providers.aws.nodes.node import Node

EFS = "fs-1.efs.us-east-1.amazonaws.com:"
LUSTRE = "fs-2.fsx.us-east-1.amazonaws.com@tcp:/abcd"
SOURCES = {"efs": EFS, "lustre": LUSTRE, "server": "nas.example:"}

# Nothing else is on the node's PATH.
REAL = (
    "awk bash cat chmod cp flock grep head ln ls mkdir mktemp mv printenv rm rmdir sha256sum "
    "tail timeout touch tr"
)
# Each fake logs its arguments. `mount` fails while the name does not resolve, or if the folder is
# absent from $ROOT/remote; a mount of the file system's root stands in a link for the directory.
FAKES = {
    "mount": """
        source=${*: -2:1} path=${*: -1} folder=${*: -2:1}
        if [[ $1 == -t ]]; then
          folder=${source#*:}; folder=${folder#/abcd}
          (($(grep -c ^sleep "$ROOT/calls") >= DNS_PAUSES)) || exit 32
          [[ -d $ROOT/remote$folder ]] || exit 32
        fi
        if [[ $path == "$TMPDIR"/tmp.* ]]; then rmdir "$path"; ln -s "$ROOT/remote" "$path"
        else printf '%s\\t%s\\n' "$source" "$path" >>"$ROOT/mounted"; fi""",
    "umount": 'rm "$2"; mkdir "$2"',
    "mountpoint": 'findmnt -M "$3" | grep -q .',
    "findmnt": """
        while IFS=$'\\t' read -r source path; do
          if [[ $* != *-M* ]]; then echo "$source $path"
          elif [[ $path == "${*: -1}" ]]; then echo "${source/#*@tcp/10.0.0.9@tcp}"; fi
        done <"$ROOT/mounted" """,
    "curl": 'while (($#)) && [[ $1 != -o ]]; do shift; done; cp "$ROOT/download" "$2"',
    "aws": 'cp "$ROOT/download" "${*: -1}"',
    "lsblk": """
        if [[ $2 == NAME,MODEL ]]; then cat "$ROOT/disks"
        else printf '%s\\n' "${@:3}" /dev/md/hpcscratch; fi""",
    "nvme": """printf '%3072s%-32s' '' "$(cat "$ROOT/names${3#/dev}")" """,
    "mkfs.xfs": 'echo "$*" >>"$ROOT/formatted"',
    "blkid": """line=$(grep -F -- "$2" "$ROOT/formatted") || exit 2; echo "${line##* }" """,
    "stat": f'[[ $1 == -fc ]] && echo nfs || {shutil.which("stat")} "$@"',
    "uname": "echo x86_64",
    **dict.fromkeys(("mount.nfs", "dnf", "mdadm", "shutdown", "sleep", "modprobe", "udevadm"), ""),
}


def user_data(
    queue=None, role="compute", files=(), commands=(), environment=None, roots=None, **fields
):
    spec = Spec.model_validate({"queues": {"q": queue or {}}, **fields})
    node = Node.compute(spec, "q") if role == "compute" else Node.login(spec)
    made = boot.user_data(
        node,
        SOURCES,
        agent="ecs",
        files=files,
        commands=commands,
        environment=environment,
        roots=roots,
    )
    return resolve(made, None)


def cloud_config(text):
    archive = email.message_from_string(text)
    assert not archive.defects
    (part,) = archive.get_payload()
    assert part.get_content_type() == "text/cloud-config"
    return part.get_payload()


def content_of(file):
    if file.get("encoding") == "gz+b64":
        return gzip.decompress(base64.b64decode(file["content"])).decode()
    return file["content"]


def programs_of(text):
    """What the boot program unpacks in its first run, by path."""
    found = re.findall(r"(?ms)^put (\S+) <<'(.*?)'\n(.*?)^\2$", text)
    return {f"{boot.PROGRAMS}/{name}": program for name, _, program in found}


class Machine:
    def __init__(self, root, *arguments, **fields):
        self.root, self.remote, self.said = root, root / "remote", ""
        for folder in ("remote", "bin", "tmp", "var/log", "dev"):
            (root / folder).mkdir(parents=True)
        for name in REAL.split():
            (root / "bin" / name).symlink_to(shutil.which(name))
        for name, body in FAKES.items():
            self.fake(name, body)
        self.config = yaml.safe_load(cloud_config(user_data(*arguments, **fields)))
        for file in self.config["write_files"]:
            self.write(file["path"], content_of(file), file["permissions"])
        self.write("formatted", "")
        self.reboot()

    def fake(self, name, body=""):
        log = f"(IFS=$'\\t'; printf '%s\\n' \"{name}${{IFS}}$*\") >>\"$ROOT/calls\""
        self.write(f"bin/{name}", f"#!/bin/bash\n{log}\n{body}\n", "0755")

    def write(self, path, content, permissions="0644"):
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content, encoding="utf-8")
        file.chmod(int(permissions, 8))

    def reboot(self):
        for name in ("calls", "mounted"):
            self.write(name, "")

    def agent_starts(self, dns_pauses=0):
        """Run the agent's unit as systemd would."""
        unit = (self.root / "etc/systemd/system/ecs.service.d/hpcplane.conf").read_text()
        return self.run_unit(unit, "ExecStartPre", dns_pauses)

    def run_unit(self, unit, setting, dns_pauses=0):
        settings = dict(line.split("=", 1) for line in unit.splitlines() if "=" in line)
        words = settings[setting].split()
        return self.run([f"{self.root}{w}" if w[0] == "/" else w for w in words], dns_pauses)

    def run_early(self):
        """Run cloud-init's boot command, with this folder as the root that it is told of."""
        (command,) = self.config["bootcmd"]
        return self.run([str(self.root) if word == "/" else word for word in command])

    def run(self, command, dns_pauses=0):
        environment = {
            "PATH": f"{self.root}/bin",
            "ROOT": str(self.root),
            "TMPDIR": f"{self.root}/tmp",
            "DNS_PAUSES": str(dns_pauses),
        }
        done = subprocess.run(
            command, env=environment, cwd=self.root, timeout=60, capture_output=True, text=True
        )
        self.said = done.stderr
        return done.returncode == 0

    @property
    def console(self):
        return (self.root / boot.CONSOLE.lstrip("/")).read_text(encoding="utf-8")

    @property
    def log(self):
        return (self.root / boot.LOG.lstrip("/")).read_text(encoding="utf-8")

    def calls(self, program):
        lines = (self.root / "calls").read_text(encoding="utf-8").splitlines()
        return [words[1:] for line in lines if (words := line.split("\t"))[0] == program]
