"""Fair share as Slurm has it: one set of accounts and one decay for the whole cluster."""

import math
import re
from collections.abc import Iterator
from fractions import Fraction

from hpcplane.model.errors import Error, invalid
from hpcplane.model.spec import FairShare, Spec

HALF_LIFE = "PriorityDecayHalfLife"

_ACCOUNT = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}")
_MOST_WEIGHT = 1_000_000_000  # Slurm keeps a weight in 32 bits, and the top ones are special.


def policies(spec: Spec) -> dict[str, FairShare]:
    return {name: queue.fair_share for name, queue in spec.queues.items() if queue.fair_share}


def accounts(spec: Spec) -> dict[str, int]:
    """Slurm takes whole weights and lower-case names. Scaling keeps the ratios exact."""
    shares = {
        name.lower(): Fraction(str(share))
        for policy in policies(spec).values()
        for name, share in policy.shares.items()
    }
    scale = math.lcm(*(share.denominator for share in shares.values()))
    return {name: int(share * scale) for name, share in sorted(shares.items())}


def members(spec: Spec) -> dict[str, list[str]]:
    """Each user's accounts, the default first. A job may name any share, as on other back ends."""
    every, default = list(accounts(spec)), _default_share(spec)
    return {
        name: list(dict.fromkeys([share.lower(), *every]))
        for name, user in spec.users.items()
        if (share := user.share or default)
    }


def priority_settings(spec: Spec) -> dict[str, str]:
    if not (found := policies(spec)):
        return {}
    # Without `limits`, Slurm does not charge short jobs.
    settings = {
        "AccountingStorageEnforce": "associations,limits",
        "PriorityWeightFairshare": "10000",
    }
    if decay := next(iter(found.values())).decay_seconds:
        hours, minutes = divmod(decay // 60, 60)
        settings[HALF_LIFE] = f"{hours // 24}-{hours % 24:02}:{minutes:02}:00"
    return settings


def _default_share(spec: Spec) -> str | None:
    return next(filter(None, (each.default_share for each in policies(spec).values())), None)


def check(spec: Spec) -> Iterator[Error]:
    found = policies(spec)
    names: dict[str, tuple[str, str]] = {}
    for queue, policy in found.items():
        path = f"spec.queues.{queue}.fair_share"
        yield from _check_policy(spec, policy, path)
        for name, share in policy.shares.items():
            first_queue, spelling = names.setdefault(name.lower(), (queue, name))
            if not _ACCOUNT.fullmatch(name) or name.lower() == "root":
                problem = (
                    "A share is a Slurm account, whose name is up to 63 letters, digits, hyphens "
                    "and underscores, with no *, and is not root. Rename it."
                )
            elif spelling != name:
                problem = f"Slurm ignores case, so it takes this for {spelling}. Use one spelling."
            elif share != (other := found[first_queue].shares[name]):
                problem = (
                    f"Slurm gives a share one weight in the whole cluster, and queue {first_queue} "
                    f"gives it {other}. Make them equal."
                )
            else:
                continue
            yield invalid(f"{path}.shares.{name}", problem)
    if max(accounts(spec).values(), default=0) > _MOST_WEIGHT:
        yield invalid(
            f"spec.queues.{next(iter(found))}.fair_share.shares",
            f"Slurm takes whole weights up to {_MOST_WEIGHT:,}, and no such weights have these "
            "ratios. Round the shares.",
        )
    yield from _check_users(spec, sorted(spelling for _, spelling in names.values()))
    if found and spec.scheduler.accounting is False:
        message = "Fair share rests on Slurm's accounting. Remove this, or the queues' fair_share."
        yield invalid("spec.scheduler.accounting", message)


def _check_policy(spec: Spec, policy: FairShare, path: str) -> Iterator[Error]:
    first_queue, first = next(iter(policies(spec).items()))
    if policy.compute_reservation:
        message = "Slurm cannot hold nodes back for shares that are not active. Remove this."
        yield invalid(f"{path}.compute_reservation", message)
    at = f"{path}.decay_seconds"
    if policy.decay_seconds != first.decay_seconds:
        yield invalid(
            at,
            f"Slurm has one decay for the whole cluster, and queue {first_queue} gives "
            f"{first.decay_seconds}. Make them equal.",
        )
    elif policy.decay_seconds % 60:
        yield invalid(at, "Slurm counts its decay in minutes. Give a multiple of 60.")
    elif policy.decay_seconds and HALF_LIFE in spec.scheduler.settings:
        yield invalid(at, f"scheduler.settings gives {HALF_LIFE} too. Keep one of the two.")
    if policy.default_share not in (None, _default_share(spec)):
        message = "Slurm has one default for all queues, and another queue's differs."
        yield invalid(f"{path}.default_share", f"{message} Make them equal.")


def _check_users(spec: Spec, shares: list[str]) -> Iterator[Error]:
    for name, user in spec.users.items():
        path = f"spec.users.{name}.share"
        if user.share and user.share not in shares:
            remedy = f"Use one of {', '.join(shares)}" if shares else "Add it to a fair_share"
            yield invalid(path, f"No queue has this share. {remedy}.")
        elif policies(spec) and not (user.share or _default_share(spec)):
            yield invalid(
                path,
                "With fair share, Slurm refuses the jobs of a user who has no share. "
                "Give one, or give the fair_share a default_share.",
            )
