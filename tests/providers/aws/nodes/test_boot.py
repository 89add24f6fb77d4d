"""The generated user data, judged by cloud-init, shellcheck and a real bash."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hpcplane.model.backends.aws.mounts import keeps_root_closed
from hpcplane.model.spec import Storage
from hpcplane.providers.aws.nodes import boot
from hpcplane.providers.aws.nodes.boot import Command, File
from hpcplane.providers.aws.nodes.launch_template import LaunchTemplate
from tests.providers.aws.nodes.machine import (
    EFS,
    LUSTRE,
    Machine,
    cloud_config,
    programs_of,
    user_data,
)

NFS = "nfsvers=4.1,rsize=1048576,wsize=1048576,hard,timeo=600,retrans=2,noresvport"
AWKWARD = """a b 'c' "d" $(touch pwned) `touch pwned` \\n %s * #é😀\ufffe --==HPCPLANE==-- """
RECORDER = """#!/bin/bash\nprintf '%s\\0' "$@" >>"$ROOT/received"\n"""
URL = "https://example.com/setup.sh"
EBS, NVME = "Amazon Elastic Block Store", "Amazon EC2 NVMe Instance Storage"


def efs(*mounts):
    return {"efs": {"mounts": list(mounts)}}


def awkward_mount(root=""):
    return {"path": f"{root}/{AWKWARD}", "remote_path": f"/in/{AWKWARD}", "options": AWKWARD}


def aws_cli(folder, need):
    return [Command("Installing the AWS CLI", ["hpcplane-aws-cli", str(folder), need])]


def everything():
    return {
        "queue": {
            "interconnect": "rdma",
            "scratch": "/scratch",
            "data_disks": [{"size_gib": 9, "path": "/data"}],
        },
        "storage": efs({"path": "/home"}, awkward_mount()),
        "applications": [{"name": "git"}],
        "pre_install": [{"url": URL}],
        "post_install": [{"url": URL, "arguments": [AWKWARD]}],
        "environment": {"https_proxy": "http://proxy.example.com:3128"},
        "commands": aws_cli("/opt/aws-cli", "optional"),
        "roots": {"efs": False},
    }


def received(node):
    return (node.root / "received").read_text(encoding="utf-8").split("\0")[:-1]


def test_mount_gets_awkward_text_exactly_and_the_folder_is_created(tmp_path):
    mount = awkward_mount(tmp_path)
    node = Machine(tmp_path, storage=efs(mount))
    assert node.agent_starts()
    expected = ["-t", "nfs", "-o", f"{NFS},{AWKWARD}", "--", f"{EFS}/in/{AWKWARD}", mount["path"]]
    assert node.calls("mount")[-1] == expected
    assert (node.remote / "in" / AWKWARD).stat().st_mode & 0o7777 == 0o1777
    assert Path(mount["path"]).is_dir()
    assert not list(tmp_path.rglob("pwned"))
    assert not list((tmp_path / "tmp").iterdir())


@pytest.mark.parametrize(
    ("path", "mode"),
    [
        *((path, 0o755) for path in ("/opt", "/home", "/etc/profile.d", "/usr/local/lib")),
        *((path, 0o1777) for path in ("/opt/apps", "/home/shared", "/usr2", "/data")),
    ],
)
def test_only_root_can_write_to_a_new_folder_that_stands_in_for_the_systems(tmp_path, path, mode):
    node = Machine(tmp_path, storage=efs({"path": path, "remote_path": "/new"}))
    table = (tmp_path / boot.TABLE.lstrip("/")).read_text()
    node.write(boot.TABLE, table.replace(f"\t{path}\t", f"\t{tmp_path}/point\t"))
    assert node.agent_starts()
    assert (node.remote / "new").stat().st_mode & 0o7777 == mode
    assert keeps_root_closed(Storage(mounts=[{"path": path}])) == (mode == 0o755)


def test_read_only_outranks_options_and_an_existing_folder_keeps_its_mode(tmp_path):
    mount = {"path": f"{tmp_path}/apps", "remote_path": "/apps", "options": "rw", "read_only": True}
    node = Machine(tmp_path, storage=efs(mount))
    (node.remote / "apps").mkdir(mode=0o700)
    assert node.agent_starts()
    assert [call[3] for call in node.calls("mount")] == [f"{NFS},rw,ro"]
    assert (node.remote / "apps").stat().st_mode & 0o7777 == 0o700


@pytest.mark.parametrize(
    ("roots", "held", "mode"),
    [
        ({"efs": False}, [], 0o1777),
        ({"efs": False}, ["lost+found"], 0o1777),
        ({"efs": True}, ["from-s3"], 0o1777),
        ({"efs": False}, ["data"], 0o755),
        ({"efs": True}, ["from-s3", ".hpcplane"], 0o755),
        ({}, [], 0o755),
    ],
)
def test_only_the_new_root_of_our_own_file_system_is_opened(tmp_path, roots, held, mode):
    mounts = [{"path": f"{tmp_path}/a", "remote_path": "/a"}, {"path": f"{tmp_path}/work"}]
    node = Machine(tmp_path, storage=efs(*mounts), roots=roots)
    node.remote.chmod(0o755)
    for name in held:
        (node.remote / name).touch()
    assert node.agent_starts()
    assert node.remote.stat().st_mode & 0o7777 == mode


@pytest.mark.parametrize("version", ["vers=4.0", "nfsvers=4.0", "noatime,v4"])
def test_a_version_in_the_options_replaces_ours(version):
    assert "4.1" not in boot.mount_options("nfs", EFS, version, False)


def test_lustre_gets_its_client_and_a_server_its_own_options(tmp_path):
    storage = {
        "lustre": {"type": "lustre", "mounts": [{"path": f"{tmp_path}/a"}]},
        "server": {"server": "nas.example", "mounts": [{"path": f"{tmp_path}/b"}]},
    }
    node = Machine(tmp_path, storage=storage)
    assert node.agent_starts()
    assert node.calls("dnf") == [["install", "-y", "lustre-client"]]
    assert [call[1::2] for call in node.calls("mount")] == [
        ["lustre", "relatime,flock", LUSTRE],
        ["nfs", "hard,timeo=600,retrans=2", "nas.example:/"],
    ]


def test_mounts_return_after_a_reboot_and_scripts_run_once(tmp_path):
    paths = [f"{tmp_path}/data", f"{tmp_path}/home"]
    storage = efs(*({"path": path} for path in paths))
    node = Machine(tmp_path, storage=storage, post_install=[{"url": URL, "arguments": ["x"]}])
    node.write("download", RECORDER)
    for _ in range(2):
        assert node.agent_starts()
        assert node.agent_starts()
        assert [call[-1] for call in node.calls("mount")] == paths
        node.reboot()
    assert received(node) == ["x"]


@pytest.mark.parametrize("theirs", ["/dev/xvdz", "tmpfs", "other.example:/"])
@pytest.mark.parametrize("ours", ["efs", "lustre", "scratch", "disk"])
def test_what_the_image_mounted_at_a_path_is_not_taken_for_ours(tmp_path, ours, theirs):
    path = f"{tmp_path}/mnt"
    queue = {"scratch": {"scratch": path}, "disk": {"data_disks": [{"size_gib": 9, "path": path}]}}
    shared = {"type": "lustre" if ours == "lustre" else "nfs", "mounts": [{"path": path}]}
    node = Machine(tmp_path, queue.get(ours), storage={} if ours in queue else {ours: shared})
    node.write("disks", f"/dev/nvme1n1 {NVME}\n/dev/nvme2n1 {EBS}\n")
    node.write("names/nvme2n1", "sdf")
    node.write("mounted", f"{theirs}\t{path}\n")
    node.fake("mount.lustre")
    assert node.agent_starts()
    assert node.agent_starts()
    assert [call[-1] for call in node.calls("mount")] == [path]


def test_the_deep_learning_volume_is_scratch_wherever_else_it_is_mounted(tmp_path):
    node = Machine(tmp_path, {"scratch": f"{tmp_path}/scratch"})
    node.write("disks", f"/dev/nvme1n1 {NVME}\n")
    node.write("formatted", "/dev/nvme1n1\n")
    node.write("mounted", "/dev/nvme1n1\t/opt/dlami/nvme\n/dev/nvme1n1\t/local\n")
    assert node.agent_starts()
    assert [call[-2] for call in node.calls("mount")] == ["/dev/nvme1n1"]


def test_a_mount_of_the_local_disks_that_another_hides_is_not_scratch(tmp_path):
    node = Machine(tmp_path, {"scratch": f"{tmp_path}/scratch"})
    node.write("disks", f"/dev/nvme1n1 {NVME}\n")
    node.write("mounted", f"/dev/nvme1n1\t/opt/dlami/nvme\n/dev/nvme1n1\t{tmp_path}/scratch\n")
    node.fake("mountpoint", "exit 32")  # findmnt still lists it.
    assert node.agent_starts()
    assert [call[-2] for call in node.calls("mount")] == ["/dev/nvme1n1"]


def test_a_name_that_takes_five_minutes_to_resolve_is_waited_for(tmp_path):
    node = Machine(tmp_path, storage=efs({"path": f"{tmp_path}/data"}))
    assert node.agent_starts(dns_pauses=30)
    assert sum(int(seconds) for (seconds,) in node.calls("sleep")) == 300
    assert node.calls("shutdown") == []


def test_a_node_that_cannot_mount_blocks_the_agent_and_powers_off(tmp_path):
    node = Machine(tmp_path, storage=efs({"path": f"{tmp_path}/data"}))
    assert not node.agent_starts(dns_pauses=1000)
    assert f"Mounting {tmp_path}/data failed with status 1" in node.said
    assert node.calls("shutdown") == [["-P", "+30"]]


def test_a_server_that_never_answers_is_named_on_the_console(tmp_path):
    node = Machine(tmp_path, storage=efs({"path": f"{tmp_path}/data"}))
    node.fake("mount", "exit 124")
    assert not node.agent_starts()
    assert f"{EFS}/ does not answer" in node.console


def test_scripts_get_awkward_and_empty_arguments_exactly_and_in_order(tmp_path):
    digest = hashlib.sha256(RECORDER.encode()).hexdigest().upper()
    arguments = ["", AWKWARD, "", "-n", ""]
    node = Machine(
        tmp_path,
        {"post_install": [{"url": f"s3://bucket/{AWKWARD}", "arguments": ["queue"]}]},
        post_install=[
            {"url": f"{URL}?a=$(id)&b=[1-2]", "arguments": arguments, "sha256": digest},
            {"url": URL, "arguments": ["login"], "roles": ["login"]},
        ],
    )
    node.write("download", RECORDER)
    assert node.agent_starts()
    assert received(node) == [*arguments, "queue"]
    assert [call[-1] for call in node.calls("curl")] == [f"{URL}?a=$(id)&b=[1-2]"]
    assert node.calls("aws")[0][-2] == f"s3://bucket/{AWKWARD}"
    assert not list(tmp_path.rglob("pwned"))


def test_a_failing_script_blocks_the_agent_for_good_and_says_where_its_log_is(tmp_path):
    node = Machine(tmp_path, post_install=[{"url": f"{URL}?token=t"}, {"url": URL}])
    node.write("download", "#!/bin/bash\necho no licence >&2\nexit 7\n")
    for _ in range(2):
        assert not node.agent_starts()
        assert f"Script 1 ({URL}) failed with status 7" in node.said
        assert boot.LOG in node.said
    assert node.console.count("no licence") == 1
    assert len(node.calls("curl")) == len(node.calls("shutdown")) == 1


@pytest.mark.parametrize("fault", ["digest", "https", "s3"])
def test_a_script_that_is_altered_or_absent_is_not_run(tmp_path, fault):
    script = {"url": "s3://bucket/a" if fault == "s3" else URL}
    node = Machine(
        tmp_path, post_install=[script | {"sha256": "0" * 64 if fault == "digest" else None}]
    )
    if fault == "digest":
        node.write("download", RECORDER)
    assert not node.agent_starts()
    assert not (tmp_path / "received").exists()
    assert ("so it was not run" in node.log) == (fault == "digest")


@pytest.mark.parametrize(("manager", "pinned"), [("dnf", "gcc-11.4"), ("apt-get", "gcc=11.4")])
def test_applications_go_to_the_images_package_manager(tmp_path, manager, pinned):
    queue = {"applications": [{"name": "gcc", "version": "11.4"}]}
    node = Machine(tmp_path, queue, applications=[{"name": "git"}])
    (tmp_path / "bin/dnf").unlink()
    node.fake(manager)
    assert node.agent_starts()
    assert node.calls(manager)[-1][2:] == ["git", pinned]


def test_a_package_lock_that_is_held_for_five_minutes_is_waited_for(tmp_path):
    node = Machine(tmp_path, applications=[{"name": "git"}])
    node.fake("dnf", """awk '$1 == "sleep" {all += $2} END {exit all < 300}' "$ROOT/calls" """)
    assert node.agent_starts()


def test_an_application_that_cannot_be_installed_blocks_the_agent(tmp_path):
    node = Machine(tmp_path, applications=[{"name": "typo"}])
    node.fake("dnf", "exit 1")
    assert not node.agent_starts()
    assert "Installing applications failed" in node.said


@pytest.mark.parametrize(("count", "device"), [(1, "/dev/nvme1n1"), (2, "/dev/md/hpcscratch")])
def test_only_local_disks_become_scratch_and_a_reboot_keeps_them(tmp_path, count, device):
    node = Machine(tmp_path, {"scratch": f"{tmp_path}/scratch"})
    local = [f"/dev/nvme{number + 1}n1" for number in range(count)]
    node.write("disks", f"/dev/nvme0n1 {EBS}\n" + "".join(f"{each} {NVME}\n" for each in local))
    assert node.agent_starts()
    assert [call[-2:] for call in node.calls("mdadm")] == ([local] if count > 1 else [])
    assert [call[-1] for call in node.calls("mkfs.xfs")] == [device]
    node.reboot()
    assert node.agent_starts()
    assert node.calls("mkfs.xfs") == []
    assert node.calls("mount")[0][-2:] == [device, f"{tmp_path}/scratch"]


@pytest.mark.parametrize("status", [0, 8], ids=["one-signature", "several"])
def test_local_disks_that_hold_something_else_are_neither_formatted_nor_opened(tmp_path, status):
    node = Machine(tmp_path, {"scratch": f"{tmp_path}/scratch"})
    node.write("disks", f"/dev/nvme1n1 {NVME}\n/dev/nvme2n1 {NVME}\n")
    node.write("mounted", "/dev/nvme2n1\t/var/lib/docker\n")
    node.fake("blkid", f"[[ $2 == /dev/nvme2n1 ]] && exit {status}; exit 2")
    assert not node.agent_starts()
    assert node.calls("mdadm") == node.calls("mkfs.xfs") == node.calls("mount") == []
    assert "/dev/nvme2n1 is not blank" in node.console


def test_a_data_disk_is_found_by_its_name_and_formatted_once(tmp_path):
    disks = [{"size_gib": 1}] * 15 + [{"size_gib": 9, "path": f"{tmp_path}/data"}]
    node = Machine(tmp_path, {"data_disks": disks})
    names = {"nvme0n1": "xvda", "nvme1n1": "/dev/sdu", "nvme2n1": "sdf"}
    node.write("disks", "".join(f"/dev/{device} {EBS}\n" for device in names))
    for device, name in names.items():
        node.write(f"names/{device}", name)
    for formatted in (["/dev/nvme1n1"], []):
        assert node.agent_starts()
        assert [call[-1] for call in node.calls("mkfs.xfs")] == formatted
        assert node.calls("mount")[0][-2:] == ["/dev/nvme1n1", f"{tmp_path}/data"]
        node.reboot()


def test_a_node_without_its_efa_device_takes_no_jobs(tmp_path):
    node = Machine(tmp_path, {"interconnect": "rdma"})
    table = tmp_path / boot.TABLE.lstrip("/")
    table.write_text(table.read_text().replace("/dev/infiniband", str(tmp_path)))
    node.fake("tar")
    assert not node.agent_starts()
    assert "Use an image that has the EFA driver" in node.log
    (tmp_path / boot.STATE.lstrip("/") / "failed").unlink()
    node.fake("modprobe", 'touch "$ROOT/uverbs0"')
    assert node.agent_starts()


def test_the_aws_cli_is_installed_in_one_folder(tmp_path):
    node = Machine(tmp_path, commands=aws_cli("/opt/none", "required"))
    node.write("download", RECORDER, "0755")
    node.fake("unzip", 'mkdir aws; cp "$2" aws/install')
    assert node.agent_starts()
    assert received(node) == ["-i", "/opt/none", "-b", "/opt/none/bin"]


@pytest.mark.parametrize("need", ["required", "optional"])
def test_a_failed_download_of_the_cli_blocks_the_agent_only_if_it_is_required(tmp_path, need):
    node = Machine(tmp_path, commands=aws_cli(tmp_path / "cli", need))
    assert node.agent_starts() == (need == "optional")
    assert "could not be installed" in node.log


def test_a_callers_commands_run_after_the_mounts_and_before_the_scripts(tmp_path):
    node = Machine(
        tmp_path,
        role="login",
        storage=efs({"path": f"{tmp_path}/home"}, {"path": "/other", "roles": ["compute"]}),
        post_install=[{"url": URL, "arguments": ["script"]}],
        files=[File("/opt/own", RECORDER, "0755")],
        commands=[Command("Own", [f"{tmp_path}/opt/own", "own"])],
    )
    node.write("download", RECORDER)
    assert node.agent_starts()
    assert node.log.splitlines() == [
        f"== Mounting {tmp_path}/home",
        "== Own",
        f"== Script 1 ({URL})",
    ]
    assert received(node) == ["own", "script"]


def tool(name):
    found = shutil.which(name, path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
    return found


def test_shellcheck_passes_every_program_as_nodes_get_it(tmp_path):
    node = Machine(tmp_path, **everything())
    packed = (tmp_path / boot.PROGRAMS.lstrip("/") / "hpcplane-boot").read_text()
    for path, text in programs_of(packed).items():
        node.write(path, text)
    node.write(f"{boot.PROGRAMS}/hpcplane-early", node.config["bootcmd"][0][2])
    programs = sorted(Path(f"{tmp_path}{boot.PROGRAMS}").iterdir())
    assert len(programs) == len(list(Path(boot.__file__).parent.glob("programs/*.sh")))
    subprocess.run([tool("shellcheck"), *programs], check=True)


def test_cloud_init_accepts_the_configuration(tmp_path):
    file = tmp_path / "user-data.yaml"
    file.write_text(cloud_config(user_data(**everything())), encoding="ascii")
    subprocess.run([tool("cloud-init"), "schema", "--config-file", file], check=True)


def test_every_program_at_once_leaves_room_in_the_user_data():
    assert len(user_data(**everything())) < LaunchTemplate.most_rendered[0] - 2000
