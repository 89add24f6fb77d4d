"""The engine's ledger, kept in the table."""

from collections.abc import Callable, Mapping

from hpcplane.engine.ledger import ContestedError, SupersededError
from hpcplane.model.base import timestamp
from hpcplane.model.resources import Incarnation, ResourceRecord
from hpcplane.model.status import RetainedStorage
from hpcplane.store.items import Alias, ClusterItem, LaneHead, ResourceItem, RetainedItem
from hpcplane.store.store import Store
from hpcplane.store.table import ConflictError


class TableLedger:
    def __init__(
        self,
        store: Store,
        cluster: ClusterItem,
        head: LaneHead,
        stored: Mapping[str, ResourceRecord],
        clock: Callable[[], float],
    ) -> None:
        self._store = store
        self._cluster = cluster
        self._head = head
        self._clock = clock
        self._aliases = {address: _aliases(record) for address, record in stored.items()}

    def blank(self, address: str) -> ResourceRecord:
        region = self._cluster.spec.region or ""
        return ResourceRecord(account=self._cluster.account, region=region, address=address)

    def save(
        self, record: ResourceRecord, *, fenced: bool = True, retained: Incarnation | None = None
    ) -> None:
        name, address = self._cluster.cluster, record.address
        item = ResourceItem(
            cluster=name, uid=self._cluster.uid, record=record, revision=record.revision
        )
        transaction = self._store.transaction().put(item)
        if fenced:
            transaction.check(self._head)
        if retained:
            transaction.put(self._retained_item(address, retained), overwrite=True)
        before, after = self._aliases.get(address, set()), _aliases(record)
        for alias in before ^ after:
            write = transaction.put if alias in after else transaction.delete
            write(Alias(alias=alias, cluster=name, address=address), overwrite=True)
        try:
            transaction.commit()
        except ConflictError as conflict:
            if fenced and self._store.head(name).place != self._head.place:
                raise SupersededError from conflict
            raise ContestedError from conflict
        record.revision, self._aliases[address] = item.revision, after

    def _retained_item(self, address: str, incarnation: Incarnation) -> RetainedItem:
        cluster = self._cluster
        storage = RetainedStorage(
            id=incarnation.id or "",
            kind=incarnation.kind,
            address=address,
            cluster=cluster.cluster,
            cluster_uid=cluster.uid,
            provider=cluster.spec.provider,
            region=cluster.spec.region or "",
            account=cluster.account,
            retain_time=timestamp(self._clock()),
        )
        return RetainedItem(storage=storage)


def _aliases(record: ResourceRecord) -> set[str]:
    names = (
        name
        for incarnation in record.live()
        for name in (incarnation.id, *map(incarnation.attributes.get, ("name", "arn")))
    )
    return {name for name in names if isinstance(name, str) and name}
