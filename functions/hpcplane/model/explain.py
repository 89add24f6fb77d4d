"""pydantic's validation errors, put as the contract's: a path, the cause and the remedy.

Errors reach the bus and the logs, so they quote no value that may be a secret.
"""

import re
from collections.abc import Iterable, Sequence
from types import NoneType
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from hpcplane.model import limits
from hpcplane.model.base import KEY_PATTERN, NAME_PATTERN, snake_case
from hpcplane.model.errors import Error, RefusedError, invalid
from hpcplane.model.hints import suggestion
from hpcplane.model.redaction import may_hold_secret, without_credentials

_PATTERN_ADVICE = {
    NAME_PATTERN: "Use at most 63 lower-case letters, digits and hyphens, "
    "starting with a letter and not ending in a hyphen",
    KEY_PATTERN: "Use 1 to 128 letters, digits and ._:/-",
}
_EXPECTED = {
    "string_type": "text. Put it in quotes",
    "int_type": "a whole number. Write one",
    "int_parsing": "a whole number. Write one",
    "int_from_float": "a whole number. Write one",
    "float_type": "a number. Write one",
    "float_parsing": "a number. Write one",
    "bool_type": "true or false. Write one of them",
    "bool_parsing": "true or false. Write one of them",
    "list_type": "a list. Write it as [...]",
    "dict_type": "an object. Write it as {...}",
    "model_type": "an object. Write it as {...}",
}
# What pydantic adds to a location: that a key is meant, or which branch of a union.
_NOT_A_FIELD = re.compile(r"\[key\]$|(list\[)?function-after\[")
_UNION_BRANCHES = ("int", "float")
# The errors of fields that take a number or one of a few words, and so hold no secret.
_NARROW = ("literal_", "int_", "float_", "bool_", "greater_than", "less_than")
_KINDS = {dict: "an object", list: "a list", str: "text", bool: "true or false", NoneType: "null"}
# A slip in YAML makes a key of a name and its value, as in {TOKEN=abc}.
_AFTER_A_NAME = re.compile(r"(?<=[\s=:?]).+", re.DOTALL)


def explain(failure: ValidationError, model: type[BaseModel], prefix: str = "") -> list[Error]:
    errors: dict[str, Error] = {}
    for detail in failure.errors(include_url=False)[: limits.REPORTED_ERRORS]:
        location = [part for part in detail["loc"] if not _NOT_A_FIELD.match(str(part))]
        if detail["type"].startswith(_UNION_BRANCHES) and location[-1] in _UNION_BRANCHES:
            location.pop()
        path = path_of([prefix, *location])
        # Of a union's branches, one that took the value's type has more to say.
        if path not in errors or not detail["type"].endswith("_type"):
            errors[path] = invalid(path, printable(_message(detail, model, location), 1000) + ".")
    outer = {path.rpartition(".")[0] for path in errors if path.rpartition(".")[2].isdecimal()}
    return [error for path, error in errors.items() if path not in outer]


def path_of(location: Iterable[str | int]) -> str:
    return printable(".".join(shown_key(str(step)) for step in location if step != ""), 300)


def shown_key(key: str) -> str:
    return _AFTER_A_NAME.sub("...", key[:301], count=1)


def printable(text: str, length: int = 60) -> str:
    """Users' text, made safe to store and show in a message."""
    text = without_credentials(text[: length + 1024])  # First, or half a password could remain.
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:length])
    return shown + ("..." if len(text) > length else "")


def _message(detail: ErrorDetails, model: type[BaseModel], location: Sequence[Any]) -> str:
    kind, context = detail["type"], detail.get("ctx", {})
    if kind == "extra_forbidden":
        advice = suggestion(snake_case(str(location[-1])), _fields_at(model, location[:-1]))
        # Never "remove it": without a guard or a name, a request can destroy more than was meant.
        otherwise = "? If not, `hpcplane schema` lists each action's fields"
        return f"Unknown field. {advice.replace('?', otherwise).removesuffix('.')}"
    if kind == "missing":
        return "This field is required. Add it"
    if kind == "value_error":
        return str(context["error"])
    given = _describe(detail, location)
    if kind == "string_pattern_mismatch":
        advice = _PATTERN_ADVICE.get(context["pattern"], f"It must match {context['pattern']}")
        return f"{'This' if given == 'text' else given} is not allowed here. {advice}"
    if kind in _EXPECTED:
        return f"Got {given}, but expected {_EXPECTED[kind]}"
    if kind == "too_long":
        return f"{context['actual_length']} entries are too many. Keep to {context['max_length']}"
    rule = re.sub("^(Input|String)", "The value", detail["msg"])
    return rule if given == "text" else f"Got {given}. {rule}"


def _describe(detail: ErrorDetails, location: Sequence[Any]) -> str:
    value = detail["input"]
    is_name = detail.get("ctx", {}).get("pattern") == NAME_PATTERN
    narrow = is_name or detail["type"].startswith(_NARROW)
    if narrow and isinstance(value, str | int | float) and not may_hold_secret(map(str, location)):
        return printable(repr(value))
    return _KINDS.get(type(value), "a number" if isinstance(value, int | float) else "a value")


def _fields_at(model: type[BaseModel], location: Sequence[Any]) -> Iterable[str]:
    skip = 0
    for part in location:
        if skip:
            skip -= 1
        elif field := model.model_fields.get(part):
            model, skip = _inner_model(field.annotation) or (model, 0)
    return model.model_fields


def _inner_model(annotation: Any, depth: int = 0) -> tuple[type[BaseModel], int] | None:
    """The model inside an annotation, and how many lists or maps lie around it."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation, depth
    depth += getattr(annotation, "__origin__", None) in (list, dict)
    return next(filter(None, (_inner_model(arg, depth) for arg in get_args(annotation))), None)


_Model = TypeVar("_Model", bound=BaseModel)


def validate(model: type[_Model], data: Any, path: str = "") -> _Model:
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        # pydantic's own account quotes keys whole, and would reach the log in a traceback.
        raise RefusedError(*explain(failure, model, path)) from None
