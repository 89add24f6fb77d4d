"""Which buckets and objects a trigger hears of, as far as its pattern tells."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import product
from typing import Any

from hpcplane.model.base import Json
from hpcplane.model.spec import Spec

S3 = "aws.s3"
LOOP_REMEDY = (
    "Give the pattern a prefix or a suffix for detail.object.key that leaves out what jobs write, "
    'such as {"wildcard": "runs/*.fastq"}, or let access.s3 write only to another prefix.'
)
_BUCKET, _KEY, _CREATED = "detail.bucket.name", "detail.object.key", "Object Created"
# They stand for any name that a job might give an object.
_NAMES = ("~", "~/~")


@dataclass(frozen=True)
class Loop:
    trigger: str
    prefix: str

    @property
    def harm(self) -> str:
        return (
            f"jobs may write to {self.prefix}, and that starts trigger {self.trigger}: each job "
            "could start the next, for ever."
        )


def named_buckets(pattern: Json) -> list[str] | None:
    """None unless the pattern keeps to buckets that it names in full."""
    found = [(field, values) for field, values in _conditions(pattern) if _plain(field) == _BUCKET]
    # Of two conditions on one field, EventBridge keeps only the last.
    if [field for field, _ in found] != [_BUCKET]:
        return None
    names: list[Any] = found[0][1]
    return names if all(isinstance(name, str) for name in names) else None


def loops(spec: Spec) -> Iterator[Loop]:
    written = (
        [each.prefix for each in spec.access.s3 if each.mode == "write"] if spec.access else []
    )
    for name, trigger in spec.triggers.items():
        if pattern := trigger.event_pattern:
            yield from (Loop(name, prefix) for prefix in written if _hears_all(pattern, prefix))


def _hears_all(pattern: Json, address: str) -> bool:
    """Whether there is a place under this address at which any new object may match."""
    bucket, _, folder = address.removeprefix("s3://").rstrip("/").partition("/")
    folder += "/" if folder else ""
    keys = (key for field, keys in _conditions(pattern) if _plain(field) == _KEY for key in keys)
    places = {folder, *(start for start in map(_start_of, keys) if start.startswith(folder))}
    upload = {"source": S3, "detail-type": _CREATED, _BUCKET: bucket}
    return any(
        _may_match(pattern, upload | {_KEY: place + name, "resources": f"arn:{each}:s3:::{bucket}"})
        for place, name, each in product(places, _NAMES, ("aws", "aws-cn", "aws-us-gov"))
    )


def _start_of(match: Any) -> str:
    operator, value = next(iter(match.items())) if isinstance(match, dict) else ("", "")
    value = value.get("equals-ignore-case") if isinstance(value, dict) else value
    is_start = operator in ("prefix", "wildcard")
    return str(value).partition("*")[0] if is_start else ""


def _may_match(pattern: Json, known: dict[str, str], above: str = "") -> bool:
    """A job's upload may well meet a condition on what is not known of it, such as its size."""

    def holds(field: str, wanted: Any) -> bool:
        if isinstance(wanted, dict):
            return _may_match(wanted, known, f"{field}.")
        if field == f"{above}$or":
            return any(_may_match(each, known, above) for each in wanted if isinstance(each, dict))
        return field not in known or any(_matches(each, known[field]) for each in wanted)

    return all(holds(above + name, wanted) for name, wanted in pattern.items())


def _matches(match: Any, text: str) -> bool:
    if not (isinstance(match, dict) and match):
        return bool(match == text)
    operator, value = next(iter(match.items()))
    if operator == "anything-but":
        return not any(_matches(e, text) for e in (value if isinstance(value, list) else [value]))
    if isinstance(value, list):
        return any(_matches({operator: each}, text) for each in value)
    if isinstance(value, dict):  # Only `equals-ignore-case` goes inside a prefix or a suffix.
        return _matches({operator: str(value.get("equals-ignore-case")).lower()}, text.lower())
    value = str(value)
    return {
        "prefix": text.startswith(value),
        "suffix": text.endswith(value),
        "wildcard": fnmatchcase(text, "*".join(map(glob.escape, value.split("*")))),
        "equals-ignore-case": text.lower() == value.lower(),
        "exists": value == "True",
    }.get(operator, False)


def _plain(field: str) -> str:
    return field.replace("$or.", "")


def _conditions(pattern: Json, above: str = "") -> Iterator[tuple[str, Any]]:
    """By dotted field, which is how EventBridge reads them. A branch's has `$or` in it."""
    for name, value in pattern.items():
        field = above + name
        if isinstance(value, dict):
            yield from _conditions(value, f"{field}.")
            continue
        yield field, value
        for branch in value if name == "$or" else ():
            if isinstance(branch, dict):
                yield from _conditions(branch, f"{field}.")
