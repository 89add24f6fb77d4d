"""The programs that Slurm nodes run at boot, in a real bash with the system's tools faked."""

import configparser
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from hpcplane.engine.blueprint import resolve
from hpcplane.model.spec import Spec
from hpcplane.providers.aws.nodes.node import Node
from hpcplane.providers.aws.pcs import boot
from tests.providers.aws.designs import pcs_design
from tests.providers.aws.nodes.machine import content_of, programs_of
from tests.providers.aws.pcs.site import KEY

AWKWARD = """a 'b' "c" $(touch pwned) `touch pwned` \\n %s * #é"""
MOUNTS = [{"path": "/home"}, {"path": "/opt", "remote_path": "/opt"}]
SPEC = {
    "region": "us-east-1",
    "storage": {"shared": {"mounts": MOUNTS}},
    "users": {"user1": {"ssh_keys": [f"{KEY} {AWKWARD}", KEY]}, "user2": {}},
    "directory": {
        "type": "active_directory",
        "servers": ["ldaps://one.example.com", "ldaps://two.example.com"],
        "base_dn": "dc=example",
        "bind_dn": "cn=reader",
        "password_secret": "hpcplane/directory/ldap",
        "access_filter": f"(cn={AWKWARD})",
    },
}
FAKES = {
    "id": 'grep "^${*: -1} " "$ACCOUNTS" | cut -d" " -f2 | grep .',
    "useradd": 'echo "${*: -1} $3" >>"$ACCOUNTS"',
    "mount": 'echo "$*" >>mounted',
    "umount": 'echo "un $*" >>mounted',
    "mountpoint": 'grep -qs " $3$" mounted',
    "aws": 'printf "%s\\n" "$PASSWORD"',
    **dict.fromkeys(("groupadd", "chown", "sssd", "systemctl", "pam-auth-update"), ""),
    **dict.fromkeys(("authselect", "hpcplane-packages"), ""),
}


class Machine:
    """A login node's files under a folder."""

    def __init__(self, root):
        spec = Spec.model_validate(SPEC)
        design = pcs_design(spec, {"user1": 2001, "user2": 2002})
        text = resolve(boot.user_data(design, Node.login(spec), {"shared": "nfs:"}), str)
        config = yaml.safe_load(text.partition("#cloud-config")[2].partition("\n\n--")[0])
        files = {file["path"]: content_of(file) for file in config["write_files"]}
        files |= programs_of(files["/usr/local/sbin/hpcplane-boot"])
        files |= {f"/bin/{name}": f"#!/bin/bash\n{body}\n" for name, body in FAKES.items()}
        self.root = root
        for path, content in (files | {"/accounts": "", "/home/.keep": ""}).items():
            self[path].parent.mkdir(parents=True, exist_ok=True)
            self[path].write_text(content, encoding="utf-8")
            self[path].chmod(0o755)
        table = files["/etc/hpcplane/steps.tsv"].splitlines()
        self.steps = [row.split("\t")[2:] for row in table]

    def __getitem__(self, path):
        return self.root / path.lstrip("/")

    def run(self, program, password="", words=None):
        words = words or next(step[1:] for step in self.steps if step[0] == program)
        arguments = [self[word] if word.startswith("/") else word for word in words]
        path = f"{self['/bin']}:{os.environ['PATH']}"
        environment = {"PATH": path, "ACCOUNTS": self["/accounts"], "PASSWORD": password}
        command = [self[f"/usr/local/sbin/{program}"], *arguments]
        return subprocess.run(
            command, env=environment, cwd=self.root, capture_output=True, text=True
        )


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_slurm_is_uncovered_and_users_are_made_after_the_mounts(machine):
    programs = [step[0].removeprefix("hpcplane-") for step in machine.steps]
    assert programs == ["mount", "mount", "uncover", "uncover", "users", "directory"]


def test_users_get_their_uids_keys_and_a_home_that_is_made_once(machine):
    machine["/home/user2"].mkdir()
    machine["/home/user2/thesis"].touch()
    for _ in range(2):
        assert machine.run("hpcplane-users").returncode == 0
    assert machine["/accounts"].read_text() == "user1 2001\nuser2 2002\n"
    keys = machine["/etc/hpcplane/keys/user1"].read_text(encoding="utf-8")
    assert keys.splitlines() == SPEC["users"]["user1"]["ssh_keys"]
    assert machine["/home/user1"].stat().st_mode & 0o777 == 0o700
    assert sorted(os.listdir(machine["/home"])) == [".keep", "user1", "user2"]
    assert os.listdir(machine["/home/user2"]) == ["thesis"]
    assert not machine["/pwned"].exists()


def test_a_name_that_the_image_has_under_another_uid_stops_the_node(machine):
    machine["/accounts"].write_text("user1 999\n")
    ran = machine.run("hpcplane-users")
    assert (ran.returncode, ran.stdout) == (1, "The image has another user called user1.\n")


def test_the_password_reaches_only_a_file_of_roots(machine):
    ran = machine.run("hpcplane-directory", password=AWKWARD)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "", "")
    file, config = machine["/etc/sssd/sssd.conf"], configparser.RawConfigParser()
    config.read(file, encoding="utf-8")
    domain = config["domain/directory"]
    assert (domain["ldap_default_authtok"], domain["ldap_schema"]) == (AWKWARD, "ad")
    assert domain["ldap_access_filter"] == SPEC["directory"]["access_filter"]
    assert file.stat().st_mode & 0o777 == 0o600
    assert machine.run("hpcplane-directory", password="one\nsecond = line").returncode == 1


def test_the_images_folders_come_back_over_the_mounts(machine):
    disk = machine["/disk"]
    for path in ("/opt/aws/sbatch", "/home/ubuntu/.profile", "/home/user2/older"):
        hidden = disk / str(machine[path]).lstrip("/")
        hidden.parent.mkdir(parents=True)
        hidden.touch()
    machine["/home/user2"].mkdir()
    for how, path in (("bind", "/opt"), ("copy", "/home"), ("bind", "/opt")):
        assert machine.run("hpcplane-uncover", words=[how, path, "/disk"]).returncode == 0
    calls = machine["/mounted"].read_text().splitlines()
    assert [call for call in calls if "--make-rshared" in call] == [
        f"--rbind --make-rshared -- {disk}{machine['/opt/aws']}/ {machine['/opt/aws']}"
    ]
    assert machine["/opt/aws"].is_dir()
    assert os.listdir(machine["/home/ubuntu"]) == [".profile"]
    assert os.listdir(machine["/home/user2"]) == []


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed.")
def test_shellcheck_finds_nothing(machine):
    programs = [machine[f"/usr/local/sbin/hpcplane-{n}"] for n in ("uncover", "users", "directory")]
    programs.append(Path(boot.__file__).parent / "programs/guard.sh")
    ran = subprocess.run(["shellcheck", *programs], capture_output=True, text=True)
    assert ran.stdout == ""
