import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from hpcplane.cli.main import execute
from hpcplane.client import Client
from tests.support.plane import Plane


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def _in_the_checkout_with_no_sandbox(monkeypatch, tmp_path):
    monkeypatch.chdir(Path(__file__).parents[2])
    monkeypatch.setenv("HPCPLANE_HOME", str(tmp_path / "home"))
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "HPCPLANE_DEBUG"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def hpcplane(capsys):
    def run(*arguments):
        try:
            code = execute([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return Ran(code, *capsys.readouterr())

    return run


@pytest.fixture
def plane(monkeypatch):
    plane = Plane()

    def sleep(seconds):
        plane.now += seconds
        plane.run()

    def client(*_):
        parts = plane.store, lambda body, group: plane.send(body)
        return Client(parts=parts, ask=plane.query, sleep=sleep, clock=plane.clock)

    monkeypatch.setattr("hpcplane.cli.context.Context.client", client)
    monkeypatch.setattr("hpcplane.Client", client)
    return plane
