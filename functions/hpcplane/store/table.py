"""What we need of a table: consistent reads, one index, and all-or-nothing conditional writes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

Key = tuple[str, str]

# In place of a revision: write unconditionally.
ANY_REVISION = "*"
MOST_WRITES = 100


class ConflictError(Exception):
    """An item was not at the expected revision. Nothing was written."""


@dataclass(frozen=True)
class Row:
    key: Key
    format: int
    revision: str
    body: str
    # Its partition and sort key in the index, if it is listed there.
    listing: Key | None = None
    expire_time: int | None = None


@dataclass(frozen=True)
class Write:
    """Puts `row`, or deletes the item, or with neither only checks it."""

    key: Key
    # None means that the item must be absent.
    expected: str | None
    row: Row | None = None
    delete: bool = False


class Table(Protocol):
    def get(self, key: Key) -> Row | None: ...

    def query(self, partition: str, prefix: str, *, newest_first: bool = False) -> Iterator[Row]:
        """The rows of a partition whose sort key has the prefix, in order."""

    def listed(self, listing: str, after: str = "", until: str = "") -> Iterator[Row]:
        """The index's rows with `after < sort key <= until`, in order. May lag the table."""

    def commit(self, writes: Sequence[Write]) -> None: ...
