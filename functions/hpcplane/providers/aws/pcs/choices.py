"""The checks of a PCS cluster that need the cloud, and the choices stored for it.

network, storage     their own packages' choices
node_boundary        the ARN of the node role's permissions boundary
kms_key, buckets     see `rights`
endpoints            the services that nodes reach without the proxy
login, queues        see `machines`
size, controller_zone, slurm_version, accounting
default_queue        where sbatch sends a job that names no partition
uids                 of every user that the cluster has had
imported             for a hand-made cluster, the settings that the spec has no place for
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from hpcplane.engine.design import Design
from hpcplane.engine.kind import Owner
from hpcplane.model.backends.aws.pcs import rules as pcs_rules
from hpcplane.model.backends.aws.pcs import shares
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Reason, RefusedError, invalid
from hpcplane.model.key_order import with_sorted_keys
from hpcplane.model.nodes import Login
from hpcplane.model.spec import Spec
from hpcplane.providers.aws import keys, nodes
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.network import choose_endpoints, choose_network
from hpcplane.providers.aws.network.security_group import SecurityGroup, admits_tcp, rules_of
from hpcplane.providers.aws.pcs.blueprint import blueprint, services
from hpcplane.providers.aws.pcs.machines import Machines, types_to_look_up
from hpcplane.providers.aws.pcs.users import choose_uids
from hpcplane.providers.aws.rights import choose_rights
from hpcplane.providers.aws.storage import choose_storage
from hpcplane.providers.default_queue import smallest_queue

DEFAULT_VERSION = "25.11"

# The controller's and the nodes'.
_SLURM_PORTS = (6817, 6818)


def choose(aws: Aws, owner: Owner, spec: Spec, before: Design | None) -> Json:
    spec = with_sorted_keys(spec)
    earlier = before.choices if before else {}
    errors: list[Error] = []

    def attempt(choice: Callable[[], Any]) -> Any:
        try:
            return choice()
        except RefusedError as refusal:
            errors.append(refusal.error)
            return None

    wanted = types_to_look_up(spec, before)
    known = {each.name: each for each in nodes.look_up_instance_types(aws, wanted)}
    preferred = _preferred_zones(spec, known)
    network = choose_network(aws, spec, earlier.get("network"), preferred_zones=preferred)
    version = attempt(lambda: _version(spec, earlier))
    upgrading = version not in (None, earlier.get("slurm_version"))
    machines = Machines(aws, spec, before, network, known, renew_images=upgrading)
    queues = {name: attempt(partial(machines.queue, name)) for name in spec.queues}
    # Lustre is in one zone, and is best in that of a queue with rdma.
    close = [
        chosen["groups"][0]["zones"][0]
        for name, chosen in queues.items()
        if chosen and spec.queues[name].interconnect == "rdma"
    ]
    kept = earlier.get("storage")
    rights = attempt(lambda: choose_rights(aws, spec, before, launcher=keys.PCS)) or {}
    choices = earlier | {
        **rights,
        "endpoints": attempt(lambda: choose_endpoints(aws, spec, network, before, services)),
        "node_boundary": nodes.choose_boundary(aws),
        "network": network,
        "storage": attempt(
            lambda: choose_storage(
                aws,
                owner,
                spec,
                network,
                kept,
                preferred_zones=close,
                kms_key=rights.get("kms_key"),
            )
        ),
        "controller_zone": attempt(lambda: _controller_zone(spec, network, earlier)),
        "slurm_version": version,
        "accounting": _accounting(spec, earlier),
        "uids": attempt(lambda: choose_uids(spec, before)),
        "login": attempt(machines.login),
        "queues": queues,
        "default_queue": _default_queue(spec, earlier, queues),
    }
    if not before:
        errors += _check_security_groups(aws, spec)
    if not errors:
        design = Design(owner, spec, choices)
        choices["size"] = attempt(lambda: _size(design, before))
        errors += [*_check_partitions(design), *_check_lengths(design)]
    if errors:
        raise RefusedError(*errors)
    return choices


def _preferred_zones(spec: Spec, known: dict[str, nodes.InstanceType]) -> list[str]:
    named = [zone for queue in spec.queues.values() for zone in queue.zones]
    ranked = nodes.rank_zones([type_.zones for type_ in known.values()])
    return list(dict.fromkeys([*named, *ranked]))


def _default_queue(spec: Spec, earlier: Json, queues: Json) -> str | None:
    default: str | None = spec.scheduler.default_queue or earlier.get("default_queue")
    # A hand-made cluster may have none, so that every job must name its partition.
    if default in queues or (default is None and "imported" in earlier):
        return default
    return smallest_queue({name: chosen["shapes"] for name, chosen in queues.items() if chosen})


def _version(spec: Spec, earlier: Json) -> str:
    was: str | None = earlier.get("slurm_version")
    version = spec.scheduler.version or was or DEFAULT_VERSION
    if was and version < was:
        message = f"The cluster runs Slurm {was}, and PCS cannot go back. Give {was} or later."
        raise RefusedError.because(Reason.IMMUTABLE_FIELD, message, "spec.scheduler.version")
    return version


def _controller_zone(spec: Spec, network: Json, earlier: Json) -> str:
    zone: str = earlier.get("controller_zone", network["zones"][0])
    if existing := spec.network.existing:
        zone = next(z for z, ids in network["subnet_ids"].items() if existing.subnet_ids[0] in ids)
    if zone not in network["zones"]:
        message = f"Slurm's controller is in {zone}, and PCS cannot move it. Keep that zone."
        raise RefusedError.because(Reason.IMMUTABLE_FIELD, message, "spec.network.zones")
    return zone


def _check_security_groups(aws: Aws, spec: Spec) -> Iterator[Error]:
    """PCS would take many minutes to find this out."""
    if not (spec.network.existing and (ids := spec.network.existing.security_group_ids)):
        return
    groups = SecurityGroup().describe_ids(aws, ids).values()
    rules = [rule for group in groups for rule in rules_of(group, "ingress")]
    for port in _SLURM_PORTS:
        if not any(admits_tcp(rule, port) for rule in rules):
            yield invalid(
                "spec.network.existing.security_group_ids",
                f"No rule of these groups lets Slurm in on TCP port {port}. Let one of them admit "
                "all traffic from itself, or remove this field to get a group that does.",
            )
            return


def _accounting(spec: Spec, earlier: Json) -> bool:
    """Once on it stays on until the spec turns it off, since its records would be lost."""
    if spec.scheduler.accounting is not None:
        return spec.scheduler.accounting
    for_jobs = spec.job_templates or spec.pipelines or spec.triggers
    needed = shares.policies(spec) or pcs_rules.needs_accounting(spec.scheduler) or for_jobs
    return bool(needed or earlier.get("accounting"))


def _maximums(design: Design) -> dict[tuple[str | None, ...], int]:
    """Each node group's maximum, by all that cannot change in it."""
    spec, choices = design.spec, design.choices
    found: dict[tuple[str | None, ...], int] = {
        (None, choices["login"]["instance_type"]): (spec.login or Login()).count
    }
    for name, queue in spec.queues.items():
        block = queue.capacity.reservation if queue.capacity.type == "capacity_block" else None
        found |= {
            (name, g["key"], block): g["max_nodes"] for g in choices["queues"][name]["groups"]
        }
    return found


def _size(design: Design, before: Design | None) -> str:
    wanted = _maximums(design)
    total, path = sum(wanted.values()), "spec.queues"
    fitting = (size for size, most in pcs_rules.SIZES.items() if total <= most)
    asked = design.spec.scheduler.size and design.spec.scheduler.size.upper()
    size: str = before.choices["size"] if before else asked or next(fitting, "LARGE")
    if asked and asked != size:
        message = f"The controller is {size.lower()}, and PCS cannot resize it. Make a new cluster."
        raise RefusedError.because(Reason.IMMUTABLE_FIELD, message, "spec.scheduler.size")
    most = pcs_rules.SIZES[size]
    limit = f"and a {size.lower()} PCS cluster takes {most}"
    if total > most:
        larger = "" if size == "LARGE" else ", or make a cluster with a larger scheduler.size"
        message = f"Login nodes and the queues' maximums make {total} nodes, {limit}."
        raise RefusedError(invalid(path, f"{message} Lower max_nodes{larger}."))
    # New node groups come before old ones go, and groups grow and shrink side by side.
    held = _maximums(before) if before else {}
    peak = sum(max(held.get(key, 0), wanted.get(key, 0)) for key in {*held, *wanted})
    if peak > most:
        message = (
            f"During this change the old and new node groups would count {peak} nodes, {limit}. "
            "First lower max_nodes or remove queues in a request of its own, then send this one."
        )
        raise RefusedError(invalid(path, message))
    return size


def _check_partitions(design: Design) -> Iterator[Error]:
    """An imported queue keeps a name that a new one might ask for."""
    holders: dict[str, str] = {}
    for name, chosen in design.choices["queues"].items():
        if (first := holders.setdefault(chosen["partition"], name)) != name:
            message = f"It and {first} would both be {chosen['partition']} in Slurm. Rename one."
            yield invalid(f"spec.queues.{name}", message)


def _check_lengths(design: Design) -> Iterator[Error]:
    for error in nodes.check_sizes(blueprint(design)):
        if design.spec.users and "user data" in error.message:
            more = "Users and keys count too: give fewer or ed25519 keys, or use a directory."
            yield invalid(error.path or "spec", f"{error.message} {more}")
        else:
            yield error
