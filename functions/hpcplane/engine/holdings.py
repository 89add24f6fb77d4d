"""What one cluster holds in the cloud, as recorded, with the means to look at it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from hpcplane.engine.blueprint import UNKNOWN, Ref
from hpcplane.engine.kind import Kinds, Observed, Owner, Target
from hpcplane.model.base import Json
from hpcplane.model.resources import Incarnation, ResourceRecord
from hpcplane.model.spec import IgnoreRule


@dataclass
class Holdings:
    owner: Owner
    kinds: Kinds
    cloud: Any
    records: dict[str, ResourceRecord]
    ignore: list[IgnoreRule] = field(default_factory=list)

    def target(
        self, address: str, incarnation: Incarnation, properties: Json | None = None
    ) -> Target:
        return Target(
            owner=self.owner,
            address=address,
            incarnation=incarnation.number,
            properties=incarnation.applied if properties is None else properties,
            id=incarnation.id,
            attributes=incarnation.attributes,
            earlier=(incarnation.applied, *incarnation.attempted),
        )

    def observe(
        self, address: str, incarnation: Incarnation, properties: Json | None = None
    ) -> Observed | None:
        target = self.target(address, incarnation, properties)
        return self.kinds[incarnation.kind].observe(self.cloud, target)

    def current(self, address: str) -> Incarnation | None:
        record = self.records.get(address)
        return record.current if record else None

    def live(self) -> Iterator[tuple[ResourceRecord, Incarnation]]:
        for record in list(self.records.values()):
            yield from ((record, incarnation) for incarnation in record.live())

    def look_up(self, ref: Ref) -> Any:
        current = self.current(ref.address)
        if current is None or not current.was_ready:
            return UNKNOWN
        return current.id if ref.attribute == "id" else current.attributes[ref.attribute]

    def users(self, record: ResourceRecord, incarnation: Incarnation) -> list[Incarnation]:
        """The incarnations that must be gone, or point elsewhere, before this one may go."""
        handle = record.handle(incarnation)
        deletes = incarnation.owned and not incarnation.retain
        return [
            other
            for holder in list(self.records.values())
            for other in holder.live()
            if handle in other.uses or (deletes and not other.owned and other.id == incarnation.id)
        ]

    def unused_retiring(self) -> set[str]:
        """The addresses that have a retiring incarnation without `users`."""
        live = list(self.live())
        used = {handle for _, incarnation in live for handle in incarnation.uses}
        return {
            record.address
            for record, old in live
            if old is not record.current
            and record.handle(old) not in used  # Settles most, without a search for each.
            and not self.users(record, old)
        }

    def pinned(self, leaving: Collection[str] = ()) -> set[str]:
        """The handles that retained storage needs, counting that at the `leaving` addresses."""
        known = {
            r.handle(i): i for r in list(self.records.values()) for i in (*r.live(), *r.former)
        }
        let_go = [old for record in list(self.records.values()) for old in record.former]
        let_go += filter(None, map(self.current, leaving))
        pinning = (i for i in let_go if i.retain and self.kinds[i.kind].pins_what_it_uses)
        needed = [handle for incarnation in pinning for handle in incarnation.uses]
        pinned: set[str] = set()
        while needed:
            if (handle := needed.pop()) not in pinned and handle in known:
                pinned.add(handle)
                needed += known[handle].uses
        return pinned
