import pytest

from hpcplane.engine.design import Design
from hpcplane.engine.kind import Owner
from hpcplane.engine.provider import Deployment
from hpcplane.model.errors import RefusedError
from hpcplane.model.spec import Spec
from hpcplane.providers import load_provider
from hpcplane.sandbox.cloud import StrictCloud
from tests.support.plane import ACCOUNT, REGION, STEP_ROLE_ARN

OWNER = Owner("test", "lab", "0123456789ab")
BACKENDS = {"batch": "aws-batch", "slurm": "aws-pcs"}


class Checker:
    """One back end's checks and blueprint, on a cloud in which everything is ready at once."""

    def __init__(self, scheduler):
        self.scheduler, self.provider = scheduler, load_provider(BACKENDS[scheduler])
        self.cloud = StrictCloud(lambda: 1_800_000_000.0, time_scale=0, throttling=False)
        self.client = self.cloud.client
        self.settings = {
            "NODE_BOUNDARY_ARN": f"arn:aws:iam::{ACCOUNT}:policy/boundary",
            "STEP_ROLE_ARN": STEP_ROLE_ARN,
        }
        self.deployment = Deployment("test", ACCOUNT, REGION, "aws", self.client, self.settings)

    def design(self, before=None, **fields):
        usual = {"region": REGION, "scheduler": {"type": self.scheduler}}
        queues = {"queues": {"q": {"instance_types": ["c5.large"]}}}
        spec = Spec.model_validate(usual | queues | fields)
        aws = self.provider.connect(self.deployment, spec)
        return Design(OWNER, spec, self.provider.choose(aws, OWNER, spec, before))

    def resources(self, **fields):
        return self.provider.blueprint(self.design(**fields)).resources

    def errors(self, before=None, **fields):
        with pytest.raises(RefusedError) as refusal:
            self.design(before, **fields)
        return refusal.value.error.all()

    def findings(self, before=None, **fields):
        return {e.path.removeprefix("spec."): e.reason for e in self.errors(before, **fields)}


@pytest.fixture(params=BACKENDS)
def either(request):
    return Checker(request.param)


@pytest.fixture
def batch():
    return Checker("batch")


@pytest.fixture
def slurm():
    return Checker("slurm")
