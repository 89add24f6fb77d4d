"""The drift matrix: each managed property changed, and each resource deleted, behind our back."""

import pytest

from hpcplane.model.backends import backends
from hpcplane.providers import load_provider
from tests.backends import drift_injections, scenarios
from tests.trust.forking import in_child
from tests.trust.life import CLUSTER, Life

REMOVE = "remove"


def of_backend(backend):
    return [scenario for scenario in scenarios() if scenario.backend == backend]


def label(backend):
    return "+".join(dict.fromkeys([backend, *(scenario.name for scenario in of_backend(backend))]))


def ways_to_drift(kind, incarnation):
    """By property, with REMOVE for the whole. Text where the cloud offers no way."""
    known = drift_injections()[kind.name]
    managed = incarnation.applied.keys() - kind.write_only
    unexplained = managed - known.change.keys() - kind.replace_on
    assert not unexplained, f"{kind.name} has no injected drift for {unexplained}"
    return {REMOVE: known.remove} | {name: known.change[name] for name in managed & {*known.change}}


def found_and_mended(life, address, incarnation, name, inject):
    """False if this injected drift does not apply to this resource."""
    plane = life.plane
    if inject(plane, incarnation) is False:
        return False
    plane.now += 900
    findings = plane.drift(CLUSTER).findings
    unread = {finding.address for finding in findings if finding.kind == "unknown"}
    # Slurm's accounts are read on a login node, which these changes can take away.
    no_login = address in ("cluster.login_group", "cluster.pcs_cluster")
    assert unread <= ({"cluster.slurm_accounts"} if no_login else set()), findings
    here = [finding for finding in findings if finding.address == address]
    if name == REMOVE:
        assert [(f.kind, f.field) for f in here if not f.field] == [("missing", None)], findings
    else:
        assert name in {(finding.field or "").partition(".")[0] for finding in here}, findings
    repair = plane.submit({"action": "repair_cluster", "cluster": CLUSTER})
    if reason := drift_injections()[incarnation.kind].refused.get(name):
        assert repair.state == "FAILED"
        assert reason in {error.reason for error in repair.error.all()}, repair.error
    else:
        assert repair.state == "SUCCEEDED", repair.error
        life.settle()
        life.check("create")
        assert plane.drift(CLUSTER).findings == []
    return True


@pytest.mark.parametrize("backend", backends(), ids=label)
@pytest.mark.slow
def test_each_change_is_found_and_repaired_or_refused(backend):
    kinds = load_provider(backend).kinds
    seen, tried, untried, failures = set(), set(), set(), []
    for scenario in of_backend(backend):
        life = Life(scenario)
        life.live_through("create")
        assert life.plane.drift(CLUSTER).findings == []
        for address, record in sorted(life.records().items()):
            held = record.current
            seen.add(held.kind)
            ways = ways_to_drift(kinds[held.kind], held) if held.owned else {}
            for name, inject in sorted(ways.items()):
                # Each resource is removed; each property is changed on one resource of its kind.
                case = (address if name == REMOVE else held.kind, name)
                if isinstance(inject, str) or case in tried:
                    continue
                arguments = (life, address, held, name, inject)
                try:
                    applied = in_child(lambda arguments=arguments: found_and_mended(*arguments))
                except AssertionError as failure:
                    failures.append(f"{scenario.name}: {address}: {name}: {failure}"[:2500])
                    applied = True
                if applied:
                    tried |= {case, (held.kind, name, "applied")}
                else:
                    untried.add((held.kind, name, "applied"))
    assert not failures, "\n".join(failures)
    assert untried - tried <= elsewhere(backend), "this injected drift applied to no resource"
    assert kinds.keys() - seen <= {kind for kind, _, _ in elsewhere(backend)}, "in no scenario"


def elsewhere(backend):
    """The cases of kinds that a back end earlier in the list has too, and answers for."""
    earlier = list(backends())[: list(backends()).index(backend)]
    shared = {
        kind for name in earlier for kind in load_provider(name).kinds
    } & drift_injections().keys()
    return {
        (k, name, "applied") for k in shared for name in (REMOVE, *drift_injections()[k].change)
    }
