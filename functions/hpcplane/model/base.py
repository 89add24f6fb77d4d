"""The base classes and field types that every model shares."""

import re
from datetime import UTC, datetime
from ipaddress import IPv4Network
from typing import Annotated, Any, Self, TypeVar, cast

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

Json = dict[str, Any]

NAME_PATTERN = r"^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$"
KEY_PATTERN = r"^[A-Za-z0-9._:/-]{1,128}$"

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")


def snake_case(key: str) -> str:
    """`maxNodes` as `max_nodes`. The unit in `sizeGiB` is one word."""
    return _WORD_START.sub("_", key.replace("GiB", "Gib").replace("vCPU", "Vcpu")).lower()


class Input(BaseModel):
    """Something a user wrote. Unknown fields are errors; camelCase names are understood."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
        # Or a traceback in the log would quote what was sent.
        hide_input_in_errors=True,
    )

    @classmethod
    def with_defaults(cls) -> Self:
        """For a field's default. Calling the class would build its validator at import."""
        return cast("Self", cls.model_construct())

    @model_validator(mode="before")
    @classmethod
    def _accept_camel_case(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields: dict[Any, Any] = {}
        for key, value in data.items():
            name = key
            if isinstance(key, str) and key not in cls.model_fields:
                name = snake_case(key) if snake_case(key) in cls.model_fields else key
            if name in fields:
                raise ValueError(f"{name} is given twice, in two spellings. Keep one")
            fields[name] = value
        return fields


class Stored(BaseModel):
    """Something we wrote. Unknown fields are kept, so an older reader loses nothing."""

    model_config = ConfigDict(extra="allow", defer_build=True, hide_input_in_errors=True)


class Revised(Stored):
    """Stored as an item of its own. A write succeeds only on the revision that was read."""

    revision: str | None = Field(default=None, exclude=True)


def is_unset(value: object) -> bool:
    """`exclude_if` for each spec field that is newer than the first release. Such a field is
    stored only when it is used, since that release's client refuses a spec that has it."""
    return value in (None, [])


def timestamp(seconds: float) -> str:
    """RFC 3339 in UTC, to the millisecond. Such strings sort in time order."""
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def epoch_seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def _lower_case(value: Any) -> Any:
    return snake_case(value).replace("-", "_") if isinstance(value, str) else value


def refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Expected a number, got true or false. Write a number")
    return value


def _whole_number(value: Any) -> Any:
    # Much of the world writes two thousand so.
    if isinstance(value, str) and re.fullmatch(r"\s*[+-]?[1-9][0-9]{0,2}\.000\s*", value):
        raise ValueError("The dot may mark thousands or a fraction. Write it like 2 or 2000")
    return refuse_boolean(value)


def _one_line(text: str) -> str:
    if _CONTROL_CHARACTER.search(text):
        raise ValueError("Line breaks and control characters are not allowed here. Remove them")
    return text


def _absolute_path(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError("The path is not absolute. Start it with /")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise ValueError("The path contains '..'. Write it in full")
    return "/" + "/".join(parts)


def _network_range(text: str) -> str:
    try:
        network = IPv4Network(text, strict=False)
    except ValueError:
        raise ValueError("This is not an IPv4 range. Write it like 10.0.0.0/16") from None
    if "/" not in text:
        raise ValueError("The range has no prefix length. Write it like 10.0.0.0/16")
    if text.partition("/")[0] != str(network.network_address):
        raise ValueError(f"The range does not start at its first address. Write {network}")
    return str(network)


def without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("No program can be given a NUL character. Remove it")
    return text


_Options = TypeVar("_Options")

# A Literal of lower-case words, accepted in any letter case.
Choice = Annotated[_Options, BeforeValidator(_lower_case)]
NotBoolean = BeforeValidator(_whole_number)
Count = Annotated[int, Field(ge=0, le=1_000_000), NotBoolean]
Positive = Annotated[int, Field(ge=1, le=1_000_000), NotBoolean]
Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Key = Annotated[str, Field(pattern=KEY_PATTERN)]
Line = Annotated[str, Field(max_length=1024), AfterValidator(_one_line)]
Identifier = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._:/@+=-]{0,254}$")]
AbsolutePath = Annotated[Line, AfterValidator(_absolute_path)]
Cidr = Annotated[str, AfterValidator(_network_range)]
UserName = Annotated[str, Field(pattern=r"^[a-z_][a-z0-9._-]{0,31}$")]
