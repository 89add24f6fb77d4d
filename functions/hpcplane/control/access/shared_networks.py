"""`network.from_cluster`: a lender shares its network, and must keep it while borrowers exist.

A borrower's Begin commits only if the lender is unchanged, and writes the lender's fence. A Begin
that removes network parts commits only if that fence is unchanged. So in a race, only one commits.
"""

from hpcplane.control.access.authorization import require_owner
from hpcplane.control.services import Services
from hpcplane.engine.faults import NotYetError
from hpcplane.model.base import epoch_seconds
from hpcplane.model.errors import Error, Reason, RefusedError, invalid
from hpcplane.model.old_defaults import ENDPOINT_RANGE, kept
from hpcplane.model.spec import ExistingNetwork, Spec
from hpcplane.model.status import ClusterState, Operation
from hpcplane.store.items import (
    BorrowedNetwork,
    ClusterItem,
    NetworkShare,
    NetworkShareFence,
    cluster_partition,
)
from hpcplane.store.store import Store, Transaction

_PATH = "spec.network.from_cluster"
# Requests for different clusters are not ordered, so the lender's create can arrive later.
_OVERTAKING_SECONDS = 10


class LenderBusyError(NotYetError):
    def __init__(self, lender: str) -> None:
        super().__init__(f"cluster {lender}, whose network it shares")


def find_lender(services: Services, operation: Operation, spec: Spec) -> ClusterItem:
    """Raises LenderBusyError while an operation is changing the lender, or RefusedError."""
    store, name = services.store, spec.network.from_cluster or ""
    if name == operation.cluster:
        raise RefusedError(invalid(_PATH, "A cluster cannot borrow from itself. Name another."))
    # Read the lane first: if it is empty, the next read sees all that its operations stored.
    busy = store.is_busy(name)
    lender = store.cluster(name)
    if lender is None:
        age = services.clock() - epoch_seconds(operation.create_time)
        if busy or (age < _OVERTAKING_SECONDS and not operation.dry_run):
            raise LenderBusyError(name)
        message = f"There is no cluster {name} to share a network with. Create it first."
        raise RefusedError.because(Reason.NOT_FOUND, message, _PATH)
    try:
        require_owner(services.deployment, operation.requested_by, lender)
    except RefusedError as refusal:
        raise RefusedError(refusal.error.model_copy(update={"path": _PATH})) from None
    expired = lender.expire_time and epoch_seconds(lender.expire_time) <= services.clock()
    if lender.deleting or expired:
        message = (
            f"Cluster {name} {'has expired' if expired else 'is being deleted'}. Name another."
        )
        raise RefusedError.because(Reason.CLUSTER_DELETING, message, _PATH)
    if problem := _misfit(lender, spec):
        raise RefusedError(invalid(_PATH, problem))
    if lender.state in (ClusterState.CREATING, ClusterState.UPDATING):
        raise LenderBusyError(name)
    return lender


def _misfit(lender: ClusterItem, spec: Spec) -> str | None:
    if first := lender.spec.network.from_cluster:
        return f"Cluster {lender.cluster} shares the network of {first}. Name that one."
    for field in ("provider", "account", "region"):
        if (theirs := getattr(lender.spec, field)) != getattr(spec, field):
            remedy = f"Set {field}: {theirs} here too" if theirs else f"Remove {field} here"
            return f"Cluster {lender.cluster} has another {field}. {remedy}."
    return None


def borrowed_from(lender: ClusterItem) -> BorrowedNetwork:
    outputs, network = lender.outputs.get("network", {}), lender.spec.network
    whole = not any(address.startswith("network.") for address in lender.unfinished)
    if not (whole and outputs.get("vpc_id") and outputs.get("subnet_ids")):
        message = f"The network of cluster {lender.cluster} is not ready. Repair that one first."
        raise RefusedError.because(Reason.RESOURCE_FAILED, message, _PATH)
    if ENDPOINT_RANGE in kept(lender.spec, lender.choices):
        message = (
            f"The endpoints of cluster {lender.cluster} admit only its own nodes. Send "
            "update_defaults for that cluster first."
        )
        raise RefusedError(invalid(_PATH, message))
    # Each borrower gets its own security groups, so borrowers cannot reach each other. The
    # exception is a lender whose spec names the groups that its network needs.
    existing = ExistingNetwork(
        vpc_id=outputs["vpc_id"],
        subnet_ids=outputs["subnet_ids"],
        security_group_ids=network.existing.security_group_ids if network.existing else [],
    )
    return BorrowedNetwork(lender_uid=lender.uid, existing=existing, internet=network.internet)


def network_share_of(borrower: ClusterItem) -> NetworkShare | None:
    if not (borrower.borrowed and (lender := borrower.spec.network.from_cluster)):
        return None
    return NetworkShare(cluster=lender, uid=borrower.borrowed.lender_uid, borrower=borrower.cluster)


def record_share(transaction: Transaction, lender: ClusterItem, borrower: ClusterItem) -> None:
    if share := network_share_of(borrower):
        transaction.check(lender).put(share, overwrite=True)
        transaction.put(NetworkShareFence(cluster=lender.cluster), overwrite=True)


def borrowers_of(store: Store, lender: ClusterItem) -> list[str]:
    shares = store.query(NetworkShare, cluster_partition(lender.cluster), f"{lender.uid}#")
    return [share.borrower for share in shares]


def in_use(lender: ClusterItem, borrowers: list[str], losses: list[str]) -> Error:
    names = ", ".join(borrowers[:10])
    if len(borrowers) > 10:
        names += f" and {len(borrowers) - 10} more"
    harm = "" if lender.deleting else f", and this would remove {', '.join(losses[:3])}"
    return Error(
        reason=Reason.NETWORK_IN_USE,
        path="cluster" if lender.deleting else "spec.network",
        message=f"The network of cluster {lender.cluster} is shared by {names}{harm}. "
        "Delete those first.",
    )
