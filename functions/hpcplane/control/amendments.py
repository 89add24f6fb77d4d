"""Changes to records that count from Begin on, even if the operation gets no further."""

from hpcplane.control.retention import under_others_storage
from hpcplane.engine.blueprint import Blueprint
from hpcplane.engine.holdings import Holdings
from hpcplane.model.resources import Incarnation, ResourceRecord
from hpcplane.model.status import OperationState, ResourceState
from hpcplane.store.store import Store


def amend_records(store: Store, holdings: Holdings, blueprint: Blueprint) -> list[str]:
    """Change `holdings.records` in memory. Returns the addresses that must be stored."""
    amended = set() if blueprint.resources else _leave_network_in_use(store, holdings)
    for address, record in holdings.records.items():
        wanted = address in blueprint.resources
        if record.deferred and not wanted:
            record.deferred = False  # The successor that waited for its turn is not needed now.
            amended.add(address)
        # Any clean-up deletes what is retiring, and asks nobody.
        storage = _retiring_storage(holdings, record)
        if storage and (wanted or (not storage.retain and _was_cancelled(store, storage))):
            record.retiring.remove(storage)
            record.current, storage.retired_by = storage, None
            storage.state = ResourceState.UPDATING
            amended.add(address)
    return sorted(amended)


def _leave_network_in_use(store: Store, holdings: Holdings) -> set[str]:
    """A borrower's retained storage may stand in it, and the delete would then never end."""
    if not any(kind.pins_what_it_uses for kind in holdings.kinds.values()):
        return set()
    parts = {record.handle(each): each for record, each in holdings.live() if each.owned}
    needed = under_others_storage(store, holdings.owner.uid, parts)
    for handle in needed:
        parts[handle].retain = True
    return {record.address for record, each in holdings.live() if record.handle(each) in needed}


def _retiring_storage(holdings: Holdings, record: ResourceRecord) -> Incarnation | None:
    """Storage that is still whole and has no successor."""
    for old in reversed([] if record.current else record.retiring):
        whole = old.was_ready and not old.spoiled and old.state != ResourceState.DELETING
        if whole and holdings.kinds[old.kind].holds_data:
            return old
    return None


def _was_cancelled(store: Store, retiring: Incarnation) -> bool:
    item = store.operation(retiring.retired_by) if retiring.retired_by else None
    return item is not None and item.operation.state == OperationState.CANCELLED
