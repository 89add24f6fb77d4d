"""What can be made out of a message that is no valid request: enough for its sender to find the
rejection. It reads the text itself, since that may be broken, too deep or too large to decode."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from hpcplane.model import limits
from hpcplane.model.base import KEY_PATTERN, snake_case

# Each key costs a write and an event.
MOST_KEYS = 100
_MOST_LEVELS = 64
_MOST_WRAPPINGS = 6
# It bounds the time. Of a text with more, the outline is read.
_MOST_TOKENS = 20_000

# A quote that a word follows opens a string and closes none, so one lost quote spoils one value.
_QUOTED = "|".join(
    rf"(?<![\\\w])[{opening}](?:[^{opening}{closing}\\]++|\\.)*+(?:[{closing}](?!\w)|\\?\Z)"
    for opening, closing in ('""', "''", "\u201c\u201d")
)
_TOKEN = re.compile(
    r"(?P<brace>\{+|\}+)|(?<!\S)(?://|#)[^\n]*+|/\*[^*]*+\*/"
    rf"|(?P<name>{_QUOTED}|[A-Za-z][\w.-]*+)"
    rf"(?:\s*+[:=]\s*+(?:(?P<value>{_QUOTED}|\w[\w.:/-]*+)|(?P<object>\{{))?)?",
    re.DOTALL,
)
_KEY = re.compile(KEY_PATTERN[:-1] + r"\Z")
_FLAT_OBJECT = rf"""\{{(?:{_QUOTED}|[^{{}}"'])*+\}}"""
_TELLING = (
    r"""["']?(?:(?:idempotency_?key|action|cluster|dry_?run|(?:message_?)?id|detail.type|type"""
    rf"""(?=\W*+Notification))["']?\s*+[:=]\s*+(?:{_QUOTED}|\w[\w.:/-]*+)"""
    rf"""|context["']?\s*+:\s*+{_FLAT_OBJECT})"""
    # A string that may hold a request.
    rf'|(?<![\\\w])(?="(?:[^"\\{{]++|\\.)*+\{{)(?:{_QUOTED})'
)
# Most of a long text. It is passed over first, for speed.
_FILLER = r"""[\s,:[\]]++|"(?![acdeimt])[\w{} .-]*+"(?!\w)"""
_OUTLINE = re.compile(
    rf"""(?:{_FILLER}|\{{[^{{}}"':=]*+\}}|\{{(?:{_FILLER}|\d++|\{{\}})*+\}}"""
    rf'|"environment"\s*+:\s*+{_FLAT_OBJECT}'
    rf"|(?!{_TELLING})(?:{_QUOTED}|\w++|[^{{}}]))*+({_TELLING}|[{{}}]|\Z)",
    re.DOTALL | re.IGNORECASE,
)
_FIELDS = frozenset({"action", "cluster", "dry_run", "id", "message_id", "detail_type", "type"})


@dataclass
class Trace:
    """A request, as far as it is legible."""

    fields: dict[str, str] = field(default_factory=dict)
    context: dict[str, str] = field(default_factory=dict)


# By idempotency key, or None.
Traces = dict[str | None, Trace]


@dataclass
class _Object(Trace):
    keys: dict[str, None] = field(default_factory=dict)
    inside: Traces = field(default_factory=dict)

    def take(self, found: Traces) -> None:
        for key, trace in found.items():
            if len(self.inside) - (None in self.inside) < MOST_KEYS:
                self.inside.setdefault(key, trace)

    def traces(self) -> Traces:
        """Its own key comes first, then those inside it, then its id if it is an envelope."""
        if self.keys:
            return dict.fromkeys(self.keys, self)
        found = self.inside
        if self.context or self.fields.keys() & {"action", "cluster"}:
            found = dict.fromkeys([None, *found], self)
        is_envelope = "detail_type" in self.fields or self.fields.get("type") == "Notification"
        identifier = self.fields.get("message_id") or self.fields.get("id", "")
        if is_envelope and _KEY.match(identifier) and (None in found or not found):
            found.setdefault(identifier, found.pop(None, Trace()))
        return found


def traces_in(message: str) -> Traces:
    """At least one. The key is None only if the message has none."""
    budget = iter(range(_MOST_TOKENS))
    found = _scan(message, _MOST_WRAPPINGS, budget, str)
    if next(budget, None) is None:
        outlined = _scan(message, _MOST_WRAPPINGS, iter(range(_MOST_TOKENS)), _outline)
        found = outlined if any(outlined) else found | outlined
    keyed: Traces = {key: trace for key, trace in found.items() if key}
    return keyed or found or {None: Trace()}


def _outline(text: str) -> str:
    """Only the fields that tell of a request, and the braces around them."""
    kept = [""]
    for found in _OUTLINE.finditer(text):
        if len(kept) > _MOST_TOKENS:
            break
        if (part := found[1]) == "}" and kept[-1] == "{":
            kept.pop()
        else:
            kept.append(part)
    return ",".join(kept)


def _scan(
    text: str, wrappings: int, budget: Iterator[int], shorten: Callable[[str], str]
) -> Traces:
    # The open objects that hold something, by level. Level 0 is the text itself.
    objects: dict[int, _Object] = {}
    level = 0
    # The level and name of an open object whose keys are the sender's own words.
    free, free_name = 0, ""

    def at(level: int) -> _Object:
        level = min(level, _MOST_LEVELS)
        return objects.get(level) or objects.setdefault(level, _Object())

    def close_above(level: int) -> None:
        while (top := max(objects, default=0)) > level:
            at(top - 1).take(objects.pop(top).traces())

    def look_inside(string: str) -> None:
        if wrappings and ":" in string and ("{" in string or "idempotency" in string.lower()):
            at(level).take(_scan(_text(string), wrappings - 1, budget, shorten))

    for token, _ in zip(_TOKEN.finditer(shorten(text)), budget, strict=False):
        brace, written, value, opens = token.groups()
        if brace:
            level = level + len(brace) if brace[0] == "{" else max(level - len(brace), 0)
            free = free if level >= free else 0
            if brace[0] == "}" and objects:
                close_above(level)
        elif not written:
            continue
        elif free:
            context = at(free - 1).context if value and free_name == "context" else None
            if context is not None and level == free and len(context) < limits.CONTEXT_ENTRIES:
                context.setdefault(_text(written), _text(value))
        elif not (value or opens):
            look_inside(written)
        elif (name := snake_case(_text(written)[:32]).replace("-", "_")) and opens:
            free, free_name = (level + 1 if name in ("context", "environment") else 0), name
        elif not value:
            pass
        elif name == "idempotency_key":
            if _KEY.match(key := _text(value)) and value != "null" and len(at(level).keys) < 2:
                at(level).keys[key] = None
        elif name in _FIELDS:
            at(level).fields.setdefault(name, _text(value))
        else:
            look_inside(value)
        if opens:
            level += 1
    close_above(0)
    return at(0).traces()


def _text(token: str) -> str:
    if token[0] not in "\"'\u201c":
        return token
    # The text may have been cut short before the closing quote.
    closed = token[-1] == token[0].replace("\u201c", "\u201d")
    escaped = (len(token) - 1 - len(token[:-1].rstrip("\\"))) % 2
    inner = token[1:-1] if closed and not escaped else token[1:]
    if "\\" not in inner:
        return inner
    try:
        return str(json.loads(f'"{inner}"', strict=False))
    except ValueError:
        return re.sub(r"""\\([\\"'/])""", r"\1", inner)
