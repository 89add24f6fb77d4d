"""Harmful defaults of an earlier release. A cluster keeps them until its owner updates them.

A cluster's choices list the fields that use the new default. A field joins the list when it is
first used, so a field that is in use but not listed still has the old default.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from hpcplane.model import old_lustre, old_roles, workloads
from hpcplane.model.backends.alibaba.lingjun.rules import block_of_queue
from hpcplane.model.backends.aws.common import lustre_of_public_login
from hpcplane.model.backends.google import node_account
from hpcplane.model.base import Json
from hpcplane.model.fallback import shared_limit
from hpcplane.model.spec import Spec
from hpcplane.model.trigger_buckets import LOOP_REMEDY, loops

NAS_RANGE = "network.existing"
ENDPOINT_RANGE = "network.internet"
SLURM_MEMORY = "a job's memory"
_KEY = "new_defaults"


@dataclass(frozen=True)
class _Use:
    field: str
    # None if the old way does no harm by itself.
    harm: str | None
    # The request that fixes it, if the new default cannot be applied.
    instead: Json | None = None
    # False if the spec makes its own choice, which update_defaults must not alter.
    updatable: bool = True
    # What the warning says before the request.
    first: str = ""


def fallback_of(queue: str) -> str:
    return f"queues.{queue}.capacity.on_demand_fallback"


def block_of(queue: str, reservation: str | None) -> str:
    return f"queues.{queue}.capacity ({reservation})"


def login_port(protocol: str, port: int) -> str:
    return f"login.services ({protocol} {port})"


def _uses(spec: Spec, choices: Json) -> Iterator[_Use]:
    """The fields in use whose meaning has changed, each with the harm of its old one."""
    if spec.provider == "google" and spec.login:
        for field in sorted({login_port(each.protocol, each.port) for each in spec.login.services}):
            yield _Use(field, "is open on every node, not only on the login nodes")
    shares_vpc = spec.network.existing or spec.network.from_cluster
    makes_targets = ("mount_target" not in each for each in choices.get("storage", {}).values())
    if spec.provider == "alibaba" and shares_vpc and any(makes_targets):
        yield _Use(NAS_RANGE, "opens its storage to the whole VPC, not only to its own vSwitches")
    if spec.provider == "aws" and spec.network.internet == "none" and not shares_vpc:
        yield _Use(ENDPOINT_RANGE, None)  # Such a network cannot be shared until it is updated.
    on_pcs = spec.provider == "aws" and spec.scheduler_type == "slurm"
    if on_pcs and not choices.get("imported"):
        by_default = "SelectTypeParameters" not in spec.scheduler.settings
        unreserved = "reserves nothing on its node" if by_default else None
        yield _Use(SLURM_MEMORY, unreserved, updatable=by_default)
    for field, harm in old_lustre.uses(spec, choices):
        yield _Use(field, harm, first="First remove it from every other cluster that names it. ")
    for field in lustre_of_public_login(spec).values():
        yield _Use(field, "does not admit the public login nodes, so they cannot mount it")
    for name, queue in spec.queues.items():
        if on_pcs and queue.capacity.type == "capacity_block":
            harm = "has a launch template without the instance type that PCS requires"
            yield _Use(block_of(name, queue.capacity.reservation), harm)
        if spec.scheduler_type == "batch" and queue.capacity.on_demand_fallback:
            harm = "lets the queue, and its bill, grow to twice its limit"
            off = {"capacity": {"on_demand_fallback": False}}
            request = {"action": "update_queue", "name": name, "queue": off}
            spot, on_demand = shared_limit(choices["queues"][name])
            jobs = (each.job for each in workloads.declared(spec) if each.job.queue == name)
            can_share = on_demand and all(job.tasks * job.threads <= spot for job in jobs)
            yield _Use(fallback_of(name), harm, None if can_share else request)
    yield from (_Use(field, harm) for field, harm in old_roles.uses(spec, choices))
    yield from (_Use(field, harm) for field, harm in node_account.uses(spec, choices))


def is_new(choices: Json, field: str) -> bool:
    return field in choices.get(_KEY, ())


def kept(spec: Spec, choices: Json) -> set[str]:
    """The fields for which a stored cluster still has the old default."""
    return {use.field for use in _uses(spec, choices) if not is_new(choices, use.field)}


def all_old(choices: Json) -> Json:
    return {name: value for name, value in choices.items() if name != _KEY}


def noted(
    spec: Spec, choices: Json, old: set[str], *, update: bool = False, but: Collection[str] = ()
) -> Json:
    """The choices, listing all but the `old` fields as new. `update` lists those too if it can,
    except those in `but`."""
    uses = list(_uses(spec, choices))
    updated = {use.field for use in uses if update and use.updatable and not use.instead}
    updated.difference_update(but)
    new = sorted(use.field for use in uses if use.field not in old - updated)
    return all_old(choices) | ({_KEY: new} if new else {})


def expires_in_vain(spec: Spec) -> bool:
    """Whether the expiry would wait for jobs that cannot be seen, and so always be refused."""
    waits = spec.expiry and spec.expiry.running_jobs != "end"
    return bool(waits) and spec.scheduler_type == "lingjun"


def warnings(
    cluster: str, spec: Spec, choices: Json, *, in_lenders_group: bool
) -> Iterator[tuple[str, str]]:
    """Each harm, with the request that fixes it."""
    if in_lenders_group:
        lender = spec.network.from_cluster
        yield (
            f"Cluster {cluster} has the security group of {lender}, so that cluster's nodes and "
            "its other borrowers' can reach this one's nodes and storage.",
            f"Send update_defaults for {lender}, then delete this cluster and create it again. "
            f"The storage of {lender} then admits it only if you add a rule to its security group.",
        )
    for use in _uses(spec, choices):
        if use.harm and not is_new(choices, use.field):
            request = {"action": "update_defaults", "cluster": cluster} | (use.instead or {})
            yield (
                f"In cluster {cluster}, {use.field} {use.harm}, as it did in release 0.1.0.",
                f"{use.first}The fix also undoes changes by hand to the resources that it changes. "
                f"To fix that, submit {json.dumps(request)}",
            )
    for loop in loops(spec):
        yield f"In cluster {cluster}, {loop.harm}", LOOP_REMEDY
    if expires_in_vain(spec) and any(block_of_queue(each).nodes for each in spec.queues.values()):
        yield (
            f"Cluster {cluster} will not expire, since the work on its nodes cannot be seen.",
            "Apply its spec without the expiry or, if all work may end then, with "
            "expiry.running_jobs: end.",
        )
