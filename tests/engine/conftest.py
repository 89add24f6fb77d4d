import pytest

from tests.engine.fakes import Engine


@pytest.fixture
def engine():
    return Engine()


@pytest.fixture
def cloud(engine):
    return engine.cloud
