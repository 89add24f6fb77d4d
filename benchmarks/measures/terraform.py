"""The same cluster built, grown, checked, deleted and interrupted with Terraform and with us."""

import time
from dataclasses import dataclass
from statistics import median

from benchmarks.rows import Row
from benchmarks.versus import kills, terraform
from benchmarks.versus.ours import Hpcplane
from benchmarks.versus.watched import WatchedCloud, silent_seconds

ORDER = 20
# Terraform lives once: that takes minutes, most of them fixed.
OUR_LIVES = 3
CREATE, ADD, DELETE = "Create", "Add a queue", "Delete, at 10 queues"
DRIFT = {1: "Drift check at 1 queue", 10: "Drift check at 10 queues"}


@dataclass(frozen=True)
class Timing:
    seconds: float
    silent_seconds: float
    calls: int


def timed(cloud, command, *arguments):
    cloud.timeline.clear()
    start = time.monotonic()
    command(*arguments)
    return Timing(time.monotonic() - start, silent_seconds(cloud.timeline), len(cloud.timeline))


def life(tool):
    """The timing of each command, and what the create made."""
    cloud = tool.cloud
    cloud.empty()
    timings = {CREATE: timed(cloud, tool.create)}
    census = cloud.census()
    assert not kills.orphans(tool), kills.orphans(tool)
    timings[DRIFT[1]] = timed(cloud, tool.check_drift)
    timings[ADD] = timed(cloud, tool.add_queues, ["cpu1"])
    tool.add_queues([f"cpu{number}" for number in range(2, 10)])
    assert cloud.census()["job_queue"] == 10
    timings[DRIFT[10]] = timed(cloud, tool.check_drift)
    timings[DELETE] = timed(cloud, tool.delete)
    assert not cloud.census(), cloud.census()
    assert not cloud.lacking, cloud.lacking
    return timings, census


def typical(lives):
    """The median time, and the fewest calls: a scheduled sweep may add some of its own."""
    return {
        name: Timing(
            median(each[name].seconds for each in lives),
            median(each[name].silent_seconds for each in lives),
            min(each[name].calls for each in lives),
        )
        for name in lives[0]
    }


def faster(measure, ours, theirs, target):
    ratio = theirs / ours
    figure = f"{ours:.1f} s against {theirs:.1f} s: {ratio:.1f} times faster"
    return Row(measure, figure, f"{target} times", ratio >= target)


def speed_rows(ours, theirs):
    for name in (CREATE, ADD, DELETE):
        our, their = ours[name], theirs[name]
        yield faster(f"{name}, against Terraform", our.seconds, their.seconds, 10)
        unwaited = their.seconds - their.silent_seconds
        yield faster("The same, with its waits taken out", our.seconds, unwaited, 3)
    for name in DRIFT.values():
        measure = f"{name}, against `terraform plan`"
        yield faster(measure, ours[name].seconds, theirs[name].seconds, 5)
    our, their = ours[ADD].calls, theirs[ADD].calls
    measure = "Cloud calls for `add_queue`, against Terraform's"
    yield Row(measure, f"{our} against {their}", "under half", our < their / 2)
    for name in (CREATE, *DRIFT.values(), DELETE):
        yield Row(
            f"Cloud calls: {name.lower()}", f"{ours[name].calls} against {theirs[name].calls}"
        )


def damage(outcomes):
    return (
        f"{sum(each.recovered for each in outcomes)} of {len(outcomes)} recovered; "
        f"{sum(not each.ended_well for each in outcomes)} failed, "
        f"{sum(each.duplicates.total() for each in outcomes)} duplicates, "
        f"{sum(len(each.orphans) for each in outcomes)} orphans"
    )


def rows():
    if not terraform.installation():
        yield terraform.ABSENT
        return
    with WatchedCloud() as cloud, Hpcplane(cloud) as tool:
        _warming_up, *lives = (life(tool) for _ in range(1 + OUR_LIVES))
    ours, census = typical([timings for timings, _ in lives]), lives[0][1]
    with WatchedCloud() as cloud, terraform.Terraform(cloud) as tool:
        theirs, their_census = life(tool)
        assert their_census == census, f"cluster.tf makes {their_census}, and we make {census}"
        yield Row("Compared with", f"{tool.versions()}; {census.total()} resources each")
        yield from speed_rows(ours, theirs)
        our_ends, their_ends = kills.both(ours[CREATE].calls, theirs[CREATE].calls, census, tool)
    yield Row(
        "SIGKILL during a create, then no command",
        damage(our_ends),
        f"{kills.POINTS} of {kills.POINTS}",
        all(each.recovered for each in our_ends),
    )
    yield Row("The same for Terraform, then `apply` again", damage(their_ends))
