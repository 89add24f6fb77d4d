"""Where the engine keeps its records."""

from typing import Protocol

from hpcplane.model.resources import Incarnation, ResourceRecord


class ContestedError(Exception):
    """Another worker changed the record since it was read."""


class SupersededError(Exception):
    """The operation no longer heads its cluster's lane."""


class Ledger(Protocol):
    def blank(self, address: str) -> ResourceRecord:
        """The record of an address that has none stored."""

    def save(
        self, record: ResourceRecord, *, fenced: bool = True, retained: Incarnation | None = None
    ) -> None:
        """Store the record if it is unchanged since it was read and, when `fenced`, if the
        operation still heads the lane. `retained` is listed in the same transaction."""
