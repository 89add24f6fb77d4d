import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.sandbox

RUN = [sys.executable, "-m", "hpcplane", "run", "--json"]


def test_run_makes_a_cluster_and_leaves_nothing_behind(tmp_path):
    ran = subprocess.run(
        [*RUN, "events/minimal.json"],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        timeout=300,
        check=False,
    )
    assert ran.returncode == 0, ran.stderr
    (operation,) = json.loads(ran.stdout)
    assert operation["result"]["outputs"]["queues"]["default"]["name"] == "tiny_default"
    assert list(tmp_path.glob("hpcplane-*")) == []


def descendants(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [*children, *(inner for child in children for inner in descendants(child))]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ctrl_c_leaves_no_process_and_no_file_behind(tmp_path):
    with subprocess.Popen(
        [*RUN, "events/create-cluster.json"],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A test runner in the background ignores SIGINT, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        while len(started := descendants(run.pid)) < 3:
            assert run.poll() is None, run.communicate()
            time.sleep(0.1)
        run.send_signal(signal.SIGINT)
        out, err = run.communicate(timeout=60)
    assert (run.returncode, json.loads(out)["error"]["reason"]) == (1, "INTERRUPTED")
    assert b"Traceback" not in err
    assert list(filter(is_running, started)) == []
    assert list(tmp_path.glob("hpcplane-*")) == []
