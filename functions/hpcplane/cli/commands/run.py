"""`hpcplane run`: requests in a sandbox that lasts only as long as the command."""

from __future__ import annotations

import shlex
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

from hpcplane.cli.arguments import Commands, UsageError, add_files
from hpcplane.cli.commands.local import add_faults, add_slurm
from hpcplane.cli.context import Context, Exit
from hpcplane.cli.outcome import exit_code
from hpcplane.cli.views import show, show_jobs

if TYPE_CHECKING:
    from hpcplane.client import Client
    from hpcplane.model.status import JobStatus

# A job in the sandbox takes seconds. One that stands still past a sweep is shown as it is.
_PATIENCE_SECONDS = 90


def register(commands: Commands) -> None:
    parser = commands.add(
        "run",
        run,
        "try requests in a throwaway sandbox, with no cloud account",
        "run events/create-cluster.json",
        "run events/create-cluster.json events/add-queue.json --json",
    )
    add_files(parser)
    add_faults(parser)
    add_slurm(parser)


def run(context: Context) -> Exit:
    from hpcplane.client.stack import Stack
    from hpcplane.client.submissions import in_waves
    from hpcplane.sandbox import local

    out = context.out
    if "stack" in context.options:
        raise UsageError("`run` always uses a throwaway sandbox. For a stack, use `submit`.")
    requests = context.requests()
    with ExitStack() as cleanup:
        with out.busy("Starting a sandbox..."):
            starting = local.throwaway(faults=context.options.faults, slurm=context.options.slurm)
            sandbox = cleanup.enter_context(starting)
        stack, operations = Stack.in_sandbox(sandbox), []
        jobs: dict[str, JobStatus] = {}
        waves = list(in_waves(requests))
        for wave, following in zip(waves, [*waves[1:], None], strict=True):
            with context.following(stack) as client:
                operations += client.submit_all(wave)
            # Jobs end before the next change, which might be the cluster's deletion.
            if following is None or following[0].action not in ("submit_job", "cancel_job"):
                jobs |= _finish_jobs(context, client)
        clusters = client.list()
    out.document(operations)
    for cluster in clusters:
        show.cluster(out, cluster)
        out.line()
    for operation in operations:
        show.operation(out, operation)
    for job in jobs.values():
        show_jobs.job(out, job)
    out.line("The sandbox has stopped. Nothing was made in a real account.")
    files = shlex.join(context.options.files)
    steps = {
        "hpcplane local up": "start a sandbox that stays",
        f"hpcplane plan {files}": "see what would be made, and billed",
        f"hpcplane submit {files}": "make it there",
    }
    show.next_steps(out, steps)
    failed = any(job.state not in ("SUCCEEDED", "CANCELLED") for job in jobs.values())
    return Exit.FAILED if failed else exit_code(operations)


def _finish_jobs(context: Context, client: Client) -> dict[str, JobStatus]:
    """Follow every job to their end, those that verify queues too."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline and any(
        cluster.reconciling and (cluster.spec["verify"] or cluster.spec["triggers"])
        for cluster in client.list()
    ):
        time.sleep(0.2)
    listed = [job for one in client.list() for job in client.jobs.list(one.name)]
    watcher = show_jobs.noting_changes(context.out)
    return {
        key: client.jobs.wait(key, watcher=watcher, patience_seconds=_PATIENCE_SECONDS)
        for key in (job.idempotency_key for job in reversed(listed))
    }
