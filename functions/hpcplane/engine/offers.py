"""Stops a change from removing what jobs rely on: a mount, a user, or nodes that are big enough."""

from contextlib import suppress

from hpcplane.engine.blueprint import Ref, entry_of
from hpcplane.engine.inventory import Inventory
from hpcplane.engine.kind import JobHolder
from hpcplane.engine.unseen import UnseenError, reading_jobs
from hpcplane.engine.work import Deferred, Done, Outcome, Wait, Work
from hpcplane.model.offers import ActiveJob, Loss, Offer, Provision
from hpcplane.model.resources import Incarnation
from hpcplane.model.spec import Spec


def mounts_given(spec: Spec, queue: str | None) -> dict[str, Provision]:
    found = {}
    for name, mount in spec.mounts_of(queue):
        source = spec.storage[name].server or Ref(f"storage.{name}.file_system")
        given = Provision(
            path=f"spec.storage.{name}",
            value=[source, mount.remote_path],
            folder=mount.path,
            given_by=[f"storage.{name}."],
        )
        found[f"the mount at {mount.path}"] = given
        if not mount.read_only:
            found[f"the right to write to {mount.path}"] = given
    return found


def loss_at(inventory: Inventory, address: str, offer: Offer | None) -> Loss | None:
    """What the jobs at this address would lose by the new offer, if anything."""
    current = inventory.current(address)
    if not (offer and current and current.offer) or offer == current.offer:
        return None
    loss = Loss(before=current.offer, after=offer)
    return loss if loss.takes_away or loss.shrinks else None


def harmed_jobs(inventory: Inventory, address: str, loss: Loss) -> list[ActiveJob]:
    """Raises UnseenError."""
    current = inventory.current(address)
    kind = inventory.kinds[current.kind] if current else None
    if not (current and current.id and isinstance(kind, JobHolder)):
        return []
    with reading_jobs():
        jobs = kind.list_jobs(inventory.cloud, inventory.target(address, current))
    return [job for job in jobs if loss.harm_to(job)]


def brings_about(inventory: Inventory, changed: str, address: str, loss: Loss) -> bool:
    """Whether a change to one address is part of the loss at another."""
    givers = tuple(start for lost in loss.provisions.values() for start in lost.given_by)
    if changed == address or changed.startswith(givers):
        return True
    current = inventory.current(changed)
    in_queue = address.startswith("queues.") and entry_of(changed) == entry_of(address)
    return bool(in_queue and current and isinstance(inventory.kinds[current.kind], JobHolder))


def protect_jobs(work: Work, incarnation: Incarnation) -> Outcome | None:
    """None once changing this address would harm no job. Begin checked too, but jobs may have
    arrived since."""
    run, inventory = work.run, work.inventory
    for address, offer in run.lesser_offers.items():
        loss = loss_at(inventory, address, offer)
        if not (loss and brings_about(inventory, work.address, address, loss)):
            continue
        if inventory.records[address].held_by == run.operation:
            return Deferred()
        try:
            jobs = harmed_jobs(inventory, address, loss)
        except UnseenError:
            if not run.end_jobs:
                raise
            continue
        if not jobs:
            continue
        holder = inventory.current(address)
        kind = inventory.kinds[holder.kind] if holder else None
        if not (run.end_jobs and holder and isinstance(kind, JobHolder)):
            return Deferred()
        # Skip jobs that cannot be reached, as with jobs that cannot be seen.
        with suppress(UnseenError):
            with work.claimed(incarnation):
                kind.cancel_jobs(inventory.cloud, inventory.target(address, holder), jobs)
            return Wait(5, "jobs to end")
    return None


def end_or_hold(work: Work) -> Outcome:
    """Stores the decision to defer, because the change itself may make the scheduler
    unreachable."""
    record, operation = work.record, work.run.operation
    outcome = protect_jobs(work, record.current) if record.current else None
    if outcome != Deferred():
        return outcome or Done()
    if record.held_by != operation:
        record.held_by = operation
        work.save()
    return Done()
