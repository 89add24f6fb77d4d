"""Progress on standard error: a live view on a terminal, and a line per change elsewhere."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from rich.console import Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner

from hpcplane.cli.views import show
from hpcplane.cli.views.output import Output, Part, grid, state, text
from hpcplane.client import Client, RefusedError, Submission
from hpcplane.model.status import OperationState, ResourceState, ResourceStatus

# A cluster is a few dozen items, so it is read less often than its operation.
_RESOURCE_SECONDS = 0.4


@contextmanager
def showing_progress(client: Client, out: Output, *, goes_on: bool) -> Iterator[None]:
    """`goes_on` is true if operations keep running after this command exits."""
    with ExitStack() as stack:
        live = None
        if out.notes.is_interactive:
            live = stack.enter_context(
                Live(console=out.notes, transient=True, redirect_stdout=False)
            )
        client.watcher = progress = _Progress(client, out, live)
        try:
            yield
        except KeyboardInterrupt:
            for key in progress.unfinished if goes_on else ():
                out.note(f"{key} goes on. Stop it with `hpcplane cancel {key}`.")
            raise
        finally:
            client.watcher = None


class _Progress:
    def __init__(self, client: Client, out: Output, live: Live | None) -> None:
        self._client, self._out, self._live = client, out, live
        self._spinner = Spinner("dots" if out.notes.encoding.startswith("utf") else "line")
        self._start = time.monotonic()
        self._said: dict[object, object] = {}
        self._read: dict[str, tuple[float, list[ResourceStatus]]] = {}
        self.unfinished: list[str] = []

    def __call__(self, submissions: Sequence[Submission]) -> None:
        going = [one for one in submissions if not (one.operation and one.operation.ended)]
        self.unfinished = [one.key for one in going]
        for one in submissions:
            if one.repeated and self._is_news((one.key, "repeated"), True):
                self._out.note(
                    f"The key {one.key} was already used by this same request. "
                    "Nothing new was started; this is its operation. "
                    "To ask again, give the request another key."
                )
        if self._live:
            self._live.update(self._view(going, len(submissions)))
        else:
            self._print_changes(submissions)

    def _print_changes(self, submissions: Sequence[Submission]) -> None:
        for one in submissions:
            status = _status(one)
            if one.operation and self._is_news((one.key, one.hashes), status):
                self._out.note(*status)
            cluster = one.operation and one.operation.cluster
            first_look = cluster not in self._read
            for resource in self._resources(one):
                news = self._is_news((cluster, resource.address, resource.id), resource.state)
                # Skip resources that were ready before this request started.
                if news and not (first_look and resource.state == ResourceState.READY):
                    name = f"{cluster}: {resource.address} {show.short_id(resource.id)}"
                    self._out.note(f"  {name.rstrip()} ", state(resource.state))

    def _view(self, going: Sequence[Submission], total: int) -> RenderableType:
        elapsed = f"{time.monotonic() - self._start:.0f} s"
        done = f"{total - len(going)} of {total} requests done, " if total > 1 else ""
        self._spinner.update(text=text((f"{done}{elapsed}", "dim")))
        # Limit the rows, because a view taller than the screen cannot be redrawn.
        listed = [(one, self._resources(one)) for one in going]
        tables = max(1, sum(bool(resources) for _, resources in listed))
        room = max(1, (self._out.notes.height - 3 - len(going)) // tables - 1)
        blocks: list[RenderableType] = [self._spinner]
        for one, resources in listed:
            blocks.append(text(*_status(one)))
            if resources:
                blocks.append(Padding(_resource_rows(resources, room), (0, 0, 0, 2)))
        return Group(*blocks)

    def _resources(self, one: Submission) -> list[ResourceStatus]:
        operation = one.operation
        if not operation or operation.state != OperationState.RUNNING or not operation.cluster:
            return []
        if operation.action in ("check_drift", "submit_job") or (
            one.request and one.request.dry_run
        ):
            return []
        when, resources = self._read.get(operation.cluster, (None, []))
        if when is None or time.monotonic() - when >= _RESOURCE_SECONDS:
            try:
                resources = self._client.get(operation.cluster).resources
            except RefusedError:
                resources = []  # Not stored yet, or just deleted.
            self._read[operation.cluster] = time.monotonic(), resources
        return resources

    def _is_news(self, subject: object, fact: object) -> bool:
        known, self._said[subject] = self._said.get(subject), fact
        return known != fact


def _status(one: Submission) -> list[Part]:
    if not (operation := one.operation):
        return [(one.key, "bold"), " is on the queue"]
    waiting = f", waiting for {operation.waiting_for}" if operation.waiting_for else ""
    return [(show.title(operation), "bold"), " ", state(operation.state), waiting]


def _resource_rows(resources: list[ResourceStatus], room: int) -> RenderableType:
    ready = sum(resource.state == ResourceState.READY for resource in resources)
    busy_first = sorted(resources, key=lambda resource: resource.state == ResourceState.READY)
    shown = sorted(busy_first[:room], key=lambda resource: resource.address)
    table = grid(("", "", ""), map(show.resource_row, shown))
    for column in table.columns:
        column.overflow = "ellipsis"
    table.columns[1].no_wrap = True
    return Group(table, text((f"{ready} of {len(resources)} resources ready", "dim")))
