"""A back end's description, and the check that no field is silently ignored."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from hpcplane.model.errors import Error, invalid
from hpcplane.model.jobs import Job
from hpcplane.model.spec import Spec

# The control plane honours these itself, whatever the back end.
COMMON_FIELDS = frozenset(
    {"provider", "region", "scheduler.type", "description"}
    | {"editors", "deletion_protection", "drift", "expiry"}
)


@dataclass(frozen=True)
class Backend:
    name: str
    title: str
    provider: str
    schedulers: tuple[str, ...]
    # The spec paths that it supports, including their children. `*` matches a key or an index.
    fields: frozenset[str]
    check: Callable[[Spec], Iterable[Error]]
    # `module:attribute` of its `engine.provider.Provider`, imported only when used.
    implementation: str

    @cached_property
    def honoured(self) -> frozenset[str]:
        """Its own fields, and those that the control plane honours for it."""
        fields = {*self.fields, *COMMON_FIELDS}
        if any(field.startswith("network.existing") for field in fields):
            fields.add("network.from_cluster")
        if self.provider == "aws":
            fields.add("account")
        return frozenset(fields)

    def unsupported(self, spec: Spec) -> Iterator[Error]:
        """An error for each field that is not at its default and that we cannot honour."""
        return self._walk(spec, "", "spec")

    @property
    def runs_jobs(self) -> bool:
        return any(field.partition(".")[0] == "job_templates" for field in self.fields)

    def unsupported_in(self, job: Job) -> Iterator[Error]:
        """`unsupported` for one job. Error paths are relative to the job."""
        if "job_templates" in self.fields:
            return
        for error in self._walk(job, "job_templates.*", ""):
            yield invalid((error.path or "").lstrip("."), error.message)

    def _walk(self, value: Any, pattern: str, path: str) -> Iterator[Error]:
        honoured = self.honoured
        if pattern in honoured:
            return
        if pattern and not any(field.startswith(f"{pattern}.") for field in honoured):
            yield invalid(path, f"{self.title} cannot honour this field. Remove it.")
        elif isinstance(value, BaseModel):
            for name, field in type(value).model_fields.items():
                if (child := getattr(value, name)) != field.default:
                    yield from self._walk(child, f"{pattern}.{name}".lstrip("."), f"{path}.{name}")
        elif isinstance(value, dict | list):
            for key, child in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self._walk(child, f"{pattern}.*", f"{path}.{key}")
