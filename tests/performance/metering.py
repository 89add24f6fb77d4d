"""What the control plane uses while a block runs, and what AWS would charge for that."""

import math
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

from hpcplane.store.dynamodb import _item

# Dollars a unit: list prices in us-east-1, on demand, with no free tier.
PRICES = {
    "transitions": 0.025 / 1000,
    "invocations": 0.20 / 1e6,
    "gb_seconds": 0.0000133334,  # arm64; the functions have 1 GB.
    "read_units": 0.125 / 1e6,
    "write_units": 0.625 / 1e6,
    "queue_requests": 0.50 / 1e6,
    "events": 1.00 / 1e6,
}
# Simulated calls take no time, so a function's billed time is assumed, with no call overlapping.
INVOCATION_SECONDS, COLD_START_SECONDS = 0.05, 2
CLOUD_CALL_SECONDS, OWN_CALL_SECONDS = 0.1, 0.01

_OWN_SERVICES = ("dynamodb", "states", "events")
_SEND_RECEIVE_DELETE = 3


@dataclass
class Usage:
    billed: Counter = field(default_factory=Counter)
    # By operation.
    cloud: Counter = field(default_factory=Counter)
    table_reads: Counter = field(default_factory=Counter)
    # By function.
    invocations: Counter = field(default_factory=Counter)
    rows_read: int = 0

    @property
    def cents(self):
        return 100 * sum(PRICES[name] * amount for name, amount in self.billed.items())

    def share_of(self, name):
        return 100 * PRICES[name] * self.billed[name] / self.cents

    def add_call(self, made, proceed):
        own = made.service in _OWN_SERVICES
        self.billed["gb_seconds"] += OWN_CALL_SECONDS if own else CLOUD_CALL_SECONDS
        if not own:
            self.cloud[made.operation] += 1
        elif made.operation == "PutEvents":
            self.billed["events"] += len(made.params)
        elif made.service == "dynamodb" and made.writes:
            self.billed["write_units"] += _write_units(made)
        elif made.service == "dynamodb":
            return self._read(made.operation, proceed())
        return proceed()

    def _read(self, operation, answer):
        rows = list(filter(None, [answer] if operation == "GetItem" else answer))
        units = max(1, math.ceil(sum(map(stored_bytes, rows)) / 4096))
        self.billed["read_units"] += units / 2 if operation == "QueryIndex" else units
        self.table_reads[operation] += 1
        self.rows_read += len(rows)
        return answer if operation == "GetItem" else iter(rows)


def stored_bytes(row):
    """The size of the row's item, as DynamoDB counts it for its limit and its bill."""
    values = {name: next(iter(value.values())) for name, value in _item(row).items()}
    return sum(len(n) + len(v.encode() if isinstance(v, str) else v) for n, v in values.items())


def _write_units(made):
    """Double in a transaction. A listed item is written to the index too, twice if it moves."""
    factor = 1 if made.operation == "PutItem" else 2
    return sum(
        math.ceil(stored_bytes(write.row) / 1024) * (factor + 2 if write.row.listing else factor)
        if write.row
        else factor
        for write in made.params
    )


@contextmanager
def metered(plane):
    usage, invoke, states = Usage(), plane.invoke, len(plane.states)

    def counted(function, work, event):
        usage.invocations[function] += 1
        return invoke(function, work, event)

    plane.invoke = counted
    plane.interceptors.append(usage.add_call)
    try:
        yield usage
    finally:
        plane.invoke = invoke
        plane.interceptors.remove(usage.add_call)
    invocations = usage.invocations.total()
    executions = sum(state in ("Recorded", "Checked") for state in plane.states[states:])
    usage.billed.update(
        # An execution's start and end count as well.
        transitions=len(plane.states) - states + 2 * executions,
        invocations=invocations,
        gb_seconds=INVOCATION_SECONDS * invocations,
        queue_requests=_SEND_RECEIVE_DELETE * usage.invocations["intake"],
    )


def add_cold_starts(usage):
    """One for each function that took part."""
    usage.billed["gb_seconds"] += COLD_START_SECONDS * len(usage.invocations)
