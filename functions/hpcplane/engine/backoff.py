"""Repeats throttled calls. A turn makes many calls in a row, and would restart at each refusal.

The SDKs' own retries are off, because they also repeat calls that may have taken effect.
"""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from hpcplane.engine.faults import ThrottledError

T = TypeVar("T")

ATTEMPTS = 5
_FIRST_PAUSE_SECONDS = 0.5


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
                if self._clock() + pause > self._last_repeat_time:
                    raise
            self._sleep(pause)
        return send()
