"""Scheduled drift checks and sweeps as the fleet grows, and many clusters requested at once."""

import tracemalloc
from collections import Counter
from dataclasses import dataclass

from hpcplane.control.polling import DONE
from hpcplane.model.base import epoch_seconds
from hpcplane.sandbox.cloud.calls import ApiError
from hpcplane.sandbox.cloud.faults import Faults
from hpcplane.store.items import DriftItem
from tests.performance import clusters
from tests.performance.cloning import clone_region
from tests.performance.metering import CLOUD_CALL_SECONDS, Usage, add_cold_starts, metered
from tests.support.plane import GRACE_SECONDS

PER_REGION = 50  # Batch's fixed quota of environments.
BATCHES_AT_ONCE = 4  # MaxConcurrency in drift.asl.json.
MINUTES_A_MONTH = 30 * 24 * 60
DRIFT_MINUTES = 15
TRACED_BATCHES = 4


@dataclass(frozen=True)
class Round:
    """One scheduled check of the whole fleet, and one sweep."""

    size: int
    drift: Usage
    sweep: Usage
    throttled: int

    @property
    def calls(self):
        return self.drift.cloud.total() / self.size

    @property
    def reads(self):
        return self.drift.table_reads.total() / self.size

    @property
    def monthly_cents(self):
        return (self.drift.cents / DRIFT_MINUTES + self.sweep.cents) * MINUTES_A_MONTH / self.size


class Fleet:
    """The first example in one account: a Region's worth made by requests, and copies of that."""

    def __init__(self, per_region=PER_REGION):
        self.plane = clusters.new_plane(Faults(quotas=clusters.RAISED_QUOTAS))
        self.per_region = per_region
        self.names = []

    def grow_to(self, size):
        plane, (home, *_) = self.plane, clusters.REGIONS
        plane.cloud.world.time_scale = 0  # Made at once, which spares the polling.
        for number in range(len(self.names), min(size, self.per_region)):
            self.names.append(f"c{number}-{home}")
            plane.apply(self.names[-1], clusters.in_region(home))
        plane.cloud.world.time_scale = 1
        plane.pass_time(2 * GRACE_SECONDS)
        for region in clusters.REGIONS[
            len(self.names) // self.per_region : size // self.per_region
        ]:
            self.names += clone_region(plane, self.names[: self.per_region], home, region)
        assert len(self.names) == size
        return self

    def round(self):
        plane, start, refusals = self.plane, self.plane.now, []

        def with_latency(call, proceed):
            # Lets the rate limits refill as they would with the batches running side by side.
            plane.now += CLOUD_CALL_SECONDS / BATCHES_AT_ONCE
            try:
                return proceed()
            except ApiError as error:
                if error.code != "PolicyNotFound":  # How EFS says that there is none.
                    refusals.append(error.code)
                raise

        plane.cloud.interceptors.append(with_latency)
        with metered(plane) as drift:
            plane.scheduled_drift()
        add_cold_starts(drift)
        for name in self.names:
            found = plane.store.of_cluster(DriftItem, name).drift
            assert found.findings == [], found.findings
            assert epoch_seconds(found.check_time) >= start - 1, f"{name} was not checked"
        with metered(plane) as sweep:
            plane.sweep()
        plane.cloud.interceptors.remove(with_latency)
        return Round(len(self.names), drift, sweep, len(refusals))

    def peak_bytes(self):
        """The most that one batch's invocation allocates, the emulator's answers included."""
        plane, invoke, peaks = self.plane, self.plane.invoke, []

        def traced(function, work, event):
            if event["task"] == "list":
                return invoke(function, work, event)
            if len(peaks) == TRACED_BATCHES:  # Tracing is slow, and the batches are alike.
                return DONE
            tracemalloc.start()
            try:
                return invoke(function, work, event)
            finally:
                peaks.append(tracemalloc.get_traced_memory()[1])
                tracemalloc.stop()

        plane.invoke = traced
        plane.now += 60  # For the rate limits, as these calls take no time.
        plane.scheduled_drift()
        plane.invoke = invoke
        return max(peaks)


@dataclass(frozen=True)
class Crowd:
    ready: int
    # Objects beyond what that many clusters consist of, and second operations or executions.
    duplicates: int
    throttled: int
    seconds: float


def crowd(size):
    """Five a Region, as the default quotas allow. `send` raises where SQS would give up."""
    alone = clusters.settled(clusters.in_region(clusters.REGIONS[0]))
    expected = Counter(item.type for item in alone.cloud.inventory() * size)
    plane, throttled = clusters.new_plane(Faults(throttle_share=0.2)), []

    def count_throttled(call, proceed):
        try:
            return proceed()
        except ApiError as error:
            throttled.append("throttl" in error.code.lower() or error.status in (429, 503))
            raise

    plane.cloud.interceptors.append(count_throttled)
    # Functions pause side by side, so one's pause must not move the clock of all the others.
    pauses = []
    plane.sleep = pauses.append
    requests = [
        {
            "idempotency_key": f"create-{number}",
            "action": "create_cluster",
            "cluster": f"c{number}",
            "spec": clusters.in_region(clusters.REGIONS[number // 5]),
        }
        for number in range(size)
    ]
    start = plane.now
    for request in requests:
        plane.send(request)
    for request in requests:  # Again, at moments spread over the creates' first minute.
        plane.run(latest=plane.now + 60 / size)
        plane.send(request)
    plane.run()
    seconds = plane.now - start + sum(pauses) / size
    made = Counter(item.type for item in plane.cloud.inventory())
    assert expected - made == Counter(), "something was not made"
    return Crowd(
        ready=sum(plane.cluster(request["cluster"]).state == "READY" for request in requests),
        duplicates=(made - expected).total() + plane.states.count("Finish") - size,
        throttled=sum(throttled),
        seconds=seconds,
    )
