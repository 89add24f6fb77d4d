import pytest

from hpcplane.engine.provider import Deployment
from hpcplane.providers.aws.cloud import Aws
from hpcplane.sandbox.cloud import StrictCloud

ACCOUNT = "123456789012"


@pytest.fixture
def cloud():
    """A cloud in which everything is ready at once."""
    return StrictCloud(lambda: 1_800_000_000.0, time_scale=0, throttling=False, page_size=None)


@pytest.fixture
def aws(cloud):
    settings = {"NODE_BOUNDARY_ARN": f"arn:aws:iam::{ACCOUNT}:policy/boundary"}
    deployment = Deployment("test", ACCOUNT, "us-east-1", "aws", cloud.client, settings)
    return Aws(deployment, "us-east-1", ACCOUNT)
