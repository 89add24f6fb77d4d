"""Jobs that cannot be seen. They may exist, so only `running_jobs: end` lets a change proceed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hpcplane.engine.faults import DeniedError
from hpcplane.engine.kind import JobHolder, Observed, Target
from hpcplane.model.errors import Reason


class UnseenError(DeniedError):
    def __init__(self, why: str) -> None:
        self.why = why.rstrip(".")
        super().__init__(
            f"What runs on its nodes cannot be seen, and so cannot be waited for: {self.why}. "
            "Once you know that nothing would be lost, send the change with running_jobs: end. "
            "In place of a repair, which ends no job, send apply_cluster.",
            reason=Reason.JOBS_RUNNING,
        )


@contextmanager
def reading_jobs() -> Iterator[None]:
    """Turns a DeniedError inside the block into an UnseenError."""
    try:
        yield
    except UnseenError:
        raise
    except DeniedError as denial:
        raise UnseenError(str(denial)) from denial


def require_sight(kind: JobHolder[Any], cloud: Any, target: Target, observed: Observed) -> None:
    with reading_jobs():
        why = kind.blind_spot(cloud, target, observed)
    if why:
        raise UnseenError(why)


def jobs_in_the_way(
    kind: JobHolder[Any], cloud: Any, target: Target, observed: Observed, *, ending: bool
) -> int:
    """The number of jobs to wait for, or to end, before the target changes. Raises UnseenError if
    there may be hidden ones, unless `ending` is set."""
    try:
        with reading_jobs():
            jobs = kind.active_jobs(cloud, target, observed)
    except UnseenError:
        if ending:
            return 0
        raise
    if not (jobs or ending):
        require_sight(kind, cloud, target, observed)
    return jobs
