"""What the back ends on AWS have in common."""

from collections.abc import Iterable, Mapping

from hpcplane.engine.provider import Deployment, Provider
from hpcplane.model.errors import Error
from hpcplane.model.spec import Spec
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.quotas import check_headroom


class AwsProvider(Provider[Aws]):
    def connect(self, deployment: Deployment, spec: Spec) -> Aws:
        return Aws.of(deployment, spec)

    def place(self, spec: Spec) -> tuple[str | None, ...]:
        return spec.account, spec.region

    def check_headroom(self, cloud: Aws, new: Mapping[str, str]) -> Iterable[Error]:
        return check_headroom(cloud, new)
