"""The last checks before a change: protection, data and running jobs."""

from collections.abc import Iterator

from hpcplane.control.proposal import Proposal
from hpcplane.engine.blueprint import entry_of
from hpcplane.engine.survey import count_jobs
from hpcplane.model import requests
from hpcplane.model.errors import Error, Reason
from hpcplane.store.items import Alias
from hpcplane.store.store import Store

# These put right what is there. Whatever they say, they end no job.
_MENDING = (requests.RepairCluster, requests.CleanUp)


def may_end_jobs(request: requests.Request) -> bool:
    return request.running_jobs == "end" and not isinstance(request, _MENDING)


def may_delete_data(request: requests.Request) -> bool:
    return request.delete_data and not isinstance(request, requests.CleanUp)


def objections(store: Store, request: requests.Request, proposal: Proposal) -> list[Error]:
    if isinstance(request, requests.CleanUp):
        return []
    return [
        *_about_data(request, proposal),
        *_about_shared_data(store, proposal),
        *_about_jobs(request, proposal),
    ]


def _about_data(request: requests.Request, proposal: Proposal) -> Iterator[Error]:
    deleting = isinstance(request, requests.DeleteCluster)
    losses = [address for address, step in proposal.planned.items() if step.loses_data]
    if proposal.before and proposal.before.spec.deletion_protection and (deleting or losses):
        yield Error(
            reason=Reason.DELETION_PROTECTED,
            path="spec.deletion_protection",
            message=f"Cluster {request.cluster} and its data are protected from deletion. "
            "First apply its spec with deletion_protection: false.",
        )
    if deleting or may_delete_data(request):
        return
    for address in losses:
        replaced = proposal.planned[address].change.action == "replace"
        effect = "be replaced by an empty file system" if replaced else "be deleted with its data"
        remedy = "Undo that change" if replaced else "Set retain: true on it first"
        yield Error(
            reason=Reason.WOULD_DELETE_DATA,
            path=f"spec.{entry_of(address)}",
            message=f"{address} would {effect}. {remedy}, or send delete_data: true.",
        )


def _about_shared_data(store: Store, proposal: Proposal) -> Iterator[Error]:
    """Giving up one's own data is no leave to take it from clusters that mount it too."""
    for address, step in proposal.planned.items():
        held = proposal.holdings.current(address)
        if not (step.loses_data and held and held.id) or held.retain:
            continue
        users = {alias.cluster for alias in store.query(Alias, f"ALIAS#{held.id}")}
        if others := sorted(users - {proposal.cluster.cluster}):
            yield Error(
                reason=Reason.STORAGE_IN_USE,
                path=f"spec.{entry_of(address)}",
                message=f"{held.id} would be deleted while {', '.join(others)} mounts it. "
                "Set retain: true on it here, or unmount it there.",
            )


def _about_jobs(request: requests.Request, proposal: Proposal) -> Iterator[Error]:
    if request.running_jobs != "refuse":
        return
    verifying = proposal.before is not None and proposal.before.spec.verify
    hint = " One may be the job that verifies the queue, which a drain cancels." * verifying
    for address, step in proposal.planned.items():
        queue = proposal.holdings.current(address)
        if not (step.closes_queue and queue):
            continue
        if jobs := count_jobs(proposal.holdings, address, queue, step.properties):
            yield Error(
                reason=Reason.JOBS_RUNNING,
                path="running_jobs",
                message=f"{address} would be taken from at least {jobs} unfinished "
                f"job{'s' * (jobs > 1)}. Send running_jobs: drain to let them finish, "
                f"or running_jobs: end to end them.{hint}",
            )
