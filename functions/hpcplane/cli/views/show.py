"""The contract's objects, written for people."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from typing import TYPE_CHECKING, Any

from hpcplane.cli.views.output import Output, Part, moment, state, value
from hpcplane.cli.views.show_drift import drift
from hpcplane.cli.views.show_jobs import automation

if TYPE_CHECKING:
    from hpcplane.model.errors import Error
    from hpcplane.model.footprint import Footprint
    from hpcplane.model.status import Change, Cluster, Operation, ResourceStatus

_EFFECTS = {
    "ends_sessions": "ends login sessions",
    "replaces_nodes": "replaces nodes",
    "ends_jobs": "ends any jobs that rely on it",
    "deletes_data": "deletes data",
    "irreversible": "is irreversible",
    "scheduler_unavailable": "makes the scheduler unavailable for a while",
}
_MARKS = {
    "create": ("+", "green"),
    "update": ("~", "yellow"),
    "replace": ("!", "magenta"),
    "delete": ("-", "red"),
    "retain": ("=", "cyan"),
}


def errors(write: Callable[..., None], found: Iterable[Error], indent: str = "") -> None:
    for error in found:
        place = ":".join(str(p) for name in ("file", "line") if (p := getattr(error, name, None)))
        where = "".join(f"{part}: " for part in (place, error.path) if part)
        first, *more = error.message.splitlines() or [""]
        label = "error" if place or error.reason == "USAGE" else error.reason
        write(indent, (f"{label}: ", "red"), (where, "bold"), first)
        for line in more:
            write(f"{indent}  {line}")


def title(operation: Operation) -> str:
    dry_run = "(dry run)" if "changes" in (operation.result or {}) and not operation.error else ""
    return " ".join(filter(None, [operation.action or "request", operation.cluster, dry_run]))


def operation(out: Output, shown: Operation) -> None:
    """Its outcome. The cluster's outputs are left to `outputs`."""
    from hpcplane.model.footprint import Footprint
    from hpcplane.model.resources import PINNED
    from hpcplane.model.status import Change, Drift

    took = f" in {duration(shown)}" if shown.end_time and shown.state != "REJECTED" else ""
    key = (f"  key {shown.idempotency_key}", "dim")
    out.line((title(shown), "bold"), " ", state(shown.state), took, key)
    if shown.waiting_for:
        out.line(f"  Waiting for {shown.waiting_for}")
    if shown.error:
        errors(out.line, shown.error.all(), "  ")
    result = shown.result or {}
    if shown.action == "submit_job" and "job_id" in result:
        out.line(f"  Accepted on queue {result.get('queue')} as job {result['job_id']}")
    if retained := result.get("retained"):
        out.line(f"  Storage kept, with its data: {', '.join(retained)}")
    if left := result.get("left_with"):
        out.line(f"  Left for retained storage, to delete after it: {', '.join(left)}")
    for each in result.get("left_behind", ()):
        if each["reason"] not in (None, PINNED):
            out.line(f"  {each['id']} was not deleted: {each['reason']}")
    if draining := result.get("draining"):
        out.line(f"  Left to finish their jobs: {', '.join(draining)}")
    if "changes" in result:
        footprints = [Footprint(**result["footprint"])] if "footprint" in result else []
        changes(out, [Change.model_validate(change) for change in result["changes"]], footprints)
    warnings(out, result.get("warnings", ()))
    if result.get("drift"):
        drift(out, Drift.model_validate(result["drift"]))


def cluster(out: Output, shown: Cluster) -> None:
    spec = shown.spec
    facts = f"  {spec.get('provider')} {spec.get('region')}, generation {shown.generation}"
    out.line((f"Cluster {shown.name} ", "bold"), state(shown.state), facts)
    if spec.get("description"):
        out.line(spec["description"])
    out.line((f"uid {shown.uid}, created {moment(shown.create_time)} UTC", "dim"))
    if shown.expire_time:
        out.line((f"It will be deleted at {moment(shown.expire_time)} UTC.", "yellow"))
    if shown.outdated:
        out.line(("There are newer boot programs or images. refresh_nodes takes them.", "yellow"))
    if shown.resources:
        out.line()
        out.table(("RESOURCE", "STATE", "ID"), map(resource_row, shown.resources))
    for resource in shown.resources:
        if resource.error:
            errors(out.line, [resource.error.model_copy(update={"path": resource.address})])
    outputs(out, shown.name, shown.outputs)
    automation(out, shown)
    if shown.drift:
        out.line()
        drift(out, shown.drift)


def resource_row(resource: ResourceStatus) -> tuple[Part, ...]:
    return resource.address, state(resource.state), short_id(resource.id)


def outputs(out: Output, cluster_name: str, values: Mapping[str, Any]) -> None:
    if values:
        out.line()
        out.line((f"Outputs of {cluster_name}", "bold"))
        _tree(out, values, "  ")


def _tree(out: Output, values: Mapping[str, Any], indent: str) -> None:
    """Not a table, so that a long ARN stays in one piece to be copied."""
    for name, inner in values.items():
        label = (f"{indent}{name}:", "dim")
        if inner in (None, [], {}):
            continue
        if isinstance(inner, dict):
            out.line(label)
            _tree(out, inner, indent + "  ")
        elif isinstance(inner, list) and isinstance(inner[0], dict):
            out.line(label)
            for item in inner:
                pairs = (f"{key} {_bare(part)}" for key, part in item.items() if part)
                out.line(f"{indent}  - {', '.join(pairs)}")
        else:
            out.line(label, " ", _bare(inner))


def changes(out: Output, planned: Sequence[Change], footprints: Sequence[Footprint] = ()) -> None:
    billed = {(f.cluster, charge.address) for f in footprints for charge in f.billed_when_idle}
    for name, of_cluster in groupby(planned, lambda change: change.cluster):
        out.line((f"Cluster {name}", "bold"))
        for change in of_cluster:
            mark, style = _MARKS[change.action]
            warning = ("  DESTRUCTIVE" if change.destructive else "", "bold red")
            cost = ("  billed when idle" if (name, change.address) in billed else "", "yellow")
            out.line((f"  {mark} {change.action:<7} ", style), change.address, warning, cost)
            if change.effects:
                out.line((f"      {effects(change)}", "yellow"))
            for field in change.fields if change.action in ("update", "replace") else ():
                out.line(f"      {field.name}: {value(field.before)} -> {value(field.after)}")
        out.line()
    for each in footprints:
        footprint(out, each)
    counts = {action: sum(change.action == action for change in planned) for action in _MARKS}
    totals = [f"{count} to {action}" for action, count in counts.items() if count]
    if destructive := sum(change.destructive for change in planned):
        totals.append(f"{destructive} destructive")
    out.line(f"Plan: {', '.join(totals)}." if planned else "No changes.")


def effects(change: Change) -> str:
    return f"This {', '.join(_EFFECTS.get(effect, effect) for effect in change.effects)}."


def warnings(out: Output, texts: Iterable[str]) -> None:
    for text in texts:
        out.line(("Warning: ", "bold yellow"), text)


def footprint(out: Output, shown: Footprint) -> None:
    if shown.billed_when_idle:
        out.line((f"Billed for {shown.cluster} even when no job runs", "bold"))
        rows = ((f"  {charge.address}", charge.what) for charge in shown.billed_when_idle)
        out.table(("  RESOURCE", "WHAT"), rows)
        out.line()
    elif shown.machines:
        out.line((f"Nothing of {shown.cluster}'s own is billed while no job runs", "bold"))
        out.line()
    if shown.machines:
        out.line((f"The most that {shown.cluster} can reach", "bold"))
        sizes = [(each.name, each.max_vcpus, each.max_gpus) for each in shown.machines]
        if len(sizes) > 1:
            sizes.append(("in all", shown.max_vcpus, shown.max_gpus))
        out.table(
            ("  MACHINES", "VCPUS", "GPUS"),
            ((f"  {name}", _number(vcpus), _number(gpus)) for name, vcpus, gpus in sizes),
        )
        for note in shown.notes:
            out.line((f"  {note}", "dim"))
        out.line()


def _number(number: int | None) -> str:
    return "unknown" if number is None else f"{number:,}"


def _bare(shown: Any) -> str:
    if isinstance(shown, list):
        return ", ".join(map(_bare, shown))
    return shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)


def short_id(identifier: str | None) -> str:
    """An ARN's last part, which is the resource's name."""
    identifier = identifier or ""
    return identifier.rpartition("/")[2] if identifier.startswith("arn:") else identifier


def duration(of: Operation) -> str:
    if not of.end_time:
        return ""
    elapsed = datetime.fromisoformat(of.end_time) - datetime.fromisoformat(of.create_time)
    return length_of_time(elapsed.total_seconds())


def length_of_time(total_seconds: float) -> str:
    minutes, seconds = divmod(round(total_seconds), 60)
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def next_steps(out: Output, steps: Mapping[str, str]) -> None:
    """Commands, each with what it is for."""
    if steps:
        out.line()
        out.line(("Next", "bold"))
        width = min(44, max(map(len, steps)))
        for command, purpose in steps.items():
            out.line((f"  {command:<{width}}", "cyan"), (f"  # {purpose}", "dim"))
