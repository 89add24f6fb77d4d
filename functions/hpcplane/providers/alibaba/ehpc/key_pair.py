"""The key pair of a cluster whose spec names no credentials, which E-HPC insists on."""

from hpcplane.engine.faults import DeniedError
from hpcplane.engine.kind import Created, Observed, Owner, Target
from hpcplane.model.base import Json
from hpcplane.model.errors import Reason
from hpcplane.providers.alibaba import tags
from hpcplane.providers.alibaba.cloud import Alibaba
from hpcplane.providers.alibaba.kind import TaggedKind


def key_pair_name(owner: Owner) -> str:
    """The same for every incarnation, since a cluster cannot be given another."""
    return f"hpcplane-{owner.cluster}-{owner.uid}"


class KeyPair(TaggedKind):
    name = "alibaba_key_pair"
    product, resource_type = "ecs", "keypair"
    describe_action, items_path, id_field = "DescribeKeyPairs", "KeyPairs.KeyPair", "KeyPairName"
    exclusive = True

    def read(self, cloud: Alibaba, target: Target, item: Json) -> Observed:
        return Observed(item["KeyPairName"])

    def create(self, cloud: Alibaba, target: Target) -> Created:
        name = key_pair_name(target.owner)
        # The answer holds the private half, which is dropped here.
        made = cloud.call(
            "ecs",
            "CreateKeyPair",
            ignore=["KeyPair.AlreadyExist"],
            KeyPairName=name,
            Tag=tags.tag_list(tags.creation_tags(target)),
        )
        there = None if made else self.get(cloud, name)
        if there and tags.tag_map(there.get("Tags")).get(tags.UID) != target.owner.uid:
            message = f"Someone else has a key pair {name}. Delete it, or name it in key_pair."
            raise DeniedError(message, reason=Reason.NAME_TAKEN)
        return Created(name)

    def delete(self, cloud: Alibaba, target: Target, observed: Observed) -> bool:
        cloud.call("ecs", "DeleteKeyPairs", KeyPairNames=f'["{observed.id}"]')
        return True
