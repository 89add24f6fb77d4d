"""The engine's ledger, kept in the table."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from hpcplane.engine.ledger import ContestedError, SupersededError
from hpcplane.model.resources import Incarnation, ResourceRecord
from hpcplane.store.items import Alias, ClusterItem, LaneHead, ResourceItem, left_item
from hpcplane.store.objects import Objects
from hpcplane.store.store import Store, Transaction, retry_conflicts
from hpcplane.store.table import ConflictError

# By kind and id.
_Held = dict[tuple[str, str], Incarnation]


def blank_record(cluster: ClusterItem, address: str) -> ResourceRecord:
    return ResourceRecord(
        account=cluster.account, region=cluster.spec.region or "", address=address
    )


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
        self._objects = Objects(store, cluster)
        self._stored = {address: _outline(record) for address, record in stored.items()}

    def blank(self, address: str) -> ResourceRecord:
        return blank_record(self._cluster, address)

    def save(
        self, *records: ResourceRecord, fenced: bool = True, deleting: Incarnation | None = None
    ) -> None:
        try:
            self._save(records, fenced, deleting)
        except ConflictError as conflict:
            raise ContestedError from conflict

    def discard(self, record: ResourceRecord) -> None:
        """Delete a record with its aliases and object items. The cloud objects are not touched."""
        transaction = self._store.transaction().delete(self._item(record))
        self._follow(transaction, [self.blank(record.address)])
        transaction.commit()

    @retry_conflicts
    def _save(
        self, records: Sequence[ResourceRecord], fenced: bool, deleting: Incarnation | None
    ) -> None:
        """Retried if the only conflict is on an object's item, which another cluster wrote."""
        store, items = self._store, [self._item(record) for record in records]
        transaction = store.transaction()
        for item in items:
            transaction.put(item)
        if fenced:
            transaction.check(self._head)
        self._follow(transaction, records)
        if deleting:
            self._objects.claim_delete(transaction, deleting)
        try:
            transaction.commit()
        except ConflictError as conflict:
            if fenced and store.head(self._cluster.cluster).place != self._head.place:
                raise SupersededError from conflict
            if not all(map(store.is_current, items)):
                raise ContestedError from conflict
            raise
        for record, item in zip(records, items, strict=True):
            record.revision, self._stored[record.address] = item.revision, _outline(record)

    def _item(self, record: ResourceRecord) -> ResourceItem:
        name, uid = self._cluster.cluster, self._cluster.uid
        return ResourceItem(cluster=name, uid=uid, record=record, revision=record.revision)

    def _follow(self, transaction: Transaction, records: Sequence[ResourceRecord]) -> None:
        """Update the aliases, object items and retained storage list to match the records."""
        earlier = [self._stored.get(r.address) or self.blank(r.address) for r in records]
        for before, after in zip(earlier, records, strict=True):
            had, has = _aliases(before), _aliases(after)
            for name in had ^ has:
                alias = Alias(alias=name, cluster=self._cluster.cluster, address=after.address)
                (transaction.put if name in has else transaction.delete)(alias, overwrite=True)
            was_left, is_left = (_by_id(each.left_behind()) for each in (before, after))
            for key in was_left.keys() ^ is_left.keys():
                held = is_left.get(key) or was_left[key]
                item = left_item(self._cluster, after.address, held, self._clock())
                (transaction.put if key in is_left else transaction.delete)(item, overwrite=True)
        self._follow_objects(transaction, earlier, records)

    def _follow_objects(
        self,
        transaction: Transaction,
        before: Sequence[ResourceRecord],
        after: Sequence[ResourceRecord],
    ) -> None:
        objects = self._objects
        had, has = _owned(before), _owned(after)
        for key in had.keys() - has.keys():
            objects.give_up(transaction, had[key])
        for key, held in has.items():
            if key not in had:
                objects.own(transaction, held)
            elif held.retain != had[key].retain or (had[key].retired_by and not held.retired_by):
                objects.update(transaction, held)
        for kind, id_ in _used(after).keys() - _used(before).keys() - has.keys():
            objects.use(transaction, kind, id_)


def _outline(record: ResourceRecord) -> ResourceRecord:
    """A copy that keeps all that `_follow` compares, and is quicker to make than a deep one."""

    def copy(held: Incarnation) -> Incarnation:
        return held.model_copy(update={"attributes": dict(held.attributes)})

    parts = {name: [*map(copy, getattr(record, name))] for name in ("retiring", "former")}
    return record.model_copy(update={**parts, "current": record.current and copy(record.current)})


def _aliases(record: ResourceRecord) -> set[str]:
    names = (
        name
        for incarnation in record.live()
        for name in (incarnation.id, *map(incarnation.attributes.get, ("name", "arn")))
    )
    return {name for name in names if isinstance(name, str) and name}


def _by_id(incarnations: Iterable[Incarnation]) -> _Held:
    return {(held.kind, held.id): held for held in incarnations if held.id}


def _owned(records: Sequence[ResourceRecord]) -> _Held:
    left = (held for record in records for held in record.left_behind() if not held.disowned)
    return _by_id(left) | _by_id(h for record in records for h in record.live() if h.owned)


def _used(records: Sequence[ResourceRecord]) -> _Held:
    return _by_id(held for record in records for held in record.live() if not held.owned)


# Records that must be stored in one transaction.
Amendment = tuple[ResourceRecord, ...]
