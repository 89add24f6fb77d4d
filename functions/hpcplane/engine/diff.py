"""How two sets of properties differ, and what must be done about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from hpcplane.engine.blueprint import UNKNOWN, Resource
from hpcplane.engine.kind import Kind, Observed, Phase
from hpcplane.model.base import Json
from hpcplane.model.resources import Incarnation
from hpcplane.model.spec import IgnoreRule


@dataclass(frozen=True)
class Difference:
    name: str  # The property.
    field: str  # The property, or the dotted entry of a map within it.
    kind: Literal["missing", "changed", "unexpected"]
    expected: Any
    actual: Any


@dataclass(frozen=True)
class Decision:
    action: Literal["keep", "update", "replace"]
    differences: tuple[Difference, ...] = ()
    # The cause is in the cloud, not the spec: the object failed or was changed by someone else.
    spoiled: bool = False

    @property
    def changed(self) -> frozenset[str]:
        return frozenset(difference.name for difference in self.differences)


def differences(kind: Kind[Any], expected: Json, actual: Json) -> Iterator[Difference]:
    """Only what `expected` declares is compared, so the service may fill in the rest."""
    for name, wanted in expected.items():
        found = actual.get(name)
        if name in kind.sets and isinstance(wanted, list):
            found = found or []
            missing = [item for item in wanted if item not in found]
            extra = [item for item in found if item not in wanted]
            yield from (Difference(name, name, "missing", item, None) for item in missing)
            yield from (Difference(name, name, "unexpected", None, item) for item in extra)
        else:
            yield from _compare(kind, name, name, wanted, found)


def _compare(
    kind: Kind[Any], name: str, field: str, wanted: Any, found: Any
) -> Iterator[Difference]:
    if isinstance(wanted, dict) and isinstance(found, dict):
        for key in {**wanted, **found}:
            yield from _compare(kind, name, f"{field}.{key}", wanted.get(key), found.get(key))
    elif wanted is UNKNOWN or (
        wanted != found and (None in (wanted, found) or not kind.same(field, wanted, found))
    ):
        extra = wanted is None and field != name
        yield Difference(name, field, "unexpected" if extra else "changed", wanted, found)


def is_ignored(rules: Sequence[IgnoreRule], address: str, field: str | None) -> bool:
    return any(_covers(rule.address, address) and _covers(rule.field, field) for rule in rules)


def _covers(pattern: str, path: str | None) -> bool:
    pattern = pattern.replace("[", "[[]").replace("?", "[?]")
    return fnmatchcase(path or "", pattern) or fnmatchcase(path or "", f"{pattern}.*")


def with_ignored_kept(
    rules: Sequence[IgnoreRule], address: str, desired: Json, held: Incarnation, actual: Json
) -> Json:
    """The desired properties, except that ignored fields which the spec did not change stay as
    they are in the cloud. A new object is finished first."""
    applied, rules = held.applied, rules if held.was_ready else ()

    def merge(field: str, wanted: Any, before: Any, found: Any) -> Any:
        if wanted == before and is_ignored(rules, address, field):
            return found
        if not all(isinstance(value, dict) for value in (wanted, before, found)):
            return wanted
        merged = {
            key: merge(f"{field}.{key}", wanted.get(key), before.get(key), found.get(key))
            for key in {**wanted, **found}
        }
        return {key: value for key, value in merged.items() if value is not None}

    return {
        name: merge(name, wanted, applied.get(name), actual.get(name, wanted)) if rules else wanted
        for name, wanted in desired.items()
    }


def decide(
    kind: Kind[Any],
    resource: Resource,
    desired: Json,
    incarnation: Incarnation,
    observed: Observed | None = None,
    ignore: Sequence[IgnoreRule] = (),
) -> Decision:
    """The action that brings an incarnation to `desired`. Plans and steps both use this.

    Without an observation, it compares with what was last applied.
    """
    applied = incarnation.applied
    if incarnation.id:
        desired = {name: value for name, value in desired.items() if name not in kind.create_only}
    # A property that the incarnation never had, such as one that a later release manages,
    # is no reason to replace it.
    recorded = tuple(differences(kind, desired, {**desired, **applied}))
    same_object = resource.kind == incarnation.kind and resource.existing_id == (
        None if incarnation.owned else incarnation.id
    )
    if not same_object or _needs_replacement(kind, recorded, applied, desired):
        return Decision("replace", recorded)
    if observed is None:
        return Decision("update" if recorded else "keep", recorded)
    if observed.phase is Phase.FAILED:
        return Decision("replace", spoiled=True)
    if observed.outdated and incarnation.refreshed < resource.refreshed:
        return Decision("replace", (Difference("image", "image", "changed", "newest", "older"),))
    if observed.phase is Phase.EXPIRED:
        desired = {name: desired[name] for name in desired.keys() & kind.changes_after_expiry}
    done = {name for name in desired.keys() & kind.set_once if applied.get(name) == desired[name]}
    desired = {name: value for name, value in desired.items() if name not in done}
    unread = kind.write_only.union(observed.unreadable)
    actual = {**observed.properties, **_unreported(unread, desired, incarnation)}
    wanted = with_ignored_kept(ignore, resource.address, desired, incarnation, actual)
    seen = tuple(differences(kind, wanted, actual))
    if observed.phase is Phase.READY and _needs_replacement(kind, seen, actual, wanted):
        return Decision("replace", seen, spoiled=True)
    if observed.update_failed:
        seen += (Difference("health", "health", "changed", "ready", "its last update failed"),)
    return Decision("update" if seen else "keep", seen)


def _needs_replacement(
    kind: Kind[Any], found: Sequence[Difference], before: Json, after: Json
) -> bool:
    return any(kind.needs_replacement(d.name, before.get(d.name), after[d.name]) for d in found)


def _unreported(names: frozenset[str], desired: Json, incarnation: Incarnation) -> Json:
    """For each unread property, a value that was sent and differs from the desired one, if any."""
    given = [incarnation.applied, *incarnation.attempted]
    return {
        name: next((g[name] for g in given if g.get(name, wanted) != wanted), wanted)
        for name, wanted in desired.items()
        if name in names
    }
