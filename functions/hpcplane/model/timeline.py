"""When an operation worked on each resource."""

from collections.abc import Iterable
from typing import NamedTuple

from pydantic import Field

from hpcplane.model.base import Stored, epoch_seconds
from hpcplane.model.resources import ResourceRecord, Verb
from hpcplane.model.status import Operation

# With the longest addresses, this keeps a timeline under 30 KB.
MOST_SPANS = 150


class Span(NamedTuple):
    """From the first write to the last news of it, in seconds since the request arrived."""

    address: str
    verb: Verb
    start: float
    end: float
    failed: bool


class Timeline(Stored):
    # In the order in which they started.
    spans: list[Span] = Field(default_factory=list)
    # How many of the shortest were left out.
    omitted: int = 0


def timeline_of(operation: Operation, records: Iterable[ResourceRecord]) -> Timeline:
    """Holds until the cluster's next operation writes to the records."""
    key, zero = operation.idempotency_key, epoch_seconds(operation.create_time)
    spans = [
        Span(
            record.address,
            verb,
            round(max(start - zero, 0), 1),
            round(max(end - zero, 0), 1),
            failed=bool(record.failure) and record.judged_by == key and place == len(record.spells),
        )
        for record in records
        if record.written_by == key
        for place, (verb, start, end) in enumerate(record.spells, 1)
    ]
    spans.sort(key=lambda span: (not span.failed, span.start - span.end))
    kept = sorted(spans[:MOST_SPANS], key=lambda span: (span.start, span.end, span.address))
    return Timeline(spans=kept, omitted=len(spans) - len(kept))
