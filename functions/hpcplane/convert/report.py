"""From a draft to a checked request, and a warning for each field that it does not hold."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

from hpcplane.convert import passwords
from hpcplane.convert.draft import Draft, IfAllowed, origins, places, plain
from hpcplane.convert.placeholders import could_be_placeholder, placeholders_in
from hpcplane.convert.source import Carried, Field, bare
from hpcplane.model.base import Json, Stored
from hpcplane.model.errors import Error, RefusedError
from hpcplane.model.explain import printable
from hpcplane.model.parsing import load_request

_NO_SUCH_SETTING = "hpcplane has no such setting."


class Remark(Stored):
    """A warning. `path` and `line` are in the source, and `target` is a path in the request."""

    kind: Literal["fill_in", "invalid", "changed", "dropped"]
    path: str
    line: int | None
    message: str
    target: str | None = None


@dataclass(frozen=True)
class Conversion:
    requests: list[Json]
    warnings: list[Remark]


def finish(source: Field, draft: Draft, reasons: Mapping[str, str]) -> Conversion:
    """`reasons` says why fields are not carried over, by patterns of their paths."""
    draft = _without_secrets(draft)
    errors = _leave_out_refused(draft)
    warnings = [*_unfinished(draft, errors), *_changed(source), *_dropped(source, draft, reasons)]
    once = {(each.path, each.line, each.target, each.message): each for each in warnings}
    return Conversion([plain(draft)], list(once.values()))


def _without_secrets(part: Any) -> Any:
    if isinstance(part, dict):
        return {key: _without_secrets(inner) for key, inner in part.items()}
    if isinstance(part, list):
        return [_without_secrets(inner) for inner in part]
    if isinstance(part, IfAllowed):
        return IfAllowed(_without_secrets(part.part))
    if isinstance(part, Carried) and isinstance(part.value, str):
        return replace(part, value=passwords.without_secrets(part.value))
    return part


def _leave_out_refused(draft: Draft) -> list[Error]:
    """Returns the errors that leaving something out cannot mend."""
    while True:
        found = list(places(draft))
        values = {path: part for path, part in found if isinstance(part, Carried)}
        optional = [(path, part) for path, part in found if isinstance(part, IfAllowed)]
        errors, mended = _errors(plain(draft)), False
        for error in errors:
            around = [part for path, part in optional if f"{error.path}.".startswith(f"{path}.")]
            if around and not _placeholders(values.get(error.path or ""), valid=False):
                for field in origins(around[-1]):
                    field.reason = f"{error.path} would be refused: {error.message}"
                around[-1].refused = mended = True
        if not mended:
            return errors


def _errors(request: Json) -> list[Error]:
    """A value of the wrong shape would hide the back end's rules, so those run without it."""
    errors: list[Error] = []
    removed: list[str] = []
    while True:
        try:
            found = load_request(request).check()
        except RefusedError as refusal:
            found = refusal.error.all()
            gone = [path for error in found if (path := _remove(request, error.path or ""))]
        else:
            gone = []
        errors += [error for error in found if not _follows_from(error, removed)]
        if not gone:
            return errors
        removed += gone


def _follows_from(error: Error, removed: list[str]) -> bool:
    """Rules join a field to those beside it, and a queue's subnets to the network's."""
    beside = [path.rpartition(".")[0] for path in removed]
    path = error.path or ""
    if any(each.startswith("spec.network") for each in removed) and ".subnet_ids" in path:
        return True
    if "spec.region" in removed and path.startswith("spec.network.zones"):
        return True
    return path in removed or path.rpartition(".")[0] in set(beside) - {"spec"}


def _remove(request: Json, path: str) -> str | None:
    """Takes out the innermost key on the path, and gives its own path."""
    value: Any = request
    last, rest = None, path
    while rest and isinstance(value, dict | list):
        keys = value if isinstance(value, dict) else range(len(value))
        key = next((key for key in keys if f"{rest}.".startswith(f"{key}.")), None)
        if key is None:
            break
        rest = rest[len(str(key)) + 1 :]
        if isinstance(value, dict):
            last = value, key, path.removesuffix(rest).rstrip(".")
        value = value[key]
    if last is None:
        return None
    del last[0][last[1]]
    return last[2]


def _placeholders(value: Carried | None, *, valid: bool) -> list[str]:
    if value is None or not isinstance(text := value.value, str):
        return []
    marked = placeholders_in(text, script=value.script)
    if passwords.REMOVED in text:
        marked.append(passwords.REMOVED)
    guess = not (valid or value.free_text or value.script) and could_be_placeholder(text)
    return marked or ([text] if guess else [])


def _unfinished(draft: Draft, errors: list[Error]) -> Iterator[Remark]:
    problems = {error.path or "": error.message for error in errors}
    found = list(places(draft))
    for target, value in found:
        if not isinstance(value, Carried):
            continue
        for marked in _placeholders(value, valid=target not in problems):
            problems.pop(target, None)
            for field in value.fields:
                yield _remark("fill_in", field, _how_to_fill(marked, value.hint), target)
    for target, message in problems.items():
        inside = [part for path, part in found if f"{path}.".startswith(f"{target}.")]
        yield _remark("invalid", next(iter(origins(inside)), Field("")), message, target)


def _how_to_fill(marked: str, hint: str) -> str:
    if marked == passwords.REMOVED:
        return (
            f"What looks like a password was replaced by {marked}. Requests are stored as plain "
            "text, so have the job or script fetch it from a secret store."
        )
    return f"Fill in {printable(marked)}. {hint}".strip()


def _changed(source: Field) -> Iterator[Remark]:
    for field in source.walk():
        for change in field.changes:
            yield _remark("changed", field, change)


def _dropped(source: Field, draft: Draft, reasons: Mapping[str, str]) -> Iterator[Remark]:
    carried = set(origins(draft))
    for field in source.walk():
        if field.text is None and field.children:
            continue
        if field not in carried and not field.accepted:
            path = bare(f".{field.path}.")
            known = (why for at, why in reasons.items() if fnmatchcase(path, bare(f"*.{at}.*")))
            reason = field.reason or next(known, _NO_SUCH_SETTING)
            yield _remark("dropped", field, reason if field.text else "It is empty.")


def _remark(kind: Any, field: Field, message: str, target: str | None = None) -> Remark:
    path = printable(field.path, 300)
    return Remark(kind=kind, path=path, line=field.line, message=message, target=target)
