"""Drift: how the cloud differs from what was last applied, and what could not be read."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hpcplane.engine.blueprint import Blueprint
from hpcplane.engine.diff import Difference, differences, is_ignored
from hpcplane.engine.faults import CloudError, DeniedError
from hpcplane.engine.inventory import Inventory
from hpcplane.engine.kind import CloudT, Kind, Observed, Phase, Target
from hpcplane.engine.plan import plan
from hpcplane.engine.prerequisites import Prerequisite, problems_of
from hpcplane.engine.survey import find_tagged, targets_by_kind
from hpcplane.model.base import Json
from hpcplane.model.errors import Reason
from hpcplane.model.resources import Incarnation
from hpcplane.model.status import FieldChange, Finding

Reading = Observed | Exception | None


class Audited(Kind[CloudT]):
    """A kind that can be made unusable by a setting that we do not manage."""

    @abstractmethod
    def audit(self, cloud: CloudT, id_: str) -> dict[str, tuple[str, str]]:
        """By setting: what the cluster needs, and what is wrong. Only drift checks call this."""


@dataclass
class Inspection:
    # Differences from what was last applied, which a repair may undo.
    drifted: list[Finding] = field(default_factory=list)
    # What needs a person: a failed request, or a setting that we do not manage.
    manual: list[Finding] = field(default_factory=list)
    # By address. `(kind)` stands for a search by tag, and `*` for the whole cluster.
    unread: dict[str, Exception] = field(default_factory=dict)
    # The addresses at which the service has a newer image.
    outdated: list[str] = field(default_factory=list)

    @property
    def worth_retrying(self) -> bool:
        return "*" in self.unread or any(map(_is_transient, self.unread.values()))


def inspect(fleet: Sequence[Inventory], now: float) -> dict[str, Inspection]:
    """The findings of each cluster, by uid. The clusters share a cloud, and so share reads."""
    by_uid = {inventory.owner.uid: inventory for inventory in fleet}
    inspections = {uid: Inspection() for uid in by_uid}
    targets, cloud = targets_by_kind(fleet), fleet[0].cloud
    for name, kind in fleet[0].kinds.items():
        wanted = targets.get(name, [])
        audits: dict[str, dict[str, tuple[str, str]]] = {}  # Clusters may share an object.
        for target, reading in zip(wanted, _read(kind, cloud, wanted), strict=True):
            inspection, address = inspections[target.owner.uid], target.address
            incarnation = by_uid[target.owner.uid].current(address)
            if not (incarnation and incarnation.was_ready):
                continue
            try:
                observed = _judge(inspection, kind, address, incarnation, reading, now)
                if observed and isinstance(kind, Audited):
                    if observed.id not in audits:
                        audits[observed.id] = kind.audit(cloud, observed.id)
                    found = audits[observed.id].items()
                    inspection.manual += (_changed(address, key, *both) for key, both in found)
            except Exception as error:
                inspection.unread[address] = error
        try:
            for inventory, orphan in find_tagged(fleet, name):
                inspections[inventory.owner.uid].drifted.append(
                    Finding(address=orphan.address, kind="unexpected", field="id", actual=orphan.id)
                )
        except Exception as error:
            for inspection in inspections.values():
                inspection.unread[f"({name})"] = error
    for uid, inspection in inspections.items():
        inventory = by_uid[uid]
        inspection.drifted = _not_ignored(inventory, inspection.drifted)
        inspection.manual = _not_ignored(inventory, inspection.manual)
        unread = inspection.unread.items()
        inspection.unread = {a: e for a, e in unread if not is_ignored(inventory.ignore, a, None)}
    return inspections


def add_unfinished(
    inspection: Inspection, inventory: Inventory, unfinished: Collection[str], blueprint: Blueprint
) -> None:
    """Add what failed requests left undone."""
    explained = {finding.address for finding in inspection.drifted}
    explained |= {finding.address for finding in inspection.manual if finding.kind == "missing"}
    findings, planned = [], plan(inventory, blueprint)
    for address in set(unfinished) - explained:
        record, current = inventory.records.get(address), inventory.current(address)
        cause = record.failure.message if record and record.failure else None
        if record and record.deferred:  # It only waits for jobs.
            continue
        if address not in blueprint.resources:
            left = (old.id for old in (record.live() if record else ()) if old.id and old.owned)
            findings += [Finding(address=address, kind="unexpected", actual=id_) for id_ in left]
        elif not (current and current.id):
            findings.append(Finding(address=address, kind="missing", actual=cause))
        elif cause or not current.was_ready:
            findings.append(_changed(address, "health", "ready", cause or "not finished"))
        elif address in planned:  # Its values stay out, since they may hold a secret.
            findings.append(_changed(address, "spec", "carried out", "not finished"))
    inspection.manual += _not_ignored(inventory, findings)


def add_prerequisites(
    inspections: Mapping[str, Inspection], fleet: Sequence[tuple[Inventory, list[Prerequisite]]]
) -> None:
    """Add what the clusters use and do not own, under the spec's field. No repair restores it,
    nor undoes the drift that needs it."""
    owners = {id(each): inventory for inventory, used in fleet for each in used}
    watched = [
        each
        for inventory, used in fleet
        for each in used
        if not each.once and (each.in_drift or _needing(inspections[inventory.owner.uid], each))
    ]
    for each, problem in problems_of(fleet[0][0].cloud, watched) if watched else ():
        inventory, address = owners[id(each)], each.path.removeprefix("spec.")
        inspection = inspections[inventory.owner.uid]
        if isinstance(problem, CloudError):
            if each.in_drift and not is_ignored(inventory.ignore, address, None):
                inspection.unread[address] = problem
            continue
        stuck = _needing(inspection, each)
        inspection.manual += (f for f in inspection.drifted if f.address in stuck)
        inspection.drifted = [f for f in inspection.drifted if f.address not in stuck]
        finding = _changed(address, "health", "usable", problem.message)
        if problem.reason is Reason.NOT_FOUND:
            finding = Finding(
                address=address, kind="missing", expected=each.id, actual=problem.message
            )
        if each.in_drift and finding not in inspection.manual:
            inspection.manual += _not_ignored(inventory, [finding])


def _needing(inspection: Inspection, prerequisite: Prerequisite) -> set[str]:
    """The drifted addresses that cannot be repaired without it."""
    return {
        f.address
        for f in inspection.drifted
        if (needs := prerequisite.users.get(f.address)) and f.field != "id"
        if f.field in (None, "health")
        or needs(FieldChange(name=f.field or "", before=f.actual, after=f.expected))
    }


def _not_ignored(inventory: Inventory, findings: list[Finding]) -> list[Finding]:
    return [f for f in findings if not is_ignored(inventory.ignore, f.address, f.field)]


def _read(kind: Kind[Any], cloud: Any, targets: Sequence[Target]) -> list[Reading]:
    if not targets:
        return []
    try:
        return list(kind.observe_many(cloud, targets))
    except Exception as error:
        if len(targets) == 1 or _is_transient(error):
            return [error] * len(targets)
    # One target may have failed the whole batch. Halve it, so that the others are still checked.
    middle = len(targets) // 2
    return _read(kind, cloud, targets[:middle]) + _read(kind, cloud, targets[middle:])


def _judge(
    inspection: Inspection,
    kind: Kind[Any],
    address: str,
    incarnation: Incarnation,
    reading: Reading,
    now: float,
) -> Observed | None:
    """Add a reading's findings to the inspection. Returns the reading if the object exists."""
    if isinstance(reading, Exception):
        inspection.unread[address] = reading
    elif reading is None and now < incarnation.settle_time:
        inspection.unread[address] = CloudError("It is too new for its absence to be believed.")
    elif reading is None or reading.phase is Phase.DELETING:
        found = inspection.drifted if incarnation.owned else inspection.manual
        found.append(Finding(address=address, kind="missing", expected=incarnation.id))
    elif reading.phase is Phase.EXPIRED:
        inspection.manual.append(_changed(address, "health", "ready", reading.message))
    else:
        unchecked = kind.write_only | kind.set_once | kind.create_only
        expected = {k: v for k, v in incarnation.applied.items() if k not in unchecked}
        hidden = expected.keys() & reading.unreadable
        if reading.phase is not Phase.READY:  # It may show only some of its properties.
            hidden |= expected.keys() - reading.properties
        if hidden and reading.phase is not Phase.FAILED:
            inspection.unread[address] = _unreadable(reading, sorted(hidden))
        if reading.outdated:
            inspection.outdated.append(address)
        shown = {name: value for name, value in expected.items() if name not in hidden}
        inspection.drifted += _changes(kind, address, shown, incarnation.attempted, reading)
        return reading
    return None


def _unreadable(observed: Observed, names: list[str]) -> DeniedError:
    changing = f"It is being changed ({observed.message or 'pending'})."
    causes = dict.fromkeys(observed.unreadable.get(name, changing) for name in names)
    return DeniedError(f"Could not read {', '.join(names)}. {' '.join(causes)}")


def _changes(
    kind: Kind[Any], address: str, expected: Json, attempted: list[Json], observed: Observed
) -> Iterator[Finding]:
    if observed.phase is Phase.FAILED or observed.update_failed:
        yield _changed(address, "health", "ready", observed.message)
    # Where an update of ours was cut short, the cloud may hold the old value or the new.
    others = [
        [*map(_seen, differences(kind, expected | tried, observed.properties))]
        for tried in attempted
    ]
    for d in differences(kind, expected, observed.properties):
        if all(_seen(d) in other for other in others):
            yield Finding(
                address=address, kind=d.kind, field=d.field, expected=d.expected, actual=d.actual
            )


def _seen(found: Difference) -> tuple[str, Any, Any]:
    return found.field, found.actual, found.expected if found.kind == "missing" else None


def _changed(address: str, name: str, expected: str, actual: str) -> Finding:
    return Finding(address=address, kind="changed", field=name, expected=expected, actual=actual)


def _is_transient(error: Exception) -> bool:
    return isinstance(error, CloudError) and not isinstance(error, DeniedError)
