"""What a queue gives its jobs, and which jobs a change to that would harm."""

import sys
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from pydantic import Field

from hpcplane.model.base import Stored


def _exceeds(amount: int | None, limit: int | None) -> bool:
    """None is without end."""
    return limit is not None and (amount is None or amount > limit)


class ActiveJob(Stored):
    """Anyone's job that has not ended. None stands for what the scheduler does not tell."""

    # What the kind needs in order to end it.
    id: str | None = None
    # Some of it has not started: the whole job, or indexes of its array.
    waiting: bool | None = None
    user: str | None = None
    share: str | None = None
    # The folders of its node that it can see.
    folders: list[str] | None = None
    nodes: int | None = None
    # Of each node.
    vcpus: int | None = None
    memory_mib: int | None = None
    gpus: int | None = None

    def sees(self, folder: str | None) -> bool:
        if folder is None or self.folders is None:
            return True
        path = PurePosixPath(folder)
        own = map(PurePosixPath, self.folders)
        return any(path.is_relative_to(each) or each.is_relative_to(path) for each in own)


class NodeSize(Stored):
    """What one node can give a job. None sets no limit."""

    vcpus: int | None = None
    memory_mib: int | None = None
    gpus: int | None = None
    # How many such nodes the queue may have, where each size has a limit of its own.
    count: int | None = None

    def holds(self, job: ActiveJob) -> bool:
        pairs = ((job.vcpus, self.vcpus), (job.memory_mib, self.memory_mib), (job.gpus, self.gpus))
        return all(has is None or (needs or 0) <= has for needs, has in pairs)


class Provision(Stored):
    """Something that any job may rely on, such as a mount."""

    # The part of the spec that gives it, such as `spec.storage.home`.
    path: str
    # Another value is another thing. In a blueprint it may hold references.
    value: Any = None
    # Where it is on a node. A job that cannot see that does not rely on it.
    folder: str | None = None
    # A job that has started keeps it to its end, so only waiting jobs can lose it.
    kept_once_started: bool = False
    # The starts of addresses, outside the queue, whose change takes it away.
    given_by: list[str] = Field(default_factory=list)


class Offer(Stored):
    # By how a message names each, such as `the mount at /home`.
    provisions: dict[str, Provision] = Field(default_factory=dict)
    # Those that the spec makes. Other users and shares are not ours to take away.
    users: list[str] = Field(default_factory=list)
    uids: dict[str, int] = Field(default_factory=dict)
    shares: list[str] = Field(default_factory=list)
    # Empty where they are not known.
    sizes: list[NodeSize] = Field(default_factory=list)
    # Of all its nodes together.
    nodes: int | None = None
    vcpus: int | None = None

    def fits(self, job: ActiveJob) -> bool:
        nodes = job.nodes or 1
        if _exceeds(nodes, self.nodes) or _exceeds(nodes * (job.vcpus or 0), self.vcpus):
            return False
        counts = [size.count for size in self.sizes if size.holds(job)]
        return not self.sizes or None in counts or sum(filter(None, counts)) >= nodes

    def on_the_way_from(self, before: "Offer | None") -> "Offer":
        """While an update is under way: what goes may have gone, and what comes may not be here."""
        lost = Loss(before=self, after=before or Offer()).provisions
        kept = {name: each for name, each in self.provisions.items() if name not in lost}
        return self.model_copy(update={"provisions": kept})

    def largest_jobs(self) -> Iterator[ActiveJob]:
        """One for each size, with at least as many nodes as a job of that size can have."""
        counts = [size.count for size in self.sizes]
        nodes = sys.maxsize if None in counts else sum(filter(None, counts))
        for size in self.sizes:
            each = size.model_dump(exclude={"count"}).items()
            yield ActiveJob(nodes=nodes, **{k: sys.maxsize if v is None else v for k, v in each})


class Loss(Stored):
    """What a later offer lacks of an earlier one."""

    before: Offer
    after: Offer

    @property
    def provisions(self) -> dict[str, Provision]:
        now = self.after.provisions
        return {
            name: had
            for name, had in self.before.provisions.items()
            if name not in now or now[name].value != had.value
        }

    @property
    def users(self) -> list[str]:
        was, now = self.before.uids, self.after.uids
        kept = {name for name in self.after.users if was.get(name) in (None, now.get(name))}
        return sorted({*self.before.users} - kept)

    @property
    def shares(self) -> list[str]:
        return sorted({*self.before.shares} - {*self.after.shares})

    @property
    def shrinks(self) -> bool:
        """Whether some job that fitted might not fit now."""
        before, after = self.before, self.after
        if _exceeds(before.nodes, after.nodes) or _exceeds(before.vcpus, after.vcpus):
            return True
        by_size = Offer(sizes=after.sizes)
        return before.sizes != after.sizes and not all(map(by_size.fits, before.largest_jobs()))

    @property
    def takes_away(self) -> bool:
        """Whether it would harm a job of any size."""
        return bool(self.provisions or self.users or self.shares)

    def harm_to(self, job: ActiveJob) -> str | None:
        """What the job would lose. One that the scheduler says nothing of may need anything."""
        for name, lost in self.provisions.items():
            if job.sees(lost.folder) and not (lost.kept_once_started and job.waiting is False):
                return name
        # Slurm lists the job under its uid once the login node no longer knows the user.
        uids = (str((self.after.uids | self.before.uids).get(name)) for name in self.users)
        if self.users and job.user in (None, "nobody", *self.users, *uids):
            return f"the user {job.user or ', '.join(self.users)}"
        if self.shares and job.share in (None, *self.shares):
            return f"the share {job.share or ', '.join(self.shares)}"
        if job.waiting and self.before.fits(job) and not self.after.fits(job):
            return "nodes that are large enough, or enough of them"
        return None
