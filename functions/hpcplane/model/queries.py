"""What passes between a client and the query function."""

from pydantic import Field

from hpcplane.model.base import Count, Input, Json, Key, Line, Name, Stored
from hpcplane.model.errors import Error
from hpcplane.model.search import Found, Search


class Question(Input):
    query: Line
    arguments: Json = Field(default={})
    notes: Json = Field(default={})
    """From the last answer, if that asked to be asked again."""


class Answer(Stored):
    """A result, an error, or with neither: ask again with these notes."""

    result: Json | None = None
    error: Error | None = None
    waiting_for: str | None = None
    notes: Json = Field(default_factory=dict)


class JobLogsQuery(Input):
    key: Key
    stage: Name | None = None
    index: Count | None = None


class JobLogs(Stored):
    """The end of one job's output."""

    job_id: str
    stage: str | None = None
    index: int | None = None
    text: str
    # The files that the job was told to write to instead.
    files: list[str] = Field(default_factory=list)


class FindQuery(Input):
    backend: Line
    search: Search
    after: str | None = None
    """The last id of the page before."""


class FoundPage(Stored):
    """In the order of their ids."""

    found: list[Found]
    more: bool


class ShareUseQuery(Input):
    cluster: Name
    queue: Name
