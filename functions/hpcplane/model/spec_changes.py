"""How one spec differs from another, field by field."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from hpcplane.model.base import Json
from hpcplane.model.patches import FREE_FORM
from hpcplane.model.redaction import SECTIONS, Redactor
from hpcplane.model.spec import Spec
from hpcplane.model.status import FieldChange


@dataclass(frozen=True)
class SpecChange:
    keys: tuple[str, ...]
    before: Any
    after: Any

    @property
    def path(self) -> str:
        return ".".join(("spec", *self.keys))

    @property
    def entry(self) -> tuple[str, ...]:
        """Such as `expiry`, or `queues` and a name."""
        return self.keys[: 2 if self.keys[0] in SECTIONS else 1]

    @property
    def field(self) -> tuple[str, ...]:
        """Its keys without the user's names: the same for each queue's `max_nodes`."""
        keys = self.keys[:1] + self.keys[len(self.entry) :]
        return next((keys[: at + 1] for at, key in enumerate(keys) if key in FREE_FORM), keys)

    def shown(self, name: str) -> FieldChange:
        """What may hold a secret is named and not quoted."""
        field = ".".join(self.field)
        before, after = (Redactor().value(field, _given(v)) for v in (self.before, self.after))
        if before == after:
            after = "(changed, not shown)"
        return FieldChange(name=name, before=before, after=after)


def spec_changes(before: Spec, after: Spec) -> list[SpecChange]:
    return list(_between((), *(each.model_dump(mode="json") for each in (before, after))))


def undone(spec: Spec, changes: Iterable[SpecChange]) -> Json:
    """The spec's document without these changes."""
    document = spec.model_dump(mode="json")
    for change in changes:
        parent = document
        for key in change.keys[:-1]:
            parent = parent[key]
        parent[change.keys[-1]] = copy.deepcopy(change.before)
        if change.before is None:
            del parent[change.keys[-1]]
    return document


def _between(keys: tuple[str, ...], before: Any, after: Any) -> Iterator[SpecChange]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**after, **before}:
            yield from _between((*keys, key), before.get(key), after.get(key))
    elif before != after:
        yield SpecChange(keys, before, after)


def _given(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _given(each) for key, each in value.items() if each not in (None, [], {})}
    return [_given(each) for each in value] if isinstance(value, list) else value
