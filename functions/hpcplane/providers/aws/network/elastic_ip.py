"""An Elastic IP address. Properties: tags. Attributes: public_ip."""

from hpcplane.engine.kind import Created, Observed, Target
from hpcplane.model.base import Json
from hpcplane.providers.aws import ec2
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.network import users
from hpcplane.providers.blockers import naming_blockers

# For a while after its NAT gateway has gone, EC2 gives either answer to a release.
_STILL_HELD = frozenset({"InvalidIPAddress.InUse", "AuthFailure"})


class ElasticIp(ec2.Ec2Kind):
    name = "aws.elastic_ip"
    repeatable_create = False

    resource_type = "elastic-ip"
    describe_operation = "describe_addresses"
    items_field = "Addresses"
    id_field = "AllocationId"
    id_filter = "allocation-id"

    def read(self, cloud: Aws, target: Target, item: Json) -> Observed:
        attributes, holder = {"public_ip": item["PublicIp"]}, item.get("NetworkInterfaceId")
        return Observed(item["AllocationId"], attributes=attributes, raw=holder)

    def create(self, cloud: Aws, target: Target) -> Created:
        answer = self.make(cloud, target, "allocate_address", Domain="vpc")
        return Created(answer["AllocationId"], {"public_ip": answer["PublicIp"]})

    def delete(self, cloud: Aws, target: Target, observed: Observed) -> bool:
        with naming_blockers(observed.id, _STILL_HELD, users.of_address(cloud, observed.raw)):
            ec2.call(cloud, "release_address", retry_on=_STILL_HELD, AllocationId=observed.id)
        return True
