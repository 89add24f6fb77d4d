"""What a queue's fair share comes to: entitlements, use and the reserve. Fractions are of 1."""

from collections.abc import Mapping

from hpcplane.model.base import Stored
from hpcplane.model.errors import Error, Reason, RefusedError, invalid
from hpcplane.model.explain import printable
from hpcplane.model.spec import FairShare, Queue

# In a runner's `share_use`: the CPUs of active shares that the scheduler does not name.
UNNAMED = ""

# What Batch gives a share that its policy does not list.
_UNLISTED_WEIGHT = 1
_FEWEST_RESERVES, _MOST_RESERVES = 3, 10


class ShareRow(Stored):
    name: str
    weight: int | float
    # Its part of what is not held back, while every share has work.
    entitlement: float
    # Its part of the whole queue, with the shares that are active now.
    entitlement_now: float | None = None
    cpus: int | float | None = None
    # Its part of the CPUs that are in use.
    use: float | None = None


class Reserve(Stored):
    active_shares: int
    fraction: float


class Shares(Stored):
    cluster: str
    queue: str
    compute_reservation: int
    decay_seconds: int
    default_share: str | None
    shares: list[ShareRow]
    reserves: list[Reserve]
    # None where use is not known, or no share is active.
    reserve_now: Reserve | None = None
    cpus: int | float | None = None
    # Why use could not be read.
    error: Error | None = None


def fair_queue(queues: Mapping[str, Queue], name: str | None) -> tuple[str, FairShare]:
    """By default, the only queue that has fair share."""
    fair = {key: queue.fair_share for key, queue in queues.items() if queue.fair_share}
    if name is None and len(fair) == 1:
        (name,) = fair
    if name is not None and name in fair:
        return name, fair[name]
    others = f"These have fair share: {', '.join(fair)}." if fair else "No queue has fair_share."
    if name is None and fair:
        raise RefusedError(invalid("queue", f"Name the queue. {others}"))
    if name in queues:
        others = f"Queue {name} serves jobs in their order, with no shares. {others}"
    elif name is not None:
        others = f"There is no queue {printable(name)}. {others}"
    raise RefusedError.because(Reason.NOT_FOUND, others, "queue")


def shares_of(
    cluster: str, queue: str, policy: FairShare, held: Mapping[str, float] | None = None
) -> Shares:
    """`held` has the CPUs that each share's jobs hold, if that is known."""
    active = {name: cpus for name, cpus in (held or {}).items() if cpus and name != UNNAMED}
    weights = _weights(policy, list(active))
    rows = [
        ShareRow(name=name, weight=weight, entitlement=weight / sum(weights.values()))
        for name, weight in weights.items()
    ]
    most = min(max(len(rows), _FEWEST_RESERVES), _MOST_RESERVES)
    report = Shares(
        cluster=cluster,
        queue=queue,
        shares=rows,
        reserves=[_reserve(policy, count) for count in range(1, most + 1)],
        **policy.model_dump(include={"compute_reservation", "decay_seconds", "default_share"}),
    )
    if held is None:
        return report
    report.cpus, all_named = sum(held.values()), UNNAMED not in held
    if active and all_named:
        report.reserve_now = _reserve(policy, len(active))
    for row in rows:
        if row.name in active or all_named:
            row.cpus = active.get(row.name, 0)
            row.use = row.cpus / report.cpus if report.cpus else 0
        if row.name in active and report.reserve_now:
            among_active = row.weight / sum(weights[name] for name in active)
            row.entitlement_now = among_active * (1 - report.reserve_now.fraction)
    return report


def _reserve(policy: FairShare, active_shares: int) -> Reserve:
    fraction = (policy.compute_reservation / 100) ** active_shares
    return Reserve(active_shares=active_shares, fraction=fraction)


def _weights(policy: FairShare, active: list[str]) -> dict[str, float]:
    """Each name under a prefix is a share of its own, with the prefix's whole weight."""
    weights: dict[str, float] = {}
    for name, weight in policy.shares.items():
        under = [each for each in active if name.endswith("*") and each.startswith(name[:-1])]
        weights |= dict.fromkeys(sorted(under) or [name], weight)
    return weights | dict.fromkeys(sorted(set(active) - weights.keys()), _UNLISTED_WEIGHT)
