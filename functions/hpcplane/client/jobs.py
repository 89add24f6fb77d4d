"""The client's verbs for jobs, as `client.jobs`."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

from hpcplane.client.errors import StackError, not_found
from hpcplane.client.submissions import checked_name, is_key
from hpcplane.model.base import Json
from hpcplane.model.errors import Reason, RefusedError, invalid
from hpcplane.model.explain import printable
from hpcplane.model.queries import JobLogs
from hpcplane.model.status import JobStatus, Operation
from hpcplane.store import views
from hpcplane.store.store import Store


class _Client(Protocol):
    timeout_seconds: float | None

    def submit(self, request: Json, *, wait: bool) -> Operation: ...
    def query(self, name: str, **arguments: object) -> Json: ...
    def get(self, name: str, /) -> object: ...


@dataclass(frozen=True)
class Jobs:
    """A job is named by the key of its submit_job request, or by the scheduler's id for it."""

    _client: _Client
    _store: Store
    _sleep: Callable[[float], object]
    _clock: Callable[[], float]

    def submit(
        self,
        cluster: str,
        job: Json | None = None,
        *,
        template: str | None = None,
        pipeline: str | None = None,
        key: str | None = None,
        wait: bool = True,
    ) -> Operation:
        """The operation, which ends when the scheduler has accepted the job."""
        given = {"job": job, "template": template, "pipeline": pipeline, "idempotency_key": key}
        fields = {name: value for name, value in given.items() if value is not None}
        return self._client.submit(
            {"action": "submit_job", "cluster": cluster, **fields}, wait=wait
        )

    def show(self, job: str) -> JobStatus:
        if not is_key(job):
            raise RefusedError(invalid("job", f"{printable(job)!r} is no job's key or id."))
        if found := views.read_job(self._store, job):
            return found
        keys = [alias.idempotency_key for alias in views.jobs_with_id(self._store, job)]
        if len(keys) > 1:
            message = f"Several clusters have a job {job}. Give its key: {', '.join(keys)}."
            raise RefusedError(invalid("job", message))
        if keys and (found := views.read_job(self._store, keys[0])):
            return found
        raise not_found(
            f"There is no job {job}. `hpcplane job list CLUSTER` shows those there are."
        )

    def wait(
        self,
        job: str,
        *,
        watcher: Callable[[JobStatus], None] | None = None,
        patience_seconds: float | None = None,
    ) -> JobStatus:
        """The job once it has ended, or once it has not changed for `patience_seconds`."""
        started = changed = self._clock()
        status = self.show(job)
        while True:
            if watcher:
                watcher(status)
            now, timeout = self._clock(), self._client.timeout_seconds
            if status.ended or (patience_seconds and now - changed >= patience_seconds):
                return status
            if timeout is not None and now - started >= timeout:
                message = f"Stopped waiting after {timeout:g} s. The job goes on."
                raise StackError(Reason.TIMED_OUT, message)
            self._sleep(min(5, 0.2 + (now - started) / 60))
            before, status = status, self.show(status.idempotency_key)
            changed = changed if status == before else now

    def logs(self, job: str, *, stage: str | None = None, index: int | None = None) -> JobLogs:
        """The end of its output. `index` is one of an array's, or the number of a node."""
        key = self.show(job).idempotency_key
        return JobLogs(**self._client.query("job_logs", key=key, stage=stage, index=index))

    def cancel(self, job: str, *, wait: bool = True) -> Operation:
        """The cancellation's own operation."""
        status = self.show(job)
        about = {"cluster": status.cluster, "target": status.idempotency_key}
        return self._client.submit({"action": "cancel_job", **about}, wait=wait)

    # Last, since from here on the name hides the built-in.
    def list(
        self, cluster: str, *, state: str | None = None, limit: int | None = None
    ) -> builtins.list[JobStatus]:
        """Newest first. Jobs that went straight to the scheduler are not among them."""
        jobs = views.list_jobs(self._store, checked_name(cluster))
        found = list(islice((job for job in jobs if state in (None, job.state)), limit))
        if not found and not any(views.read_history(self._store, cluster)):
            self._client.get(cluster)
        return found
