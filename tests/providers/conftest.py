import pytest

from tests.support.plane import Plane


@pytest.fixture
def plane():
    return Plane()
