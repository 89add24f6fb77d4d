"""SIGKILL a tool during a create, let it try again, and count what is in the cloud."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from benchmarks.versus.ours import Hpcplane
from benchmarks.versus.terraform import Terraform
from benchmarks.versus.watched import WatchedCloud

POINTS = 12
# A recovery is mostly waiting, so several run side by side.
SANDBOXES = 3


@dataclass(frozen=True)
class Outcome:
    ended_well: bool
    # Resources beyond what an undisturbed create makes, by type.
    duplicates: Counter
    # Resources in the cloud of which the tool has no record.
    orphans: list[str]

    @property
    def recovered(self):
        return self.ended_well and not self.duplicates and not self.orphans


def points(calls):
    """The numbers of the calls that end 1/13, 2/13 and so on of an undisturbed create."""
    return [round(calls * point / (POINTS + 1)) for point in range(1, POINTS + 1)]


def orphans(tool):
    # One tool knows a Batch resource by its ARN, and the other by the name at its end.
    known = {key.rpartition("/")[2] for key in tool.known_ids()}
    return [item.type for item in tool.cloud.inventory() if item.id.rpartition("/")[2] not in known]


def killed_at(tool, call, census, *, runs_again):
    tool.cloud.empty()
    killed = tool.cloud.at_call(call, tool.kill)
    succeeded = tool.try_create()
    if not killed.is_set():
        raise RuntimeError(f"{type(tool).__name__} ended before its call {call}")
    if runs_again:
        succeeded = tool.try_create()
    assert not tool.cloud.lacking, tool.cloud.lacking
    found = tool.cloud.census()
    return Outcome(succeeded and found >= census, found - census, orphans(tool))


def both(our_calls, their_calls, census, initialised):
    """The outcomes of hpcplane and of Terraform. `initialised` is a Terraform to copy."""

    def ours(calls):
        with WatchedCloud() as cloud, Hpcplane(cloud) as tool:
            return [killed_at(tool, call, census, runs_again=False) for call in calls]

    def theirs(call):
        with WatchedCloud() as cloud, Terraform(cloud, like=initialised) as tool:
            return killed_at(tool, call, census, runs_again=True)

    with ThreadPoolExecutor(SANDBOXES + POINTS) as pool:
        lanes = pool.map(ours, [points(our_calls)[lane::SANDBOXES] for lane in range(SANDBOXES)])
        their_outcomes = pool.map(theirs, points(their_calls))
        return [outcome for lane in lanes for outcome in lane], list(their_outcomes)
