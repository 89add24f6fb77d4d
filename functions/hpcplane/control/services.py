"""What the control plane runs on, passed to everything that needs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from hpcplane.engine.provider import Deployment
from hpcplane.model.base import Json
from hpcplane.store.items import PendingEvent
from hpcplane.store.store import Store


class Executions(Protocol):
    def start(self, machine: str, name: str, state: Json) -> bool:
        """Start an execution unless one has this name. False if that one has closed."""


class Bus(Protocol):
    def publish(self, events: Sequence[PendingEvent]) -> list[bool]:
        """Send up to ten events, and say of each whether it was accepted."""


@dataclass(frozen=True)
class Services:
    store: Store
    deployment: Deployment
    executions: Executions
    bus: Bus
    clock: Callable[[], float]
    # When this invocation is killed.
    deadline: float
    record_metric: Callable[[str, float], None]
    # How long a cloud may deny that a new object exists.
    grace_seconds: float
    # How long cloud events are collected before they cause one check.
    debounce_seconds: float
    workers: int = 8
