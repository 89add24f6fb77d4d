"""A PCS compute node whose storage comes late. The tests share one guest, and go in order."""

import pytest

from hpcplane.model.backends.aws.pcs import users
from hpcplane.model.spec import Spec
from tests.boot.guest import DATA_DISK, LOCAL_DISK
from tests.boot.lab import LOG, PROXY, SLURM, WEB, script

MOUNTS = [
    {"path": "/work"},
    {"path": "/home", "remote_path": "/home"},
    {"path": "/opt", "remote_path": "/opt"},
    {"path": "/reference", "remote_path": "/a/b", "read_only": True, "options": "vers=4.1"},
]
QUEUE = {
    "instance_types": ["m6id.large"],
    "max_nodes": 1,
    "scratch": "/scratch",
    "data_disks": [{"size_gib": 10, "path": "/data"}],
}


@pytest.fixture(scope="module")
def waiting(lab):
    spec = {
        "scheduler": {"type": "slurm"},
        "network": lab.network,
        "storage": {"shared": {"mounts": MOUNTS}},
        # The image has a group called video.
        "users": {"alice": {"uid": 2001}, "video": {"uid": 2002}},
        "pre_install": [script("record", "pre")],
        "post_install": [script("record", "post", "a  'b' $c")],
        "applications": [{"name": "solver"}],
        "queues": {"cpu": QUEUE},
    }
    lab.apply("lab", spec)
    with lab.boot("queues.cpu.launch_template", "pcs", disks=[LOCAL_DISK, DATA_DISK]) as guest:
        guest.wait_for_power()
        guest.wait_for(f"grep 'Failed to resolve' {LOG} || test -e /run/cloud-init/result.json")
        yield guest


@pytest.fixture(scope="module")
def node(waiting):
    waiting.serve_files()
    waiting.wait_for_boot()
    assert waiting.is_active("slurmd"), waiting.console + waiting.run(f"cat {LOG}")
    return waiting


def submit(node, command, user="alice"):
    return node.run(f"cd /; runuser -l {user} -c \"{SLURM}/sbatch --parsable --wrap '{command}'\"")


def job_output(node, command):
    job = submit(node, command)
    node.wait_for(f'test -z "$({SLURM}/squeue -h -j {job})"')
    return node.run(f"cat /srv/efs/home/alice/slurm-{job}.out")


def test_it_takes_no_job_while_its_file_system_has_no_name(waiting):
    assert "Failed to resolve" in waiting.run(f"cat {LOG}")
    assert not waiting.is_active("slurmd")


def test_scripts_and_packages_come_through_the_proxy(node):
    assert node.run("cat /rig/ran").split("\n") == ["pre", "post a  'b' $c"]
    assert node.run("dpkg-query -Wf '${db:Status-Status}' solver") == "installed"
    assert node.attempt(f"curl -fsS {WEB}/record.sh")[0] == 6  # No such host, without the proxy.


def test_services_have_the_proxy(node):
    for unit in ("slurmd", "docker", "amazon-ssm-agent"):
        environment = node.run(f"cat /proc/$(systemctl show -P MainPID {unit})/environ")
        assert f"https_proxy={PROXY}" in environment.split("\0"), unit


def test_a_users_job_writes_to_shared_storage_and_to_local_disks(node):
    command = f"for at in /work /scratch /data; do curl -fsS {WEB}/record.sh -o \\$at/out; done"
    assert job_output(node, command) == ""
    assert node.run("stat -c %U /srv/efs/out /scratch/out /data/out").split() == ["alice"] * 3
    assert {("/work", "nfs4"), ("/data", "xfs")} <= set(node.mounts())


def test_without_access_a_job_gets_no_credentials(node):
    # The stand-in inside the guest.
    place = "169.254.169.254/latest/meta-data/iam/security-credentials/node"
    command = f"curl -sS -H X-aws-ec2-metadata-token:dummy {place}"
    assert "of-the-node" in node.run(f"runuser -u slurm -- {command}")
    assert job_output(node, command) == "The cluster's spec has no access."


def test_nobody_can_add_a_home_or_write_to_a_read_only_mount(node):
    errors = node.attempt("runuser -u alice mkdir /home/bob /home/video/x /reference/x")[2]
    reasons = [line.rpartition(": ")[2] for line in errors.splitlines()]
    assert reasons == ["Permission denied", "Permission denied", "Read-only file system"]


def test_users_have_their_uids_and_the_images_user_keeps_a_home(node):
    homes = node.run("cd /srv/efs/home; stat -c '%n %u' *").split("\n")
    assert homes == ["alice 2001", "ubuntu 1000", "video 2002"]


def test_every_account_of_the_image_is_refused_as_a_users_name(node):
    # The LDAP server is the rig's.
    names = set(node.run("cut -d: -f1 /etc/passwd").split()) - {"alice", "video", "openldap"}
    spec = Spec.model_validate({"users": {name: {} for name in names}})
    assert names - {error.path.removeprefix("spec.users.") for error in users.check(spec)} == set()


def test_scratch_is_the_volume_that_the_image_made_below_opt(node):
    assert node.run("findmnt -no SOURCE /scratch") == "/dev/mapper/vg.01-lv_ephemeral"
    node.run("touch /scratch/seen; test -e /opt/dlami/nvme/seen")


def test_apt_waits_for_its_lock(node):
    hold = "f = open('/var/lib/dpkg/lock-frontend', 'w'); lockf(f, LOCK_EX); print(flush=True)"
    holder = f'python3 -c "from fcntl import *; import time; {hold}; time.sleep(15)"'
    said = node.run(f"{holder} | {{ read; NEEDRESTART_SUSPEND=1 apt-get install solver 2>&1; }}")
    assert "Waiting for cache lock" in said


def test_an_upgraded_library_restarts_other_services_but_not_slurmd(node):
    def processes():
        return node.run("systemctl show -P MainPID slurmd slurmctld").split()

    slurmd, controller = processes()
    node.run("cd /usr/lib/*/slurm-wlm; cp libslurmfull.so new; mv new libslurmfull.so")
    said = node.run("needrestart -l 2>&1")
    assert "slurmd.service" in said.partition("deferred")[2]
    assert processes()[0] == slurmd, said
    assert processes()[1] != controller, said


def test_a_second_run_changes_nothing(node):
    before = sorted(node.mounts()), node.run("cat /rig/ran /etc/environment /etc/passwd")
    node.run("cloud-init single --name bootcmd; sh /var/lib/cloud/instance/scripts/runcmd")
    node.run("systemctl restart slurmd")
    assert (sorted(node.mounts()), node.run("cat /rig/ran /etc/environment /etc/passwd")) == before


def test_after_a_reboot_it_waits_for_the_server_and_then_has_all_its_files(node):
    node.run("for at in /work /scratch /data; do echo kept >$at/kept; done; chmod 755 /work")
    node.reboot()
    node.wait_for("pgrep -x mount.nfs")
    assert not node.is_active("slurmd")
    node.serve_files()
    node.wait_for_boot()
    assert job_output(node, "cat /work/kept /scratch/kept /data/kept").split() == ["kept"] * 3
    assert node.run("wc -l </rig/ran; stat -c %a /work").split() == ["2", "755"]
