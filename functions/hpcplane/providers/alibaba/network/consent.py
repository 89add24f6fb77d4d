"""The tags by which an owner hands a vSwitch or a security group to senders."""

from hpcplane.providers.alibaba.cloud import Alibaba, tags_of
from hpcplane.providers.alibaba.network.security_group import SecurityGroup
from hpcplane.providers.alibaba.network.vpc import Vpc, VSwitch
from hpcplane.providers.aws import tags

NETWORK_PREFIXES = ("vsw-", "sg-")


def network_tags(cloud: Alibaba, id_: str) -> tags.Tags:
    if id_.startswith("sg-"):
        return tags_of(SecurityGroup().get(cloud, id_) or {})
    if (vswitch := VSwitch().get(cloud, id_)) is None:
        return {}
    return tags.deciding(tags_of(vswitch), tags_of(Vpc().get(cloud, vswitch["VpcId"]) or {}))
