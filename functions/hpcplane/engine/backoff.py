"""Repeats throttled calls. A turn makes many calls in a row, and would restart at each refusal.

The SDKs' own retries are off, because they also repeat calls that may have taken effect.
"""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from hpcplane.engine.faults import ThrottledError

T = TypeVar("T")

ATTEMPTS = 5
_FIRST_PAUSE_SECONDS = 0.5
_may_pause = ContextVar("may_pause", default=True)


@contextmanager
def without_pauses(when: bool = True) -> Iterator[None]:
    """For calls that rely on a count of no jobs. In a pause, a job could arrive."""
    token = _may_pause.set(not when)
    try:
        yield
    finally:
        _may_pause.reset(token)


class Backoff:
    """For one invocation, which is killed at `deadline`. Without one, nothing is repeated."""

    def __init__(
        self,
        deadline: float = 0,
        clock: Callable[[], float] = time.time,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        self._clock, self._sleep = clock, sleep
        # Pauses end in the first third of the time, since no claim is taken in the second half.
        self._last_repeat_time = clock() + (deadline - clock()) / 3
        self._jitter = random.Random(deadline)

    def call(self, send: Callable[[], T]) -> T:
        for attempt in range(ATTEMPTS - 1):
            try:
                return send()
            except ThrottledError:
                pause = self._jitter.uniform(0, _FIRST_PAUSE_SECONDS * 2**attempt)
                if not _may_pause.get() or self._clock() + pause > self._last_repeat_time:
                    raise
            self._sleep(pause)
        return send()
