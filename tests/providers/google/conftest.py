import pytest

from tests.support.plane import Plane


@pytest.fixture
def plane(monkeypatch):
    # No socket is opened, and the search for a proxy before each call is slow.
    monkeypatch.setattr("requests.sessions.get_environ_proxies", lambda *_, **__: {})
    return Plane()
