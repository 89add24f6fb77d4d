"""The `alibaba` blocks of a spec, a queue and a storage entry."""

from pydantic import Field

from hpcplane.model.base import Cidr, Identifier, Input
from hpcplane.model.vendors.ehpc import Ehpc, EhpcQueue, Nas
from hpcplane.model.vendors.lingjun import Lingjun, LingjunQueue


class Alibaba(Input):
    vswitch_cidrs: dict[Identifier, Cidr] = Field(default={}, max_length=6)
    """The range of the vSwitch in each of `network.zones`. Default: a sixteenth of the VPC's."""
    ehpc: Ehpc | None = None
    lingjun: Lingjun | None = None


class AlibabaQueue(Input):
    ehpc: EhpcQueue | None = None
    lingjun: LingjunQueue | None = None


class AlibabaStorage(Input):
    nas: Nas | None = None
