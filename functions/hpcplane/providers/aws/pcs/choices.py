"""The checks of a PCS cluster that need the cloud, and the choices made for it."""

from collections.abc import Iterator
from functools import partial

from hpcplane.engine.design import Design
from hpcplane.engine.kind import Owner
from hpcplane.model import old_defaults, old_roles
from hpcplane.model.backends.aws.pcs import settings, shares
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Errors, Reason, RefusedError, invalid
from hpcplane.model.key_order import with_sorted_keys
from hpcplane.model.spec import Spec
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.iam.role import check_policy_sizes
from hpcplane.providers.aws.keys.choices import PCS
from hpcplane.providers.aws.network import choose_endpoints, choose_network
from hpcplane.providers.aws.network.reach import has_endpoint
from hpcplane.providers.aws.network.security_group import SecurityGroup, admits_tcp, rules_of
from hpcplane.providers.aws.nodes.identity import choose_boundary
from hpcplane.providers.aws.nodes.instance_types import InstanceType, look_up_instance_types
from hpcplane.providers.aws.nodes.subnets import rank_zones
from hpcplane.providers.aws.pcs.blueprint import blueprint, services
from hpcplane.providers.aws.pcs.capacity import check_groups, choose_size
from hpcplane.providers.aws.pcs.machines import Machines, types_to_look_up
from hpcplane.providers.aws.pcs.metadata import choose_profile_role, grants_access
from hpcplane.providers.aws.pcs.stored import PcsChoices, PcsQueue
from hpcplane.providers.aws.pcs.users import choose_uids
from hpcplane.providers.aws.rights import choose_rights
from hpcplane.providers.aws.storage import choose_storage
from hpcplane.providers.aws.stored import NetworkChoices, Rights
from hpcplane.providers.default_queue import smallest_queue

# The controller's and the nodes'.
_SLURM_PORTS = (6817, 6818)


def choose(cloud: Aws, owner: Owner, spec: Spec, before: Design | None) -> Json:
    spec = with_sorted_keys(spec)
    earlier = before.chosen(PcsChoices) if before else None
    known = {t.name: t for t in look_up_instance_types(cloud, types_to_look_up(spec, before))}
    network = choose_network(cloud, spec, before, _preferred_zones(spec, known))
    errors, rights, queues, upgrading = Errors(), Rights(), {}, False
    with errors.collecting():
        version = _version(spec, before, cloud.deployment.clock())
        upgrading = not earlier or version != earlier.slurm_version
    machines = Machines(cloud, spec, before, network, known, renew_images=upgrading)
    for name in spec.queues:
        with errors.collecting():
            queues[name] = machines.queue(name)
    with errors.collecting():
        rights = choose_rights(cloud, spec, before, launcher=PCS)
    old = old_defaults.kept(before.spec, before.choices) if before else set()
    with errors.collecting():
        needed = partial(services, guarded=old_roles.SHARED_ROLE not in old)
        endpoints = choose_endpoints(cloud, spec, network, before, needed)
    boundary = choose_boundary(cloud)
    with errors.collecting():
        # Lustre is in one zone, and is best in that of a queue with rdma.
        rdma = [queues[name] for name in queues if spec.queues[name].interconnect == "rdma"]
        close = [chosen.groups[0].zones[0] for chosen in rdma]
        storage = choose_storage(cloud, owner, spec, network, before, close, rights.kms_key)
    with errors.collecting():
        controller_zone = _controller_zone(spec, network, earlier)
    with errors.collecting():
        uids = choose_uids(spec, before)
    with errors.collecting():
        login = machines.login()
    if not before:
        errors += _check_security_groups(cloud, spec)
    errors.raise_any()
    choices = PcsChoices(
        **dict(rights),
        node_boundary=boundary,
        network=network,
        endpoints=endpoints,
        storage=storage,
        controller_zone=controller_zone,
        slurm_version=version,
        accounting=_accounting(spec, earlier),
        uids=uids,
        login=login,
        queues=queues,
        default_queue=_default_queue(spec, earlier, queues),
        profile_role=choose_profile_role(cloud, spec),
    ).over(earlier)
    if old_roles.SHARED_ROLE in old and spec.network.proxy and grants_access(spec):
        choices.direct_sts = has_endpoint(cloud, spec.network, "sts")
    elif before and choices.direct_sts and spec.network != before.spec.network:
        choices.direct_sts = False
    with errors.collecting():
        choices.size = choose_size(spec, choices, before)
        if not before or spec.scheduler != before.spec.scheduler:
            errors += settings.check(spec.scheduler, version, choices.size)
    errors += check_groups(spec, choices, before)
    design = Design(owner, spec, old_defaults.noted(spec, choices.as_json(), old))
    errors += _check_partitions(queues)
    errors += check_policy_sizes(blueprint(design))
    errors.raise_any()
    return choices.as_json()


def _preferred_zones(spec: Spec, known: dict[str, InstanceType]) -> list[str]:
    named = [zone for queue in spec.queues.values() for zone in queue.zones]
    ranked = rank_zones([type_.zones for type_ in known.values()])
    return list(dict.fromkeys([*named, *ranked]))


def _default_queue(
    spec: Spec, earlier: PcsChoices | None, queues: dict[str, PcsQueue]
) -> str | None:
    default = spec.scheduler.default_queue or (earlier.default_queue if earlier else None)
    # A hand-made cluster may have none, so that every job must name its partition.
    if default in queues or (default is None and earlier and earlier.imported):
        return default
    return smallest_queue({name: [dict(s) for s in queues[name].shapes] for name in queues})


def _version(spec: Spec, before: Design | None, now: float) -> str:
    was = before.chosen(PcsChoices).slurm_version if before else None
    offered = settings.offered_versions(now)
    version = spec.scheduler.version or was or offered[0]
    if was and version < was:
        message = f"The cluster runs Slurm {was}, and PCS cannot go back. Give {was} or later."
        raise RefusedError.because(Reason.IMMUTABLE_FIELD, message, "spec.scheduler.version")
    if version != was and version not in offered:
        message = f"Slurm {version} is past its end of life on PCS. Use {' or '.join(offered)}."
        raise RefusedError(invalid("spec.scheduler.version", message))
    if before and was and version != was:
        names = settings.upgrade_obstacles(before.spec.scheduler, spec.scheduler, was, version)
        if names:
            message = (
                f"Nodes that still run Slurm {was} may fail with {' and '.join(names)}. Apply "
                "scheduler.settings without that, then upgrade, and set it when they are gone."
            )
            raise RefusedError(invalid("spec.scheduler.version", message))
    return version


def _controller_zone(spec: Spec, network: NetworkChoices, earlier: PcsChoices | None) -> str:
    zone = earlier.controller_zone if earlier else network.zones[0]
    if existing := spec.network.existing:
        zone = next(z for z, ids in network.subnet_ids.items() if existing.subnet_ids[0] in ids)
    if zone not in network.zones:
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


def _accounting(spec: Spec, earlier: PcsChoices | None) -> bool:
    """Once on it stays on until the spec turns it off, since its records would be lost."""
    if spec.scheduler.accounting is not None:
        return spec.scheduler.accounting
    for_jobs = spec.job_templates or spec.pipelines or spec.triggers
    needed = shares.policies(spec) or settings.needs_accounting(spec.scheduler) or for_jobs
    return bool(needed or (earlier and earlier.accounting))


def _check_partitions(queues: dict[str, PcsQueue]) -> Iterator[Error]:
    """An imported queue keeps a name that a new one might ask for."""
    holders: dict[str, str] = {}
    for name, chosen in queues.items():
        if (first := holders.setdefault(chosen.partition, name)) != name:
            message = f"It and {first} would both be {chosen.partition} in Slurm. Rename one."
            yield invalid(f"spec.queues.{name}", message)
