"""Whether a job must wait for its cluster. Jobs skip the lane, but may wait for operations in
it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from hpcplane.control.clusters import blueprint_of
from hpcplane.control.services import Services
from hpcplane.control.workloads.mounts import Mounts, first_lacking
from hpcplane.engine.blueprint import entry_of
from hpcplane.model import requests, workloads
from hpcplane.model.errors import Reason, RefusedError
from hpcplane.model.jobs import Job
from hpcplane.model.offers import ActiveJob, Offer
from hpcplane.model.parsing import load_request
from hpcplane.model.resources import Records
from hpcplane.model.sizes import parse_mib
from hpcplane.store.items import ClusterItem, OperationItem, Place, Tombstone
from hpcplane.store.job_items import JobItem
from hpcplane.store.store import Store


def operation_ahead(
    store: Store, item: JobItem, request: requests.SubmitJob
) -> OperationItem | None:
    """The last operation that was sent before the job and may change what it needs."""
    ahead = list(_in_lane(store, item.cluster, item.behind))
    if not ahead:
        return None
    queues: set[str] | None = None  # Any queue, until it is known which.
    templates: set[str | None] = {request.template}
    if cluster := store.cluster(item.cluster):
        spec = cluster.spec
        if pipeline := spec.pipelines.get(request.pipeline or ""):
            templates = {stage.workload for stage in pipeline.stages}
        with suppress(RefusedError):
            jobs = workloads.requested(spec, request.template, request.job, request.pipeline)
            queues = {workload.job.queue or "" for workload in jobs}

    def matters(other: OperationItem) -> bool:
        edit = load_request(store.request(other.name) or {})
        section, _, name = (edit.entry or "").partition(".")
        if section == "queues":
            return queues is None or name in queues
        if section == "job_templates":
            return name in templates
        return not edit.only_finishes

    return next(filter(matters, reversed(ahead)), None)


def operation_at_work(store: Store, cluster: str, queue: str) -> OperationItem | None:
    """The running operation, if it is changing this queue."""
    for other in _in_lane(store, cluster, store.head(cluster).place + 1):
        if f"queues.{queue}" in map(entry_of, other.wanted):
            return other
    return None


def check_takes_jobs(cluster: ClusterItem, queue: str, *, under_way: bool) -> None:
    """Raises RefusedError. A draining delete keeps queues open for pipelines that are under way."""
    if isinstance(cluster, Tombstone) or (cluster.deleting and not under_way):
        message = f"Cluster {cluster.cluster} is being deleted or is gone, and takes no more jobs."
        raise RefusedError.because(Reason.CLUSTER_DELETING, message, "cluster")
    if queue not in cluster.spec.queues:
        message = f"Queue {queue} has been removed. Add it again, or use another."
        raise RefusedError.because(Reason.NOT_FOUND, message, "job.queue")


class Shortfall(NamedTuple):
    # The queue's condition, such as `is not ready`.
    state: str
    # The queue recovers by itself once the jobs of a drain have ended.
    after_drain: bool


def shortfall(
    services: Services, cluster: ClusterItem, records: Records, job: Job, mounts: Mounts
) -> Shortfall | None:
    """What the spec promised this job but its queue lacks, according to the records."""
    queue = f"queues.{job.queue}"
    ours = {a: record for a, record in records.items() if entry_of(a) in ("cluster", queue)}
    waiting = {address for address, record in ours.items() if record.deferred}
    at_work = operation_at_work(services.store, cluster.cluster, job.queue or "")
    doubtful = {*waiting, *cluster.unfinished, *(at_work.wanted if at_work else ())}
    for address in () if cluster.deleting else sorted(doubtful, key=lambda a: a not in waiting):
        current = ours[address].current if address in ours else None
        if entry_of(address) == queue and not (current and current.was_ready):
            replaced = address in waiting and ours[address].retiring
            state = "is being replaced" if replaced else "is not ready"
            return Shortfall(state, address in waiting)
    offers = {a: held.offer for a, r in ours.items() if (held := r.newest) and held.offer}
    # If a node lacks a mount, the job would write to the node's own disk and lose the data.
    given = {name: each for offer in offers.values() for name, each in offer.provisions.items()}
    if not offers:  # Release 0.1.0 recorded no offers. The next change records them.
        new = cluster.new_mounts.get(job.queue or "", ())
        given = {name: mount for name, mount in mounts.items() if mount.folder not in new}
    what = first_lacking(mounts, given)
    if not what and (doubtful or cluster.deleting):
        undeleted = cluster.model_copy(update={"deleting": False})
        kept = blueprint_of(services.deployment, undeleted).resources
        pairs = ((has, kept[address].offer) for address, has in offers.items() if address in kept)
        what = next(filter(None, (_lacks(job, *pair) for pair in pairs)), None)
    state = f"does not have {(what or '').removeprefix('the mount at ')} yet"
    return Shortfall(state, bool(waiting) and not cluster.deleting) if what else None


def _lacks(job: Job, has: Offer, wanted: Offer | None) -> str | None:
    if wanted is None:
        return None
    if job.user in {*wanted.users} - {*has.users}:
        return f"the user {job.user}"
    if job.share in {*wanted.shares} - {*has.shares}:
        return f"the share {job.share}"
    memory = parse_mib(job.memory) if job.memory else None
    asked = ActiveJob(
        nodes=job.nodes, vcpus=job.tasks * job.threads, gpus=job.gpus, memory_mib=memory
    )
    too_small = wanted.fits(asked) and not has.fits(asked)
    return "nodes that are large enough, or enough of them," if too_small else None


def _in_lane(store: Store, cluster: str, until: int) -> Iterator[OperationItem]:
    for number in range(store.head(cluster).place, until):
        place = store.get(Place, Place(cluster=cluster, place=number, idempotency_key="").key)
        item = store.operation(place.idempotency_key) if place else None
        if item and not item.operation.ended:
            yield item
