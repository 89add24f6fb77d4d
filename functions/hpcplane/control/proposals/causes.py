"""Finds the spec field that caused each change to a resource.

Providers need not report this. Each field is reverted in turn, and the blueprints are compared.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from hpcplane.control.clusters import blueprint_of
from hpcplane.control.proposals.choices import choose_again
from hpcplane.control.proposals.proposal import Proposal
from hpcplane.control.services import Services
from hpcplane.engine.blueprint import Blueprint, Resource, entry_of
from hpcplane.model import edits
from hpcplane.model.errors import RefusedError
from hpcplane.model.explain import validate
from hpcplane.model.spec import Spec
from hpcplane.model.spec_changes import SpecChange, spec_changes, undone

# The control plane handles these fields. A resource shows only side effects, such as accounting.
_KEPT_BY_US = ("job_templates", "pipelines", "triggers", "verify", "editors", "deletion_protection")
# Each try builds a blueprint. Further fields are listed whether or not a resource shows them.
_MOST_TRIES = 20
# By address, the properties that differ.
_Reach = dict[str, set[str]]


@dataclass
class Causes:
    services: Services
    proposal: Proposal

    @cached_property
    def changes(self) -> list[SpecChange]:
        before, cluster = self.proposal.before, self.proposal.cluster
        return spec_changes(before.spec, cluster.spec) if before else []

    def of(self, address: str, *names: str) -> list[SpecChange]:
        """The spec changes that affect these properties, or `offer`. If none is proven to, returns
        the changes that could not be tested separately."""
        near = [each for each in self.changes if _may_reach(each, address)]
        found = [
            change
            for change in near
            if address in (reach := self._reaches[change.field] or {})
            and not reach[address].isdisjoint(names)
        ]
        return found or [change for change in near if self._reaches[change.field] is None]

    def is_shown(self, change: SpecChange, changed: set[str]) -> bool:
        """Whether the change shows in a resource at one of the `changed` addresses."""
        if change.keys[0] in _KEPT_BY_US:
            return False
        if change.keys == change.entry and ".".join(change.entry) in map(entry_of, changed):
            return True
        reached = changed.intersection(self._reaches[change.field] or ())
        return any(_may_reach(change, address) for address in reached)

    @cached_property
    def _reaches(self) -> dict[tuple[str, ...], _Reach | None]:
        by_field = defaultdict(list)
        for change in self.changes:
            by_field[change.field].append(change)
        tried = islice(by_field.items(), _MOST_TRIES)
        return dict.fromkeys(by_field) | {field: self._reach(changes) for field, changes in tried}

    def _reach(self, changes: list[SpecChange]) -> _Reach | None:
        """None if the spec would not be valid without these changes."""
        before, proposal = self.proposal.before, self.proposal
        if before and len(changes) == len(self.changes):
            earlier = before.model_copy(update={"deleting": proposal.cluster.deleting})
            return _differing(blueprint_of(self.services.deployment, earlier), proposal.blueprint)
        without = self._blueprint_without(changes)
        return _differing(without, self._whole) if without and self._whole else None

    @cached_property
    def _whole(self) -> Blueprint | None:
        """Built with new choices like the others, because the records have been amended since."""
        return self._blueprint_without([])

    def _blueprint_without(self, changes: list[SpecChange]) -> Blueprint | None:
        before, cluster = self.proposal.before, self.proposal.cluster
        if before is None:
            return None
        try:
            spec, choices = validate(Spec, undone(cluster.spec, changes), "spec"), cluster.choices
            spec = edits.completed(spec, before.spec, self.services.deployment.region)
            if choices != before.choices:
                choices = choose_again(self.services, before, self.proposal.inventory, spec)
        except RefusedError:
            return None
        reverted = cluster.model_copy(update={"spec": spec, "choices": choices})
        return blueprint_of(self.services.deployment, reverted)


def _may_reach(change: SpecChange, address: str) -> bool:
    """A field is reverted in all queues at once, but one queue's change cannot affect another."""
    section, _, name = entry_of(address).partition(".")
    return change.keys[0] != section or section == "network" or change.keys[1] == name


def _differing(one: Blueprint, other: Blueprint) -> _Reach:
    def traits(resource: Resource | None) -> dict[str, object]:
        if resource is None:
            return {}
        own = {name: getattr(resource, name) for name in ("retain", "existing_id", "offer")}
        return {**resource.properties, **own}

    reach = {}
    for address in {*one.resources, *other.resources}:
        old, new = (traits(each.resources.get(address)) for each in (one, other))
        if old != new:
            reach[address] = {name for name in {*old, *new} if old.get(name) != new.get(name)}
    return reach
