import pytest

from hpcplane.sandbox import local
from tests.end_to_end.site import ROOM, Site


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """One sandbox for all these tests. Each uses clusters of its own."""
    home = str(tmp_path_factory.mktemp("home"))
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HPCPLANE_HOME", home)
            started = Site(local.up(drift_minutes=1, faults=ROOM), local.home() / "sandbox")
        yield started
    finally:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HPCPLANE_HOME", home)
            local.down()


@pytest.fixture
def at_site(site, monkeypatch):
    """Makes the shared sandbox the one that `Client` and the commands find."""
    monkeypatch.setenv("HPCPLANE_HOME", str(site.directory.parent))
    return site
