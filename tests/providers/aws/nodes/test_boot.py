"""The generated user data, judged by cloud-init, shellcheck and a real bash."""

import email
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from hpcplane.model.spec import Mount
from hpcplane.providers.aws.nodes import boot

SERVER = "fs-1.efs.us-east-1.amazonaws.com"
NFS = "nfsvers=4.1,rsize=1048576,wsize=1048576,hard,timeo=600,retrans=2,noresvport"
AWKWARD = """a b 'c' "d" $(touch pwned) `touch pwned` \\n %s * #é😀\ufffe --==HPCPLANE==-- """

# Each fake logs its arguments. `mount` fails while the name does not resolve, or if the folder is
# absent from $EFS; a mount of the file system's root stands in a link for the directory.
FAKES = {
    "mount": """
        source=${*: -2:1} path=${*: -1}
        (($(grep -c ^sleep "$LOG") >= DNS_PAUSES)) && [[ -d $EFS${source#*:} ]] || exit 32
        if [[ $path == "$TMPDIR"/tmp.* ]]; then rmdir "$path"; ln -s "$EFS" "$path"
        else printf '%s\\n' "$path" >>"$MOUNTED"; fi""",
    "umount": 'rm "$2"; mkdir "$2"',
    "mountpoint": 'grep -qxF -- "$3" "$MOUNTED"',
    "systemctl": "",
    "sleep": "",
}


def user_data(*mounts):
    rows = boot.mount_rows([("shared", mount) for mount in mounts], {"shared": "fs-1"})
    return boot.user_data("ecs", "efs.us-east-1.amazonaws.com", rows)


def cloud_config(text):
    archive = email.message_from_string(text)
    assert not archive.defects
    (part,) = archive.get_payload()
    assert part.get_content_type() == "text/cloud-config"
    return part.get_payload()


def awkward_mount(root=""):
    return Mount(path=f"{root}/{AWKWARD}", remote_path=f"/in/{AWKWARD}", options=AWKWARD)


class Node:
    """The files of the user data under a folder, and the agent's unit as systemd would read it."""

    def __init__(self, root, *mounts):
        self.root, self.efs = root, root / "efs"
        for folder in (self.efs, root / "bin", root / "tmp"):
            folder.mkdir()
        for name, body in FAKES.items():
            log = f"(IFS=$'\\t'; printf '%s\\n' \"{name}${{IFS}}$*\") >>\"$LOG\""
            self.write(f"/bin/{name}", f"#!/bin/bash\n{log}\n{body}\n", "0755")
        for file in yaml.safe_load(cloud_config(user_data(*mounts)))["write_files"]:
            self.write(file["path"], file["content"], file.get("permissions", "0644"))
        self.reboot()

    def write(self, path, content, permissions):
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content, encoding="utf-8")
        file.chmod(int(permissions, 8))

    def reboot(self):
        for name in ("/log", "/mounted"):
            self.write(name, "", "0644")

    def agent_starts(self, dns_pauses=0):
        unit = (self.root / "etc/systemd/system/ecs.service.d/hpcplane.conf").read_text()
        settings = dict(line.split("=", 1) for line in unit.splitlines()[1:])
        environment = {
            "PATH": f"{self.root}/bin:/usr/bin:/bin",
            "DNS_PAUSES": str(dns_pauses),
            **{name: f"{self.root}/{name.lower()}" for name in ("LOG", "MOUNTED", "EFS")},
            "TMPDIR": f"{self.root}/tmp",
        }
        command = [f"{self.root}{word}" for word in settings["ExecStartPre"].split()]
        return subprocess.run(command, env=environment, cwd=self.root, timeout=60).returncode == 0

    def calls(self, program):
        lines = (self.root / "log").read_text(encoding="utf-8").splitlines()
        return [words[1:] for line in lines if (words := line.split("\t"))[0] == program]


def test_mount_gets_awkward_text_exactly_and_the_folder_is_created(tmp_path):
    mount = awkward_mount(tmp_path)
    node = Node(tmp_path, mount)
    assert node.agent_starts()
    source = f"{SERVER}:/in/{AWKWARD}"
    expected = ["-t", "nfs4", "-o", f"{NFS},{AWKWARD}", "--", source, mount.path]
    assert node.calls("mount")[-1] == expected
    assert (node.efs / "in" / AWKWARD).stat().st_mode & 0o7777 == 0o1777
    assert Path(mount.path).is_dir()
    assert not list(tmp_path.rglob("pwned"))
    assert not list((tmp_path / "tmp").iterdir())


def test_read_only_outranks_options_and_an_existing_folder_keeps_its_mode(tmp_path):
    mount = Mount(path=f"{tmp_path}/apps", remote_path="/apps", options="rw", read_only=True)
    node = Node(tmp_path, mount)
    (node.efs / "apps").mkdir(mode=0o700)
    assert node.agent_starts()
    assert [call[3] for call in node.calls("mount")] == [f"{NFS},rw,ro"]
    assert (node.efs / "apps").stat().st_mode & 0o7777 == 0o700


def test_mounts_return_after_a_reboot_and_are_not_stacked_by_an_agent_restart(tmp_path):
    paths = [f"{tmp_path}/data", f"{tmp_path}/home"]
    node = Node(tmp_path, *(Mount(path=path) for path in paths))
    for _ in range(2):
        assert node.agent_starts()
        assert node.agent_starts()
        assert [call[-1] for call in node.calls("mount")] == paths
        node.reboot()


def test_a_name_that_takes_five_minutes_to_resolve_is_waited_for(tmp_path):
    node = Node(tmp_path, Mount(path=f"{tmp_path}/data"))
    assert node.agent_starts(dns_pauses=30)
    assert sum(int(seconds) for (seconds,) in node.calls("sleep")) == 300
    assert node.calls("systemctl") == []


def test_a_node_that_cannot_mount_blocks_the_agent_and_powers_off(tmp_path):
    node = Node(tmp_path, Mount(path=f"{tmp_path}/data"))
    assert not node.agent_starts(dns_pauses=1000)
    assert node.calls("systemctl") == [["poweroff", "--no-block"]]


def tool(name):
    found = shutil.which(name, path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
    return found


def test_shellcheck_passes_the_script_as_nodes_get_it(tmp_path):
    Node(tmp_path, awkward_mount())
    subprocess.run([tool("shellcheck"), f"{tmp_path}{boot.SCRIPT}"], check=True)


def test_cloud_init_accepts_the_configuration(tmp_path):
    file = tmp_path / "user-data.yaml"
    file.write_text(cloud_config(user_data(Mount(path="/home"), awkward_mount())), encoding="ascii")
    subprocess.run([tool("cloud-init"), "schema", "--config-file", file], check=True)


def test_user_data_is_unchanged_so_that_an_upgrade_replaces_no_nodes():
    digest = hashlib.sha256(user_data(Mount(path="/home")).encode()).hexdigest()
    assert digest[:16] == "dace8ef3c86540f3"
