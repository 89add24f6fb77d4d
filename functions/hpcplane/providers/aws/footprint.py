"""What both AWS back ends are billed for, and the sizes of EC2's types."""

from collections.abc import Collection, Mapping

from hpcplane.engine.design import Design
from hpcplane.engine.footprint import Charges, FootprintEstimator, Size
from hpcplane.model.base import Json
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.nodes.instance_types import look_up_instance_types


def _endpoint(properties: Json) -> str | None:
    if properties["type"] != "Interface":  # Gateway endpoints are free.
        return None
    zones = len(properties["subnets"])
    return f"interface endpoint in {zones} {'zone' if zones == 1 else 'zones'}"


CHARGES: Charges = {
    "aws.nat_gateway": "NAT gateway",
    "aws.elastic_ip": "public IPv4 address",
    "aws.vpc_endpoint": _endpoint,
    "aws.efs_file_system": "EFS, by what it holds",
    "aws.lustre_file_system": lambda given: f"FSx for Lustre, {given['size_gib']} GiB",
}


class AwsEstimator(FootprintEstimator[Aws]):
    def sizes(self, cloud: Aws, design: Design, types: Collection[str]) -> Mapping[str, Size]:
        """A family gives each of its types."""
        found = look_up_instance_types(cloud, types)
        return {type_.name: Size(type_.vcpus, type_.gpus) for type_ in found}
