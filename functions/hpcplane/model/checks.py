"""Offline rules that span a spec's fields and hold on every back end."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from hpcplane.model import limits
from hpcplane.model.backends import check_backend
from hpcplane.model.errors import Error, RefusedError, invalid
from hpcplane.model.spec import Mount, Network, Queue, Spec, Storage
from hpcplane.model.trigger_rules import check_trigger
from hpcplane.model.workloads import check_workloads, distinct

RESERVED_LABEL_PREFIX = "hpcplane:"

# Mounting over one of these would stop the node from running.
_SYSTEM_PATHS = frozenset(
    {"/", "/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys"}
    | {"/usr", "/usr/bin", "/usr/lib", "/usr/sbin", "/var", "/var/lib", "/var/run"}
)


def check_spec(spec: Spec) -> list[Error]:
    errors = [*_check_labels(spec), *_check_network(spec.network)]
    errors += islice(_check_mounts(spec), limits.SOUGHT_ERRORS)
    if spec.expiry and (spec.expiry.at is None) == (spec.expiry.after is None):
        errors.append(invalid("spec.expiry", "Give either `at` a time or `after` a duration."))
    errors += _check_default_queue(spec)
    for name, queue in spec.queues.items():
        errors += check_queue(queue, f"spec.queues.{name}")
    for name, storage in spec.storage.items():
        errors += check_storage(storage, f"spec.storage.{name}")
    for name, trigger in spec.triggers.items():
        errors += check_trigger(trigger, f"spec.triggers.{name}")
    errors += check_backend(spec)
    with suppress(RefusedError):  # There is no such back end, as has just been said.
        errors += check_workloads(spec)
    return distinct(errors)


def check_queue(queue: Queue, path: str) -> Iterator[Error]:
    if queue.max_nodes is not None and queue.min_nodes > queue.max_nodes:
        yield invalid(
            f"{path}.min_nodes",
            f"min_nodes ({queue.min_nodes}) is above max_nodes ({queue.max_nodes}). "
            "Lower the one or raise the other.",
        )
    if queue.max_nodes is not None and queue.max_vcpus is not None:
        yield invalid(f"{path}.max_vcpus", "max_nodes is given too. Keep one of the two.")
    yield from check_distinct(queue.instance_types, f"{path}.instance_types")


def check_storage(storage: Storage, path: str) -> Iterator[Error]:
    if storage.existing_id and not storage.retain:
        yield invalid(
            f"{path}.retain", "An existing file system is never deleted. Remove `retain: false`."
        )
    if storage.existing_id and storage.size_gib is not None:
        yield invalid(f"{path}.size_gib", "An existing file system is not resized. Remove this.")
    for index, mount in enumerate(storage.mounts):
        if mount.path in _SYSTEM_PATHS:
            yield invalid(
                f"{path}.mounts.{index}.path",
                f"A node cannot run with {mount.path} mounted over. Choose another path.",
            )


def check_distinct(values: list[str], path: str) -> Iterator[Error]:
    for index, value in enumerate(values):
        if value in values[:index]:
            yield invalid(f"{path}.{index}", f"{value} is listed twice. Remove one.")


def _check_default_queue(spec: Spec) -> Iterator[Error]:
    """Also what remove_queue meets, since it is checked by the spec that it would leave."""
    if (name := spec.scheduler.default_queue) and name not in spec.queues:
        others = f"Name one of {', '.join(sorted(spec.queues))}" if spec.queues else "Add it"
        yield invalid(
            "spec.scheduler.default_queue",
            f"{name} is the default queue, and the cluster would have no such queue. {others}, "
            "or remove this field. Before a remove_queue, do that with apply_cluster.",
        )


def _check_labels(spec: Spec) -> Iterator[Error]:
    for key in spec.labels:
        if not key or key.lower().startswith(RESERVED_LABEL_PREFIX):
            yield invalid(
                f"spec.labels.{key}",
                f"A label may not be empty or start with {RESERVED_LABEL_PREFIX}. Rename it.",
            )


def _check_network(network: Network) -> Iterator[Error]:
    yield from check_distinct(network.zones, "spec.network.zones")
    if network.existing:
        yield from check_distinct(network.existing.subnet_ids, "spec.network.existing.subnet_ids")
    elif not network.from_cluster:
        return
    given = "from_cluster" if network.from_cluster else "existing"
    for field in ("cidr", "zones", "internet", "existing"):
        if field != given and getattr(network, field) != Network.model_fields[field].default:
            yield invalid(
                f"spec.network.{field}",
                f"An existing network is used as it is. Remove {field}, or remove `{given}`.",
            )


def _check_mounts(spec: Spec) -> Iterator[Error]:
    earlier: dict[str, list[tuple[str, Mount]]] = {}
    for name, storage in spec.storage.items():
        for index, mount in enumerate(storage.mounts):
            path = f"spec.storage.{name}.mounts.{index}"
            for queue in mount.queues or []:
                if queue not in spec.queues:
                    yield invalid(
                        f"{path}.queues",
                        f"The cluster would have no queue {queue}. Add that queue, "
                        "or take it off this list first.",
                    )
            same_path = earlier.setdefault(mount.path, [])
            if clash := next((at for at, other in same_path if _share_a_node(mount, other)), None):
                yield invalid(
                    f"{path}.path",
                    f"This path is mounted by {clash} too. Choose another path.",
                )
            same_path.append((path, mount))


def _share_a_node(one: Mount, other: Mount) -> bool:
    pairs = ((one.queues, other.queues), (one.roles, other.roles))
    return all(a is None or b is None or set(a) & set(b) for a, b in pairs)
