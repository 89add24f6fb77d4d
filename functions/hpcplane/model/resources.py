"""What is stored about one address of a cluster. Times are seconds since the epoch."""

from collections.abc import Iterator, Mapping
from typing import Literal

from pydantic import Field

from hpcplane.model.base import Json, Revised, Stored
from hpcplane.model.errors import Error
from hpcplane.model.offers import Offer
from hpcplane.model.status import ResourceState, ResourceStatus

Verb = Literal["create", "update", "delete"]

# The usual `left_because` of a network's parts.
PINNED = "something else that stays needs it"


def holds_storage(address: str) -> bool:
    """Whether the object at this address is the one that holds an entry's data."""
    return address.endswith((".file_system", ".bucket"))


class Incarnation(Stored):
    """One cloud object that holds, or held, an address."""

    number: int
    kind: str
    # None until a create is answered or a search finds the object.
    id: str | None = None
    state: ResourceState = ResourceState.CREATING
    applied: Json = Field(default_factory=dict)
    # Properties of updates that were sent but are not yet confirmed.
    attempted: list[Json] = Field(default_factory=list)
    attributes: Json = Field(default_factory=dict)
    # By path, the digest that pins its boot programs, and `Resource.refreshed` as it was then.
    rendered: dict[str, str] = Field(default_factory=dict)
    refreshed: int = 0
    # `address#number` of each incarnation that must outlive this one.
    uses: list[str] = Field(default_factory=list)
    # The address that it was made for, if its entry has been renamed since.
    made_for: str | None = None
    # What its jobs can rely on, as of when it last converged.
    offer: Offer | None = None
    owned: bool = True
    imported: bool = False
    retain: bool = False
    created_by: str
    was_ready: bool = False
    # The time of our last write to it, which sets the polling interval.
    write_time: float = 0
    # When its removal first found it without jobs, but with their results still to be read.
    idle_time: float = 0
    # Eventual consistency: "not found" is not trusted before this time.
    settle_time: float = 0
    # Creates that were sent and never answered. Each may have made a duplicate.
    unanswered_creates: int = 0
    delete_accepted: bool = False
    # The last operation whose own delete the cloud accepted.
    deleted_by: str | None = None
    # It was restored after we had tried to delete it, so its absence is not data loss.
    delete_tried: bool = False
    retired_by: str | None = None
    # The operation that allowed its data to be deleted, while jobs defer its replacement.
    given_up_by: str | None = None
    # Why it was left in the cloud, where the spec did not ask for that.
    left_because: str | None = None
    # It was left in the cloud because it belongs to someone else.
    disowned: bool = False
    # Broken, changed by someone else, or a duplicate. It never becomes current again.
    spoiled: bool = False

    def want_again(self) -> None:
        self.delete_tried |= self.state == ResourceState.DELETING
        self.state, self.retired_by, self.left_because = ResourceState.UPDATING, None, None

    def named_ids(self) -> list[str]:
        """A superset of the ids of the resources that it is in, such as its subnet."""
        return [text for text in _texts(self.applied) if len(text) < 300 and " " not in text]


def _texts(value: object) -> list[str]:
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return [text for each in inner for text in _texts(each)]
    return [value] if isinstance(value, str) else []


class Claim(Stored):
    """The right to write to an address, until `until`."""

    token: str
    operation: str
    until: float


class Refusal(Stored):
    """An error that the cloud has returned to an operation continuously since `since`."""

    operation: str
    code: str
    since: float


class ResourceRecord(Revised):
    account: str | None = None
    region: str
    address: str
    last_number: int = 0
    current: Incarnation | None = None
    retiring: list[Incarnation] = Field(default_factory=list)
    # No longer managed: retained objects, and those that may still get a late duplicate.
    former: list[Incarnation] = Field(default_factory=list)
    refusal: Refusal | None = None
    claim: Claim | None = None
    # The last operation to record an outcome here: converged, unless `failure` or `deferred`.
    judged_by: str | None = None
    failure: Error | None = None
    failure_time: float = 0
    deferred: bool = False
    # The last operation to find that its change would harm this resource's jobs.
    held_by: str | None = None
    # The requested limits, while running jobs keep the resource above them.
    due_limits: Json = Field(default_factory=dict)
    # The last operation to write to the cloud here, and the start and end of each of its actions.
    written_by: str | None = None
    spells: list[tuple[Verb, float, float]] = Field(default_factory=list)

    def copied(self) -> "ResourceRecord":
        """Through JSON, which is several times quicker than a deep copy."""
        copy = ResourceRecord.model_validate_json(self.model_dump_json())
        copy.revision = self.revision
        return copy

    def note_write(self, operation: str, incarnation: Incarnation, now: float) -> None:
        verb: Verb = "update" if incarnation.was_ready else "create"
        verb = verb if incarnation is self.current else "delete"
        if self.written_by != operation:
            self.written_by, self.spells = operation, []
        if not self.spells or self.spells[-1][0] != verb:
            # A replacement needs two. Keep at most four, so that a loop cannot grow the record.
            self.spells = [*self.spells[-3:], (verb, round(now, 1), round(now, 1))]

    def note_progress(self, operation: str, now: float) -> None:
        if self.written_by == operation and self.spells:
            verb, start, _ = self.spells[-1]
            self.spells[-1] = verb, start, round(now, 1)

    def live(self) -> Iterator[Incarnation]:
        if self.current:
            yield self.current
        yield from self.retiring

    @property
    def newest(self) -> Incarnation | None:
        """The current incarnation or else the last retiring one, which may still run jobs."""
        return self.current or next(reversed(self.retiring), None)

    def left_behind(self) -> Iterator[Incarnation]:
        return (old for old in self.former if old.retain and old.id)

    @property
    def waits_for_jobs(self) -> bool:
        """Whether its change is to be finished by a clean-up."""
        return self.deferred or bool(self.due_limits)

    def incarnation(self, number: int) -> Incarnation | None:
        return next((found for found in self.live() if found.number == number), None)

    def handle(self, incarnation: Incarnation) -> str:
        return f"{incarnation.made_for or self.address}#{incarnation.number}"

    def statuses(self) -> Iterator[ResourceStatus]:
        for incarnation in self.live():
            failed = self.failure and (incarnation is self.current or self.current is None)
            yield ResourceStatus(
                address=self.address,
                kind=incarnation.kind,
                id=incarnation.id,
                state=ResourceState.FAILED if failed else incarnation.state,
                error=self.failure if failed else None,
            )


Records = Mapping[str, ResourceRecord]
