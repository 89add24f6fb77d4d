"""Cloud events that start a check of one cluster, many events making one check."""

from collections.abc import Iterable
from contextlib import suppress

from hpcplane.control.routes import DRIFT, execution_name
from hpcplane.control.services import Services
from hpcplane.store.items import Alias, Chore
from hpcplane.store.store import retry_conflicts
from hpcplane.store.table import ConflictError


def note_change(services: Services, names: Iterable[str], principal: str | None) -> list[str]:
    """Something happened to the objects with these ids, names or ARNs. Returns their clusters."""
    addresses: dict[str, set[str]] = {}
    for name in names:
        for alias in services.store.query(Alias, f"ALIAS#{name}"):
            addresses.setdefault(alias.cluster, set()).add(alias.address)
    for cluster, changed in addresses.items():
        _request_check(services, cluster, changed, principal)
    return sorted(addresses)


@retry_conflicts
def _request_check(
    services: Services, name: str, addresses: set[str], principal: str | None
) -> None:
    cluster = services.store.cluster(name)
    if cluster is None or cluster.deleting or cluster.spec.drift.mode == "ignore":
        return
    chore = services.store.chore(cluster, "check")
    principals = chore.data.get("principals", {})
    data = {"principals": principals | dict.fromkeys(addresses if principal else (), principal)}
    is_new = chore.revision is None
    # A check that has started has marked the chore, so this write tells it to look again.
    if is_new or data != chore.data:
        chore.data = data
        chore.due_time = chore.due_time or services.clock() + services.debounce_seconds
        services.store.transaction().put(chore).commit()
    if is_new:
        start_due_check(services, chore)


def start_due_check(services: Services, chore: Chore) -> None:
    """Start the execution that carries out a check chore, unless it is running."""
    if chore.revision is None:
        return
    state = {"task": "trigger", "key": "", "cluster": chore.cluster, "step": {}}
    if not services.executions.start(DRIFT, execution_name(chore.uid, chore.due_time), state):
        # It closed with the chore undone. A new time gives the next sweep a new name.
        chore.due_time = services.clock()
        with suppress(ConflictError):
            services.store.transaction().put(chore).commit()
