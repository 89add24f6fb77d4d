"""A drift check's result, written for people."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hpcplane.cli.views.output import Output, moment, value

if TYPE_CHECKING:
    from hpcplane.model.status import Drift


_VERDICTS = {
    "in_sync": ("No drift found", "green"),
    "drifted": ("Drift found", "red"),
    "unknown": ("Drift unknown: the check could not read everything", "yellow"),
}


def summary(shown: Drift) -> str:
    """For one cell of a table: `none`, `2 findings`, `unknown (3 unread)`."""
    unread = sum(finding.kind == "unknown" for finding in shown.findings)
    known = len(shown.findings) - unread
    words = {"in_sync": "none", "unknown": "unknown"}.get(shown.status)
    words = words or f"{known} finding{'' if known == 1 else 's'}"
    return f"{words} ({unread} unread)" if unread else words


def brief(shown: Drift) -> tuple[str, str]:
    """The summary and its colour."""
    return summary(shown), _VERDICTS[shown.status][1]


def drift(out: Output, shown: Drift) -> None:
    out.line(_VERDICTS[shown.status], f" at {moment(shown.check_time)} UTC.")
    for finding in shown.findings:
        field = f": {finding.field}" if finding.field else ""
        out.line((f"  {finding.kind:<10} ", "yellow"), finding.address, field)
        for label in ("expected", "actual", "changed_by"):
            if (found := getattr(finding, label)) is not None:
                is_cause = label == "actual" and finding.kind in ("unknown", "missing")
                title = "cause" if is_cause else label.replace("_", " ")
                out.line((f"    {title:<10} ", "dim"), value(found))
    if shown.repair_stopped:
        out.line(("Automatic repair has stopped: ", "red"), shown.repair_stopped)
