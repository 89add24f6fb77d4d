"""Turns the engine's changes into the complete, readable plan of a request."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from hpcplane.control.admission.affected_jobs import affected_jobs
from hpcplane.control.admission.guards import stranded_stages
from hpcplane.control.proposals.causes import Causes
from hpcplane.control.proposals.proposal import Proposal
from hpcplane.control.services import Services
from hpcplane.control.timers.expiry import doomed_storage, expire_time
from hpcplane.engine.blueprint import entry_of
from hpcplane.engine.offers import brings_about
from hpcplane.engine.plan import unfinished_removals
from hpcplane.engine.survey import count_jobs, removable_orphans
from hpcplane.engine.unseen import UnseenError
from hpcplane.model.base import epoch_seconds
from hpcplane.model.redaction import Redactor, may_hold_secret, without_credentials
from hpcplane.model.resources import Incarnation, holds_storage
from hpcplane.model.spec_changes import SpecChange
from hpcplane.model.status import Change, Effect, FieldChange


def in_full(
    services: Services, proposal: Proposal, changes: list[Change]
) -> tuple[list[Change], list[str]]:
    """The changes, and warnings about earlier removals that still wait for jobs."""
    causes, changed = Causes(services, proposal), {change.address for change in changes}
    for change in changes:
        _explain(change, causes)
    hidden = [each for each in causes.changes if not causes.is_shown(each, changed)]
    changes = [*_to_spec(proposal, hidden), *changes]
    if proposal.request.running_jobs != "drain":
        _note_harm(proposal, changes)
    for _, stage, _ in stranded_stages(services, proposal):
        in_queue = [c for c in changes if entry_of(c.address) == f"queues.{stage.job.queue}"]
        for change in in_queue or changes:
            change.add_effects(Effect.ENDS_JOBS)
    held = set() if proposal.request.may_end_jobs else _held_by_jobs(proposal)
    changes += unfinished_removals(proposal.inventory, proposal.scope - held)
    name = proposal.cluster.cluster
    changes += _orphans(proposal)
    _note_expiry(services, proposal, changes)
    of_spec = partial(Change, cluster=name, address="spec", kind="spec")
    if not changes and (before := proposal.before) and before.deleting != proposal.cluster.deleting:
        field = FieldChange(name="deleting", before=before.deleting, after=not before.deleting)
        changes = [of_spec(action="update", fields=[field])]
    if proposal.adopted and not changes:  # An import that needs no change.
        fields = [FieldChange(name=address, after=id_) for address, id_ in proposal.adopted.items()]
        changes = [of_spec(action="create", fields=fields)]
    _redact(proposal, changes)
    entries = sorted({entry_of(a) for a in held if a.startswith("queues.") or holds_storage(a)})
    return changes, [
        f"What was removed of {e} of {name} goes once jobs have ended." for e in entries
    ]


def _explain(change: Change, causes: Causes) -> None:
    """Replace generated text, such as a boot script, with the spec changes that caused it. The text
    is hard to read, and may contain a secret."""
    fields: list[FieldChange] = []
    for field in change.fields:
        if not any(_is_opaque(field.name, value) for value in (field.before, field.after)):
            fields.append(field)
            continue
        if change.action == "create":
            fields.append(FieldChange(name=field.name, after="(written from the spec)"))
            continue
        found = causes.of(change.address, field.name.partition(".")[0])
        behind, more = found[:10], len(found[10:])
        why = ", ".join(each.path for each in behind) + (f" and {more} more" if more else "")
        after = f"(rewritten for {why})" if why else "(rewritten from the spec by this release)"
        fields.append(FieldChange(name=field.name, before="(as it is)", after=after))
        fields += (new for each in behind if (new := each.shown(each.path)) not in fields)
    change.fields = fields


def _redact(proposal: Proposal, changes: list[Change]) -> None:
    """Remove secrets that remain inside other text, such as a URL."""
    redactor = Redactor(proposal.cluster.spec, proposal.before and proposal.before.spec)
    for field in (field for change in changes for field in change.fields):
        field.name = without_credentials(field.name)
        field.before, field.after = (redactor.value("", v) for v in (field.before, field.after))


def _is_opaque(name: str, value: Any) -> bool:
    if value and may_hold_secret([name]):
        return True
    if isinstance(value, dict):
        return any(_is_opaque(f"{name}.{key}", each) for key, each in value.items())
    if isinstance(value, list):
        return any(_is_opaque(name, each) for each in value)
    return isinstance(value, str) and ("\n" in value or len(value) > 2000)


def _to_spec(proposal: Proposal, hidden: list[SpecChange]) -> Iterator[Change]:
    by_entry: dict[tuple[str, ...], list[SpecChange]] = defaultdict(list)
    for change in hidden:
        by_entry[change.entry].append(change)
    for entry, changes in by_entry.items():
        yield Change(
            cluster=proposal.cluster.cluster,
            address=".".join(("spec", *entry)),
            kind="spec",
            action="update",
            fields=[each.shown(".".join(each.keys[len(entry) :]) or entry[-1]) for each in changes],
        )


def _note_harm(proposal: Proposal, changes: list[Change]) -> None:
    jobs = affected_jobs(proposal, counting=False)
    for change in changes:
        if change.address in jobs.unseen:
            change.add_effects(Effect.ENDS_JOBS)
    for address in proposal.losses.keys() & {*jobs.harmed, *jobs.unseen}:
        loss = proposal.losses[address]
        harmful = [c for c in changes if brings_about(proposal.inventory, c.address, address, loss)]
        for change in [c for c in harmful if c.action not in ("retain", "create")] or changes:
            change.add_effects(Effect.ENDS_JOBS)


def _note_expiry(services: Services, proposal: Proposal, changes: list[Change]) -> None:
    """Removing deletion protection from an expired cluster deletes the cluster."""
    cluster, time = proposal.cluster, expire_time(services.deployment, proposal.cluster)
    if time and epoch_seconds(time) < services.clock() and not cluster.spec.deletion_protection:
        data = [Effect.DELETES_DATA] if doomed_storage(cluster.spec) else []
        for change in changes:
            if change.address == "spec.deletion_protection":
                change.add_effects(Effect.ENDS_JOBS, Effect.IRREVERSIBLE, *data)


def _orphans(proposal: Proposal) -> Iterator[Change]:
    """Deletes for the objects that have the cluster's tags but no record."""
    name = proposal.cluster.cluster
    for orphan in removable_orphans(proposal.inventory, by_tag=proposal.request.removes_orphans)[0]:
        fields = [FieldChange(name="id", before=orphan.id)]
        yield Change(
            cluster=name, address=orphan.address, kind=orphan.kind, action="delete", fields=fields
        )


def _held_by_jobs(proposal: Proposal) -> set[str]:
    """The addresses whose retiring object has jobs, or is used by an object that has jobs."""
    inventory = proposal.inventory
    retiring = [
        (r, old)
        for r, old in inventory.live()
        if old is not r.current and r.address in proposal.scope
    ]

    def has_jobs(address: str, old: Incarnation) -> bool:
        with suppress(UnseenError):  # Admission refuses the request in that case.
            return count_jobs(inventory, address, old) > 0
        return False

    busy = (r.handle(old) for r, old in retiring if has_jobs(r.address, old))
    held = inventory.with_what_they_use(busy)
    return {record.address for record, old in retiring if record.handle(old) in held}
