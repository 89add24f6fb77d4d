"""One call to the cloud, and the ways it can end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

_READING_VERBS = (
    "Describe",
    "List",
    "Get",
    "Head",
    "BatchGet",
    "Filter",
    "Search",
    "Lookup",
    "TestIam",
)


@dataclass(frozen=True)
class Call:
    service: str
    operation: str
    params: Json
    region: str
    account: str

    @property
    def writes(self) -> bool:
        if self.operation == "SendCommand":  # Our document for reads holds a fixed script.
            return not self.params.get("DocumentName", "").startswith("hpcplane-slurm-read-")
        return not self.operation.startswith(_READING_VERBS)


Interceptor = Callable[[Call, Callable[[], Any]], Any]


class ApiError(Exception):
    """An error response. `fields` are the members of a modelled exception, such as an id."""

    def __init__(self, code: str, message: str = "", status: int = 400, **fields: Any) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.status = status
        self.fields = fields


def clone(value: Any) -> Any:
    """Copy nested dicts and lists, as the wire would. Many times quicker than deepcopy."""
    if isinstance(value, dict):
        return {key: clone(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [clone(item) for item in value]
    return value


def pick(source: Json, *keys: str) -> Json:
    return {key: source[key] for key in keys if key in source}


def omit(source: Json, *keys: str) -> Json:
    return {key: value for key, value in source.items() if key not in keys}
