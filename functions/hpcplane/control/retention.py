"""Retained storage, and what must stay in the cloud with it. Uses no provider."""

from collections.abc import Iterator, Mapping

from hpcplane.model.resources import Incarnation, ResourceRecord
from hpcplane.store.items import ClusterItem, ResourceItem, RetainedItem
from hpcplane.store.store import Store, Transaction

Records = Mapping[str, ResourceRecord]

_SECTIONS = ("storage.", "network.")
# Of a storage entry's parts, those that hold its data.
_DATA_PARTS = (".file_system", ".bucket")


def is_storage(address: str) -> bool:
    return address.startswith("storage.") and address.endswith(_DATA_PARTS)


def retained_in(records: Records) -> Iterator[tuple[ResourceRecord, Incarnation]]:
    """The storage and network that the cluster has let go of, or is about to, undeleted."""
    for address, record in records.items():
        let_go = (*record.retiring, *record.former) if address.startswith(_SECTIONS) else ()
        yield from ((record, each) for each in let_go if each.retain and each.id)


def note_what_is_left(
    store: Store, transaction: Transaction, cluster: ClusterItem, records: Records
) -> None:
    """Tell each retained storage's item what this cluster has left with it."""
    kept = {record.handle(each): (record.address, each) for record, each in retained_in(records)}
    others = {handle: each for handle, (address, each) in kept.items() if not is_storage(address)}
    if not others:
        return
    for item in store.query(RetainedItem, "RETAINED"):
        storage = item.storage
        if storage.cluster_uid == cluster.uid:
            own = {handle for handle, (_, each) in kept.items() if each.id == storage.id}
            near = {used for handle in own for used in kept[handle][1].uses}
            near |= {handle for handle, each in others.items() if own.intersection(each.uses)}
        else:
            near = _named_by(store, item, others)
        left = {each.id or "": each.kind for each in _with_what_they_use(others, near)}
        if left.keys() - storage.left_with.keys():
            storage.left_with |= left
            transaction.put(item)


def under_others_storage(store: Store, uid: str, parts: Mapping[str, Incarnation]) -> set[str]:
    """The handles of a cluster's `parts` in which another cluster has left storage standing."""
    items = (i for i in store.query(RetainedItem, "RETAINED") if i.storage.cluster_uid != uid)
    near = {handle for item in items for handle in _named_by(store, item, parts)}
    needed = {each.id for each in _with_what_they_use(parts, near)}
    return {handle for handle, each in parts.items() if each.id in needed}


def _named_by(store: Store, item: RetainedItem, parts: Mapping[str, Incarnation]) -> set[str]:
    storage = item.storage
    if not storage.left_with:  # It needs nothing around it.
        return set()
    stored = store.of_cluster(
        ResourceItem, storage.cluster, f"{storage.cluster_uid}#{storage.address}"
    )
    former = stored.record.former if stored else []
    named = [value for each in former if each.id == storage.id for value in each.applied.values()]
    return {handle for handle, each in parts.items() if each.id and each.id in named}


def _with_what_they_use(parts: Mapping[str, Incarnation], handles: set[str]) -> list[Incarnation]:
    found: dict[str, Incarnation] = {}
    waiting = sorted(handles)
    while waiting:
        if (handle := waiting.pop()) in parts and handle not in found:
            found[handle] = parts[handle]
            waiting += parts[handle].uses
    return list(found.values())
