import json
import os
import signal
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from hpcplane.deploy.template import PACKAGE
from hpcplane.sandbox import local
from hpcplane.sandbox.processes import Service
from tests.end_to_end.site import eventually, group_members

HOLD_A_THROWAWAY = """
import sys
from hpcplane.sandbox import local
with local.throwaway():
    print("up", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HPCPLANE_HOME", str(tmp_path / "home"))
    yield tmp_path / "home"
    if (tmp_path / "home" / "sandbox" / "emulators.tmp").exists():
        local.down()


def leaders(directory):
    return [int(file.read_text() or 0) for file in directory.rglob("*.pid")]


def faults_of(sandbox):
    unproxied = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with unproxied.open(f"{sandbox.cloud_endpoint}/_hpcplane/faults") as answer:
        return json.load(answer)


@pytest.mark.sandbox
def test_two_ups_share_one_sandbox_whatever_the_users_settings(home, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "no-such-profile")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "not a url")
    monkeypatch.setenv("HTTP_PROXY", "not a url")
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: local.up(faults=["page_size=3"]), range(2))
    assert first == second == local.running()
    assert first.queue_url.startswith("http://127.0.0.1:")
    assert faults_of(first)["page_size"] == 3

    local.set_faults(first, ["quotas.vpcs=1"])
    assert (faults_of(first)["quotas"], faults_of(first)["page_size"]) == ({"vpcs": 1}, None)
    with pytest.raises(local.SandboxError, match="throttle_share"):
        local.set_faults(first, ["throttle_share=2"])

    groups = leaders(home)
    Service(home / "sandbox", local.CLOUD).stop()
    assert local.running() is None
    assert local.up() == local.running()
    groups += leaders(home)

    assert local.down() is True
    eventually(lambda: not group_members(groups))
    assert (local.running(), local.down(), (home / "sandbox").exists()) == (None, False, False)


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("ending", "started"), [(signal.SIGINT, False), (signal.SIGTERM, False), (signal.SIGKILL, True)]
)
def test_throwaway_leaves_nothing_when_its_parent_is_ended(tmp_path, ending, started):
    with subprocess.Popen(
        [sys.executable, "-c", HOLD_A_THROWAWAY],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # A shell starts background jobs with SIGINT ignored, which Python would inherit.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        if started:
            assert parent.stdout.readline() == b"up\n"
        eventually(lambda: len([pid for pid in leaders(tmp_path) if pid]) == 2)
        groups = leaders(tmp_path)
        assert group_members(groups)
        parent.send_signal(ending)
        parent.wait()
    eventually(lambda: not group_members(groups) and not list(tmp_path.iterdir()))


@pytest.mark.sandbox
def test_unknown_fault_is_named_and_nothing_is_left(home):
    with pytest.raises(local.SandboxError, match="no quota is called boats"):
        local.up(faults=["quotas.boats=1"])
    assert not (home / "sandbox").exists()


def test_down_spares_a_process_that_took_over_a_recorded_pid(home):
    (home / "sandbox" / "emulators.tmp").mkdir(parents=True)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as bystander:
        (home / "sandbox" / "control.pid").write_text(str(bystander.pid))
        assert local.down() is False
    assert bystander.returncode == 0


def test_a_directory_that_is_not_a_sandbox_is_left_alone(home):
    notes = home / "sandbox" / "notes.txt"
    notes.parent.mkdir(parents=True)
    notes.write_text("mine")
    for verb in (local.up, local.down):
        with pytest.raises(local.SandboxError, match="is not a sandbox"):
            verb()
    assert notes.read_text() == "mine"


@pytest.mark.parametrize("setting", [{"drift_minutes": 0}, {"time_scale": -1}])
def test_setting_out_of_range_is_refused(setting):
    with pytest.raises(local.SandboxError, match="must be"):
        local.up(**setting)


def test_without_the_extra_it_says_how_to_install_it():
    script = "from hpcplane.sandbox import local; print(local.running()); local.up()"
    done = subprocess.run(
        [sys.executable, "-S", "-c", script],
        env=os.environ | {"PYTHONPATH": str(PACKAGE.parent)},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "None\n"
    assert "pip install 'hpcplane[local]'" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="A real Slurm needs Linux.")
@pytest.mark.parametrize(
    ("found", "words"), [(None, "needs slurmctld.*install-slurm"), ("/usr/bin/true", "needs root")]
)
def test_real_slurm_says_what_it_lacks_and_starts_nothing(home, monkeypatch, found, words):
    monkeypatch.setattr("shutil.which", lambda name, path: found)
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    with pytest.raises(local.SandboxError, match=words):
        local.up(slurm=True)
    assert not home.exists()
