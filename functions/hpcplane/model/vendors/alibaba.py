"""The `alibaba` blocks of a spec, a queue and a storage entry."""

from hpcplane.model.base import Input
from hpcplane.model.vendors.ehpc import Ehpc, EhpcQueue, Nas
from hpcplane.model.vendors.lingjun import Lingjun, LingjunQueue


class Alibaba(Input):
    ehpc: Ehpc | None = None
    lingjun: Lingjun | None = None


class AlibabaQueue(Input):
    ehpc: EhpcQueue | None = None
    lingjun: LingjunQueue | None = None


class AlibabaStorage(Input):
    nas: Nas | None = None
