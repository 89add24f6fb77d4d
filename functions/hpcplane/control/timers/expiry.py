"""When a cluster expires, and the timer that warns of it and then deletes it."""

from hpcplane.control.services import Services, longest_life_seconds
from hpcplane.engine.provider import Deployment
from hpcplane.model.base import epoch_seconds, timestamp
from hpcplane.model.spec import Spec
from hpcplane.model.times import parse_duration
from hpcplane.store.items import ClusterItem
from hpcplane.store.store import Transaction


def expire_time(deployment: Deployment, cluster: ClusterItem) -> str | None:
    expiry = cluster.spec.expiry
    if expiry and expiry.after and cluster.ready_time:
        return timestamp(epoch_seconds(cluster.ready_time) + parse_duration(expiry.after))
    if expiry and expiry.after and (longest := longest_life_seconds(deployment)):
        # Otherwise a cluster that never became READY would outlive the deployment's limit.
        return timestamp(epoch_seconds(cluster.create_time) + longest)
    return expiry.at if expiry else None


def doomed_storage(spec: Spec) -> set[str]:
    return {name for name, each in spec.storage.items() if not (each.retain or each.server)}


def changes_what_expiry_does(before: ClusterItem | None, cluster: ClusterItem) -> bool:
    """Whether the expiry would happen at another time, or destroy more."""
    old, new = before.spec.expiry if before else None, cluster.spec.expiry
    if not (before and old and new) or before.deleting:
        return new is not None
    same_terms = (old.at, old.after, old.running_jobs) == (new.at, new.after, new.running_jobs)
    return not (same_terms and doomed_storage(cluster.spec) <= doomed_storage(before.spec))


def schedule_expiry(services: Services, transaction: Transaction, cluster: ClusterItem) -> None:
    """Set the cluster's expire time, and bring its timer up to date if the spec has changed."""
    had_one, cluster.expire_time = cluster.expire_time, expire_time(services.deployment, cluster)
    if not (had_one or cluster.expire_time):
        return
    timer = services.store.timer(cluster, "expire")
    if not (cluster.spec.expiry and cluster.expire_time):
        transaction.delete(timer)
    elif timer.data.get("generation") != cluster.generation or had_one != cluster.expire_time:
        warning_seconds = parse_duration(cluster.spec.expiry.warn_before)
        timer.due_time = epoch_seconds(cluster.expire_time) - warning_seconds
        timer.data = {"generation": cluster.generation, "warned_of": timer.data.get("warned_of")}
        transaction.put(timer)
