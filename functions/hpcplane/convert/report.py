"""From a draft to a checked request, and a warning for each field that it does not hold."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import translate
from itertools import accumulate, islice
from typing import Any, Literal

from hpcplane.convert.draft import Draft, IfAllowed, check_size, origins, places, plain, size_of
from hpcplane.convert.passwords import secrets_in
from hpcplane.convert.placeholders import (
    could_be_placeholder,
    marked,
    placeholders_in,
    placeholders_in_script,
)
from hpcplane.convert.source import Carried, Field, bare
from hpcplane.model.base import Json, Stored
from hpcplane.model.documents import unreadable
from hpcplane.model.errors import Error, RefusedError
from hpcplane.model.explain import printable
from hpcplane.model.free_values import UNFILLED, unfilled_at
from hpcplane.model.parsing import load_request
from hpcplane.model.redaction import may_hold_secret

_NO_SUCH_SETTING = "hpcplane has no such setting."
_SECRET = (
    "This looks like a password or a key, and is copied as it is. Requests are stored as plain "
    "text, so have the job or script fetch it from a secret store."
)
_IN_SCRIPT = "This looks like a placeholder, and is copied as it is. Fill it in if it is one."
# Each hundred errors cost another pass over the request.
_MOST_ERRORS = 500
# The warnings for one value, and for one script.
_MOST_PLACEHOLDERS = 5
_MOST_SUSPICIONS = 100


class Remark(Stored):
    """A warning. `path` and `line` are in the source, and `target` is a path in the request."""

    kind: Literal["fill_in", "invalid", "secret", "changed", "dropped"]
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
    check_size(size_of(draft))
    errors = _leave_out_refused(draft)
    warnings = [
        *_unfinished(draft, errors),
        *_suspected(draft),
        *_changed(source),
        *_dropped(source, draft, reasons),
    ]
    once = {(each.path, each.line, each.target, each.message): each for each in warnings}
    refused = {error.path for error in errors}
    # A placeholder that its field would take must not get past `validate`.
    passing = {id(part) for path, part in places(draft) if path not in refused}
    return Conversion([plain(_with_marks(draft, passing))], list(once.values()))


def _with_marks(part: Any, passing: set[int]) -> Any:
    if isinstance(part, dict):
        return {key: _with_marks(inner, passing) for key, inner in part.items()}
    if isinstance(part, list):
        return [_with_marks(inner, passing) for inner in part]
    if isinstance(part, IfAllowed):
        return replace(part, part=_with_marks(part.part, passing))
    if id(part) in passing and _placeholders(part, valid=True):
        return marked(part.value)
    return part


def _prefixes(path: str) -> list[str]:
    return list(accumulate(path.split("."), "{}.{}".format))


def _leave_out_refused(draft: Draft) -> list[Error]:
    """Returns the errors that leaving something out cannot fix."""
    while True:
        found = list(places(draft))
        values = {path: part for path, part in found if isinstance(part, Carried)}
        optional = {path: part for path, part in found if isinstance(part, IfAllowed)}
        errors, mended = _errors(plain(draft)), False
        for error in errors:
            around = [optional[at] for at in _prefixes(error.path or "") if at in optional]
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
        if len(removed) + len(found) > _MOST_ERRORS:
            message = f"The file has over {_MOST_ERRORS} values that are wrong or to be filled in."
            raise unreadable(f"{message} Convert a part of it first.")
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
    if value is None or not isinstance(text := value.value, str) or value.script:
        return []
    guess = not (valid or value.free_text) and could_be_placeholder(text)
    return placeholders_in(text)[:_MOST_PLACEHOLDERS] or ([text] if guess else [])


def _unfinished(draft: Draft, errors: list[Error]) -> Iterator[Remark]:
    problems = {error.path or "": error.message for error in errors}
    first_inside: dict[str, Field] = {}
    for target, value in places(draft):
        if not isinstance(value, Carried):
            continue
        for around in _prefixes(target) if value.fields else ():
            first_inside.setdefault(around, value.fields[0])
        if value.script and unfilled_at(value.value) is not None:
            field = value.fields[0]
            line = field.line_at(unfilled_at(field.text or "") or 0)
            yield _remark("invalid", replace(field, line=line), UNFILLED, target)
        for placeholder in _placeholders(value, valid=target not in problems):
            problems.pop(target, None)
            # In free text, what looks like a placeholder may be a part of a password.
            hidden = may_hold_secret(target.split(".")) and not value.hint
            what = "the placeholder" if hidden or value.secret else printable(placeholder)
            for field in value.fields:
                yield _remark("fill_in", field, f"Fill in {what}. {value.hint}".strip(), target)
    for target, message in problems.items():
        yield _remark("invalid", first_inside.get(target, Field("")), message, target)


def _suspected(draft: Draft) -> Iterator[Remark]:
    """Looked for in the source's text, since that has the lines."""
    seen: set[Field] = set()
    for target, value in places(draft):
        if not (isinstance(value, Carried) and isinstance(value.value, str)) or value.hint:
            continue
        if value.secret:
            yield _remark("secret", value.fields[0], _SECRET, target)
        # What the converter left out of the value, as a proxy's password, is no longer a risk.
        copied = value.script or any(True for _ in secrets_in(value.value))
        for field in value.fields if copied else ():
            if field in seen:
                continue
            seen.add(field)
            text = field.text or ""
            for kind, message, found in (
                ("secret", _SECRET, secrets_in(text)),
                ("changed", _IN_SCRIPT, placeholders_in_script(text if value.script else "")),
            ):
                for position in islice(found, _MOST_SUSPICIONS):
                    there = replace(field, line=field.line_at(position))
                    yield _remark(kind, there, message, target)


def _changed(source: Field) -> Iterator[Remark]:
    for field in source.walk():
        for change in field.changes:
            yield _remark("changed", field, change)


def _dropped(source: Field, draft: Draft, reasons: Mapping[str, str]) -> Iterator[Remark]:
    carried = set(origins(draft))
    patterns = {re.compile(translate(bare(f"*.{at}.*"))): why for at, why in reasons.items()}
    for field in source.walk():
        if field.text is None and field.children:
            continue
        if field not in carried and not field.accepted:
            path = bare(f".{field.path}.")
            known = (why for pattern, why in patterns.items() if pattern.match(path))
            reason = field.reason or next(known, _NO_SUCH_SETTING)
            yield _remark("dropped", field, reason if field.text else "It is empty.")


def _remark(kind: Any, field: Field, message: str, target: str | None = None) -> Remark:
    path = printable(field.path, 300)
    return Remark(kind=kind, path=path, line=field.line, message=message, target=target)
