"""Cloud events start a drift check of their cluster. A burst of events starts only one."""

from collections.abc import Iterable

from hpcplane.control.services import Services
from hpcplane.control.timers.scheduling import start_due_check
from hpcplane.store.items import Alias
from hpcplane.store.store import retry_conflicts


def note_change(services: Services, names: Iterable[str], principal: str | None) -> list[str]:
    """Request a check of each cluster that has these ids, names or ARNs. Returns the clusters."""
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
    timer = services.store.timer(cluster, "check")
    principals = timer.data.get("principals", {})
    data = {"principals": principals | dict.fromkeys(addresses if principal else (), principal)}
    is_new = timer.revision is None
    # A running check has marked the timer, so this write makes it check again.
    if is_new or data != timer.data:
        timer.data = data
        timer.due_time = timer.due_time or services.clock() + services.debounce_seconds
        services.store.transaction().put(timer).commit()
    if is_new:
        start_due_check(services, timer)
