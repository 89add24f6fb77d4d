"""Drift: how the cloud differs from what was last applied."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from hpcplane.engine.diff import differences, is_ignored
from hpcplane.engine.faults import CloudError, DeniedError
from hpcplane.engine.holdings import Holdings
from hpcplane.engine.kind import Kind, Observed, Phase, Target
from hpcplane.engine.survey import find_tagged, targets_by_kind
from hpcplane.model.resources import Incarnation
from hpcplane.model.status import Finding

Reading = Observed | Exception | None


@dataclass
class Inspection:
    findings: list[Finding] = field(default_factory=list)
    # Looking again a little later could turn an unknown into an answer.
    worth_retrying: bool = False


def inspect(fleet: Sequence[Holdings], now: float) -> dict[str, Inspection]:
    """The findings of each cluster, by uid. The clusters share a cloud, and so share reads."""
    by_uid = {holdings.owner.uid: holdings for holdings in fleet}
    inspections = {uid: Inspection() for uid in by_uid}
    targets = targets_by_kind(fleet)
    for name, kind in fleet[0].kinds.items():
        wanted = targets.get(name, [])
        for target, reading in zip(wanted, _read(kind, fleet[0].cloud, wanted), strict=True):
            incarnation = by_uid[target.owner.uid].current(target.address)
            if incarnation and incarnation.was_ready:
                _judge(inspections[target.owner.uid], kind, target, incarnation, reading, now)
        try:
            for holdings, stray in find_tagged(fleet, name):
                inspections[holdings.owner.uid].findings.append(
                    Finding(address=stray.address, kind="unexpected", field="id", actual=stray.id)
                )
        except CloudError as error:
            for inspection in inspections.values():
                _unknown(inspection, f"({name})", error)
    for uid, inspection in inspections.items():
        rules = by_uid[uid].ignore
        kept = (f for f in inspection.findings if not is_ignored(rules, f.address, f.field))
        inspection.findings = sorted(kept, key=lambda f: (f.address, f.field or ""))
    return inspections


def _read(kind: Kind[Any], cloud: Any, targets: Sequence[Target]) -> list[Reading]:
    if not targets:
        return []
    try:
        return list(kind.observe_many(cloud, targets))
    except Exception as error:
        if len(targets) == 1 or _may_pass(error):
            return [error] * len(targets)
    # One of them spoils the batch. Halve it, so that the others are still checked.
    middle = len(targets) // 2
    return _read(kind, cloud, targets[:middle]) + _read(kind, cloud, targets[middle:])


def _judge(
    inspection: Inspection,
    kind: Kind[Any],
    target: Target,
    incarnation: Incarnation,
    reading: Reading,
    now: float,
) -> None:
    address = target.address
    if isinstance(reading, Exception):
        _unknown(inspection, address, reading)
    elif reading is None and now < incarnation.settle_time:
        _unknown(inspection, address, CloudError("It is too new for its absence to be believed."))
    elif reading is None or reading.phase is Phase.DELETING:
        inspection.findings.append(Finding(address=address, kind="missing", expected=target.id))
    else:
        inspection.findings += _changes(kind, address, incarnation, reading)


def _changes(
    kind: Kind[Any], address: str, incarnation: Incarnation, observed: Observed
) -> Iterator[Finding]:
    if observed.phase is Phase.FAILED:
        yield Finding(
            address=address,
            kind="changed",
            field="health",
            expected="ready",
            actual=observed.message,
        )
    # Where an update of ours was cut short, the cloud may hold the old value or the new.
    expected = {
        name: value
        for name, value in incarnation.applied.items()
        if name not in kind.write_only
        and all(tried.get(name) == value for tried in incarnation.attempted)
    }
    for d in differences(kind, expected, observed.properties):
        yield Finding(
            address=address, kind=d.kind, field=d.field, expected=d.expected, actual=d.actual
        )


def _unknown(inspection: Inspection, address: str, error: Exception) -> None:
    inspection.findings.append(Finding(address=address, kind="unknown", actual=str(error)))
    inspection.worth_retrying |= _may_pass(error)


def _may_pass(error: Exception) -> bool:
    return isinstance(error, CloudError) and not isinstance(error, DeniedError)
