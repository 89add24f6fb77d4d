import pytest

from tests.control.scene import HOME, build
from tests.support.plane import GRACE_SECONDS, Plane


@pytest.fixture
def plane():
    return Plane()


@pytest.fixture
def lab(plane):
    """The plane, with a settled cluster `lab` that has a queue `cpu` and storage `home`."""
    build(plane, storage={"home": HOME})
    plane.pass_time(2 * GRACE_SECONDS)
    return plane
