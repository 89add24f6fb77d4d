"""Asks the schedulers which jobs a proposal would affect, and notes where they cannot tell."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from hpcplane.control.proposals.proposal import Proposal
from hpcplane.engine.inventory import Inventory
from hpcplane.engine.kind import JobHolder
from hpcplane.engine.offers import harmed_jobs
from hpcplane.engine.survey import count_jobs
from hpcplane.engine.unseen import UnseenError, reading_jobs
from hpcplane.model.base import Json
from hpcplane.model.offers import ActiveJob
from hpcplane.model.resources import Incarnation
from hpcplane.model.status import Effect


@dataclass
class AffectedJobs:
    """Each field is keyed by address."""

    # The number of jobs that would lose their queue or their nodes.
    displaced: dict[str, int] = field(default_factory=dict)
    # The jobs that `Proposal.losses` would harm.
    harmed: dict[str, list[ActiveJob]] = field(default_factory=dict)
    unseen: dict[str, UnseenError] = field(default_factory=dict)

    @contextmanager
    def at(self, address: str) -> Iterator[None]:
        try:
            yield
        except UnseenError as unseen:
            self.unseen[address] = unseen


def affected_jobs(proposal: Proposal, *, counting: bool = True) -> AffectedJobs:
    """With `counting` off, skips the changes that are already known to end jobs."""
    jobs, inventory = AffectedJobs(), proposal.inventory
    for address, step in proposal.planned.items():
        if not (current := inventory.current(address)):
            continue
        with jobs.at(address):
            if Effect.ENDS_JOBS not in step.change.effects:
                _read_limits_in_use(proposal, address, current, step.properties)
            elif counting and (
                count := count_jobs(inventory, address, current, step.properties, for_sure=True)
            ):
                jobs.displaced[address] = count
    for address, loss in proposal.losses.items():
        with jobs.at(address):
            if harmed := harmed_jobs(inventory, address, loss):
                jobs.harmed[address] = harmed
    # This request also finishes earlier removals, except those that have jobs to wait for.
    for record, old in inventory.live() if counting else ():
        if record.address in proposal.scope and old is not record.current:
            with jobs.at(record.address):
                if _takes_submissions(inventory, old) and not count_jobs(
                    inventory, record.address, old
                ):
                    count_jobs(inventory, record.address, old, for_sure=True)
    return jobs


def _takes_submissions(inventory: Inventory, held: Incarnation) -> bool:
    kind = inventory.kinds[held.kind]
    return isinstance(kind, JobHolder) and kind.takes_submissions and not held.delete_accepted


def _read_limits_in_use(
    proposal: Proposal, address: str, current: Incarnation, wanted: Json | None
) -> None:
    """Raises UnseenError if a limit is lowered and the busy nodes cannot be identified."""
    inventory, earlier = proposal.inventory, proposal.earlier.resources.get(address)
    kind = inventory.kinds[current.kind]
    if not (wanted and isinstance(kind, JobHolder) and kind.lowers_limit(current.applied, wanted)):
        return
    # A limit from an earlier request must not block the repair that makes jobs visible again.
    if earlier and all(earlier.properties[name] == wanted[name] for name in kind.limits):
        return
    if observed := inventory.observe(address, current):
        with reading_jobs():
            kind.limits_in_use(
                inventory.cloud, inventory.target(address, current, wanted), observed
            )
