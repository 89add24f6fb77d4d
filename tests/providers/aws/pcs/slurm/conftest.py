from contextlib import closing

import pytest

from tests.providers.aws.pcs.slurm.lab import NEEDS_SLURM, Lab


@pytest.fixture(scope="package")
def real_lab():
    with closing(Lab(real=True)) as lab:
        yield lab


@pytest.fixture(scope="package")
def simulated_lab():
    return Lab()


@pytest.fixture(params=["simulated_lab", pytest.param("real_lab", marks=NEEDS_SLURM)])
def lab(request):
    """Shared: a test leaves its spec as it found it, and no job running."""
    return request.getfixturevalue(request.param)
