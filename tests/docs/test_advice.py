"""A newcomer's wrong turns lead back to the right command."""

import re
import shutil
from pathlib import Path

import pytest

from tests.convert.samples import FILES


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("repair lab", "drift CLUSTER --repair"),
        ("apply cluster.yaml", "hpcplane submit FILE"),
        ("job submit lab echo hi", "Put -- before the program"),
        ("job submit lab --gpu 1", "Unrecognized arguments: --gpu."),
    ],
)
def test_a_guess_gets_advice(terminal, arguments, advice):
    assert advice in terminal.enter(f"hpcplane {arguments}  # exits 2")


@pytest.mark.parametrize("guess", ["delete lab", "destroy", "down"])
def test_no_advice_is_a_command_that_destroys(terminal, guess):
    advice = terminal.enter(f"hpcplane {guess}  # exits 2").partition("not a command.")[2]
    assert "`hpcplane " in advice
    assert not re.search("delete|down", advice)


@pytest.mark.parametrize(("command", "file"), [("run", "batch.yaml"), ("validate", "solve.sbatch")])
def test_only_another_tools_file_is_sent_to_convert(terminal, command, file):
    shutil.copy(FILES / file, file)
    assert f"hpcplane convert {file}" in terminal.enter(f"hpcplane {command} {file}  # exits 2")
    Path(file).write_text("cluster: lab\n")
    assert "convert" not in terminal.enter(f"hpcplane {command} {file}  # exits 2")


def test_a_key_that_was_spent_too_early_leads_to_retry(terminal, monkeypatch):
    terminal.up()
    early = "hpcplane submit events/add-queue.json  # exits 1"
    terminal.enter(early)
    terminal.plane.apply("genomics", {"network": {"internet": "public"}})
    retry = re.search(r"hpcplane retry \S+ --force", terminal.enter(early))[0]

    def run_a_little(seconds):
        terminal.plane.now += seconds
        terminal.plane.run(latest=terminal.plane.now)

    monkeypatch.setattr(terminal, "sleep", run_a_little)
    monkeypatch.setattr("hpcplane.cli.views.progress._RESOURCE_SECONDS", 0)
    progress = re.findall(r"genomics: (\w+)\.", terminal.enter(retry))
    assert set(progress) == {"queues"}
