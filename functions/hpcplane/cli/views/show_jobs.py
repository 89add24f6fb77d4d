"""Jobs, verifications and triggers, written for people."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from hpcplane.cli.views.output import Output, Part, state

if TYPE_CHECKING:
    from hpcplane.model.status import Cluster, JobStatus


def headline(shown: JobStatus) -> list[Part]:
    sort = f"Pipeline {shown.pipeline}" if shown.pipeline else "Job"
    return [(f"{sort} ", "bold"), state(shown.state), (f"  key {shown.idempotency_key}", "dim")]


def job(out: Output, shown: JobStatus) -> None:
    out.line(*headline(shown))
    if shown.reason:
        out.line(f"  {shown.reason}")
    facts = {
        "cluster": shown.cluster,
        "queue": shown.queue,
        "template": shown.template,
        "id": shown.job_id,
        "indexes": ", ".join(f"{count} {name.lower()}" for name, count in shown.counts.items()),
        "exit code": shown.exit_code,
    }
    for label, fact in facts.items():
        if fact not in (None, ""):
            out.line((f"  {label + ':':<11}", "dim"), str(fact))
    if shown.stages:
        rows = ((f"  {each.name}", state(each.state), each.job_id) for each in shown.stages)
        out.table(("  STAGE", "STATE", "ID"), rows)


def noting_changes(out: Output) -> Callable[[JobStatus], None]:
    """A watcher that prints each change of a job's state. The caller prints the final state."""
    said: dict[str, list[Part]] = {}

    def note(shown: JobStatus) -> None:
        stages = (f"  stage {each.name}" for each in shown.stages if not each.ended)
        line = [*headline(shown), next(stages, "")]
        if not shown.ended and said.get(shown.idempotency_key) != line:
            said[shown.idempotency_key] = line
            out.note(*line)

    return note


def automation(out: Output, cluster: Cluster) -> None:
    if cluster.verification or cluster.triggers:
        out.line()
    for queue, trial in cluster.verification.items():
        out.line(f"Verification of queue {queue} ", state(trial.state), _why(trial.reason))
    for name, trigger in cluster.triggers.items():
        out.line(f"Trigger {name} ", state(trigger.state), _why(trigger.reason))


def _why(reason: str | None) -> str:
    return f": {reason}" if reason else ""
