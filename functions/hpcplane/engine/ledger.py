"""Where the engine stores its records, and learns who owns each cloud object."""

from typing import Protocol

from hpcplane.model.resources import Incarnation, ResourceRecord


class ContestedError(Exception):
    """Another worker changed the record since it was read."""


class SupersededError(Exception):
    """The operation no longer heads its cluster's lane."""


class ObjectError(Exception):
    """Nothing was stored, because of an object's owner, users or state. The message says which."""

    def __init__(self, id_: str, message: str) -> None:
        super().__init__(message)
        self.id = id_


class NotOursError(ObjectError):
    """It belongs to another cluster."""


class InUseError(ObjectError):
    """Another cluster uses it."""


class RetainedError(ObjectError):
    """It is to be kept."""


class BeingDeletedError(ObjectError):
    """Its owner has begun to delete it."""


class Ledger(Protocol):
    def blank(self, address: str) -> ResourceRecord:
        """The record of an address that has none stored."""

    def save(
        self, *records: ResourceRecord, fenced: bool = True, deleting: Incarnation | None = None
    ) -> None:
        """Store the records if they are unchanged since they were read and, when `fenced`, if the
        operation still heads the lane. Raises ObjectError if the same transaction cannot also

        - make the cluster the one owner of each object that the records have made or imported;
        - make it a user of each that they have come to name, none of which is being deleted;
        - claim the object of `deleting`, which must be ours, not in use and not retained.
        """
