"""The plan: what converging a blueprint would do, without doing it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from hpcplane.engine.blueprint import UNKNOWN, Blueprint, Ref, Resource, entry_of, resolve
from hpcplane.engine.diff import Difference, decide, differences
from hpcplane.engine.ensure import replacement_loses_data
from hpcplane.engine.holdings import Holdings
from hpcplane.engine.kind import JobHolder, Kind, Observed, Phase
from hpcplane.model.base import Json
from hpcplane.model.resources import Incarnation
from hpcplane.model.status import Change, FieldChange, ResourceState

Observations = Mapping[str, Observed | None]

_LONGEST_SHOWN_TEXT = 2000


@dataclass(frozen=True)
class Planned:
    change: Change
    loses_data: bool = False
    # It takes a queue from whatever jobs are in it.
    closes_queue: bool = False
    # For an update, what the resource will be.
    properties: Json | None = None


def plan(
    holdings: Holdings, blueprint: Blueprint, observations: Observations | None = None
) -> dict[str, Planned]:
    """The change for each address that has one. Unobserved addresses go by their records."""
    planned: dict[str, Planned] = {}

    def look_up(ref: Ref) -> Any:
        existing_id = blueprint.resources[ref.address].existing_id
        if existing_id and ref.attribute == "id":
            return existing_id
        remade = ref.address in planned and planned[ref.address].change.action != "update"
        return UNKNOWN if remade else holdings.look_up(ref)

    for address, resource in blueprint.resources.items():
        desired = resolve(resource.properties, look_up)
        if change := _plan_wanted(holdings, resource, desired, observations or {}):
            planned[address] = change
    leaving = sorted(holdings.records.keys() - blueprint.resources.keys())
    pinned = holdings.pinned(leaving)
    for address in leaving:
        if incarnation := holdings.current(address):
            stays = holdings.records[address].handle(incarnation) in pinned
            planned[address] = _plan_unwanted(holdings, blueprint, address, incarnation, stays)
    return planned


def visible_changes(planned: Mapping[str, Planned], blueprint: Blueprint) -> list[Change]:
    """The changes to show. Taking note of someone else's object changes nothing in the cloud."""
    return [
        step.change
        for address, step in planned.items()
        if not (step.change.action == "create" and blueprint.resources[address].existing_id)
    ]


def _plan_wanted(
    holdings: Holdings, resource: Resource, desired: Any, observations: Observations
) -> Planned | None:
    address, kind = resource.address, holdings.kinds[resource.kind]
    incarnation, observed = holdings.current(address), observations.get(address)
    gone = address in observations and (observed is None or observed.phase is Phase.DELETING)
    if incarnation is None or incarnation.id is None or gone:
        fields = differences(kind, desired, {})
        return Planned(_change(holdings, address, kind, "create", list(fields)))
    decision = decide(kind, resource, desired, incarnation, observed, holdings.ignore)
    if decision.action == "replace":
        old_kind = holdings.kinds[incarnation.kind]
        loses_data = not decision.spoiled and replacement_loses_data(
            old_kind.holds_data, resource, incarnation
        )
        closes_queue = _takes_submissions(old_kind, incarnation)
        change = _change(holdings, address, kind, "replace", decision.differences)
        change.destructive = loses_data or closes_queue
        return Planned(change, loses_data, closes_queue)
    fields_changed = list(decision.differences)
    if incarnation.owned and incarnation.retain != resource.retain:
        fields_changed.append(
            Difference("retain", "retain", "changed", resource.retain, incarnation.retain)
        )
    if fields_changed or not incarnation.was_ready:
        change = _change(holdings, address, kind, "update", fields_changed)
        change.destructive = isinstance(kind, JobHolder) and kind.displaces_jobs(
            incarnation.applied, desired
        )
        return Planned(change, closes_queue=change.destructive, properties=desired)
    return None


def _plan_unwanted(
    holdings: Holdings, blueprint: Blueprint, address: str, incarnation: Incarnation, pinned: bool
) -> Planned:
    kind = holdings.kinds[incarnation.kind]
    named = incarnation.id in {r.existing_id for r in blueprint.resources.values() if r.existing_id}
    if incarnation.retain or not incarnation.owned or named or pinned:
        return Planned(_change(holdings, address, kind, "retain", []))
    loses_data = kind.holds_data and incarnation.was_ready
    closes_queue = _takes_submissions(kind, incarnation)
    change = _change(holdings, address, kind, "delete", [])
    change.destructive = loses_data or closes_queue
    return Planned(change, loses_data, closes_queue)


def _takes_submissions(kind: Kind[Any], incarnation: Incarnation) -> bool:
    return isinstance(kind, JobHolder) and kind.takes_submissions and incarnation.owned


def _change(
    holdings: Holdings, address: str, kind: Kind[Any], action: Any, found: Collection[Difference]
) -> Change:
    fields = [
        FieldChange(name=d.field, before=_shortened(d.actual), after=_shortened(d.expected))
        for d in found
    ]
    cluster = holdings.owner.cluster
    return Change(cluster=cluster, address=address, kind=kind.name, action=action, fields=fields)


def _shortened(value: Any) -> Any:
    too_long = isinstance(value, str) and len(value) > _LONGEST_SHOWN_TEXT
    return f"({len(value)} characters)" if too_long else value


def scope_of_edit(
    holdings: Holdings,
    before: Blueprint,
    after: Blueprint,
    planned: Mapping[str, Planned],
    entry: str | None,
) -> set[str]:
    """The addresses that an edit touches, so that it neither pays for nor trips on the rest."""
    scope = {
        address
        for address in {*before.resources, *after.resources, *holdings.records}
        if entry_of(address) == entry
        or before.resources.get(address) != after.resources.get(address)
    }
    # What points at something that gets a new id must follow it.
    for address, resource in after.resources.items():
        if holdings.current(address) and any(
            needed in scope and needed in planned and planned[needed].change.action != "update"
            for needed in resource.dependencies
        ):
            scope.add(address)
    # What it needs is trusted without a look, unless an earlier operation left it unfinished.
    needed = set(scope)
    for address, resource in reversed(after.resources.items()):
        if address in needed:
            needed |= resource.dependencies
            if address in planned or not is_settled(holdings, address):
                scope.add(address)
    return scope


def is_settled(holdings: Holdings, address: str) -> bool:
    record = holdings.records.get(address)
    if record is None or record.current is None:
        return False
    return record.current.state == ResourceState.READY and not (record.failure or record.deferred)
