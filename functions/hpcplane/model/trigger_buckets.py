"""Which buckets and objects a trigger hears of, as far as its pattern tells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from hpcplane.model.base import Json
from hpcplane.model.spec import Spec

S3 = "aws.s3"
LOOP_REMEDY = (
    "Give the pattern a prefix or a suffix for detail.object.key that leaves out what jobs write, "
    'such as {"wildcard": "runs/*.fastq"}, or let access.s3 write only to another prefix.'
)
_BUCKET, _KEY, _CREATED = "detail.bucket.name", "detail.object.key", "Object Created"
_REASONS = ("PutObject", "POST Object", "CopyObject", "CompleteMultipartUpload")
# The other details of an Object Created event. A job's upload may well meet a condition on them.
_OPEN = re.compile(
    r"(?!detail\.)|detail\.(version|request-id|requester|source-ip-address|object\.[\w-]+)$"
)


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
    found = [each for each in _conditions(pattern) if each[0].replace("$or.", "") == _BUCKET]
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
    upload = {
        "source": [S3],
        "detail-type": [_CREATED],
        "resources": [
            f"arn:{each}:s3:::{bucket}" for each in ("aws", "aws-cn", "aws-us-gov", "aws-eusc")
        ],
        "detail.reason": _REASONS,
        _BUCKET: [bucket],
    }

    def holds(field: str, wanted: Any) -> bool:
        if isinstance(wanted, dict):
            return all(holds(f"{field}.{name}".lstrip("."), each) for name, each in wanted.items())
        above, _, name = field.rpartition(".")
        if name == "$or":
            return any(holds(above, each) for each in wanted if isinstance(each, dict))
        if field == _KEY:
            return any(_takes_any_name(each, f"{folder}/".lstrip("/")) for each in wanted)
        if field in upload:
            return any(_matches(each, text) for each in wanted for text in upload[field])
        return bool(_OPEN.match(field)) or {"exists": False} in wanted

    return holds("", pattern)


def _takes_any_name(match: Any, folder: str) -> bool:
    """Whether it matches whatever is in this folder, or in some place below it."""
    match match:
        case {"prefix": {"equals-ignore-case": str(start)}}:
            start, folder = start.lower(), folder.lower()
        case {"prefix": str(start)}:
            pass
        case {"wildcard": str(text)} if re.fullmatch(r"[^*]*\*|.*/\*", text):
            start = text.partition("*")[0]
        case _:
            return _matches(match, f"{folder}~")
    return start.startswith(folder) or folder.startswith(start)


def _matches(match: Any, text: str) -> bool:
    match match:
        case list():
            return any(_matches(each, text) for each in match)
        case {"anything-but": excluded}:
            return not _matches(excluded, text)
        case {"exists": wanted}:
            return wanted is True
        case {"prefix": str(start)}:
            return text.startswith(start)
        case {"suffix": str(end)}:
            return text.endswith(end)
        case {"equals-ignore-case": str(whole)}:
            return text.lower() == whole.lower()
        case {"wildcard": str(whole)}:
            start = whole.partition("*")[0]  # A quick no, before the pattern is compiled.
            return text.startswith(start) and fnmatchcase(text, re.sub(r"[?[]", r"[\g<0>]", whole))
        case {**operators} if len(operators) == 1:
            ((operator, value),) = operators.items()
            if isinstance(value, list):
                return any(_matches({operator: each}, text) for each in value)
            if isinstance(value, dict):  # `equals-ignore-case`, inside a prefix or a suffix.
                return _matches(
                    {operator: str(value.get("equals-ignore-case")).lower()}, text.lower()
                )
    return bool(match == text)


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
