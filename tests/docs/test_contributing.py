"""The commands and the example action of CONTRIBUTING.md work as they are shown."""

import subprocess
import sys

import pytest

from hpcplane.model import requests
from tests.docs.pages import ROOT, blocks, commands
from tests.support.plane import Plane

PAGE = "CONTRIBUTING.md"


@pytest.mark.parametrize(
    "words", [one.words for one in commands(PAGE) if one.words[0] == "pytest"], ids=" ".join
)
def test_each_pytest_command_passes(words):
    command = [sys.executable, "-m", *words, "-p", "no:cacheprovider"]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout


def test_the_example_action_passes_its_example_test(monkeypatch):
    names = dict(vars(requests))
    for language, text in blocks(PAGE):
        if language == "python":
            exec(text, names)
    monkeypatch.setitem(requests.ACTIONS, "protect_cluster", names["ProtectCluster"])
    names["test_protect_cluster_turns_on_deletion_protection"](Plane())
