"""`local up --slurm` as a user meets it. It has a sandbox of its own."""

import contextlib
import os
from pathlib import Path

import pytest

from hpcplane.cli.main import main
from hpcplane.sandbox import local
from tests.end_to_end.site import EVENTS, eventually, group_members
from tests.providers.aws.pcs.slurm.lab import NEEDS_SLURM

pytestmark = [pytest.mark.sandbox, *NEEDS_SLURM]


def namespaces():
    """The name of each living process, by its pid namespace and its pid."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            name, _, rest = (folder / "stat").read_text().partition("(")[2].rpartition(") ")
            if rest[0] != "Z":
                found.setdefault(os.readlink(folder / "ns/pid"), {})[int(folder.name)] = name
    return found


def test_one_file_makes_a_cluster_and_runs_an_array_and_down_leaves_nothing(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("HPCPLANE_HOME", str(tmp_path))
    try:
        assert main(["local", "up", "--slurm"]) == 0
        assert main(["submit", str(EVENTS / "aws-pcs" / "cluster-and-array-job.yaml")]) == 0
        assert main(["job", "show", "1", "--wait"]) == 0
        capsys.readouterr()
        assert main(["job", "logs", "1", "--index", "3"]) == 0
        assert capsys.readouterr().out == "Hello from index 3\n"

        ours = group_members([int((tmp_path / "sandbox" / "cloud.pid").read_text())])
        (machine,) = (
            space
            for space, processes in namespaces().items()
            if processes.keys() & ours and os.getpid() not in processes
        )
        assert {"slurmctld", "slurmdbd", "slurmd"} <= set(namespaces()[machine].values())
    finally:
        local.down()
    eventually(lambda: machine not in namespaces(), seconds=30)
