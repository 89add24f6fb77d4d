"""The checks that need the cloud, and the choices that are stored.

zone            the one zone of the cluster
network         `existing` names, or our subnet's `cidr` and, once Lustre needs it, `service_cidr`
default_home    the name of the storage that we add where the spec mounts nothing at /home
storage         our own file systems that the spec names by id, with the settings that made them
login, queues   machines and node counts
default_queue   the default partition, which may be someone else's
default_moves   the cluster had another default at the time, so ours must be set
first_queue     the partition that the cluster is created with
bundled         after an import: the ids of storage that the service made
host            after an import of single queues: the cluster, which stays someone else's
"""

from collections.abc import Iterator
from ipaddress import IPv4Network

from hpcplane.engine.design import Design
from hpcplane.engine.kind import Owner
from hpcplane.model.backends.google.network import RESERVED_RANGES, subnet_range
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Reason, RefusedError, invalid
from hpcplane.model.key_order import with_sorted_keys
from hpcplane.model.spec import ExistingNetwork, Spec
from hpcplane.providers.google import storage_choices
from hpcplane.providers.google.cloud import COMPUTE, Google, relative
from hpcplane.providers.google.default_partition import choose_default
from hpcplane.providers.google.machine_choices import Machines, region_zones
from hpcplane.providers.google.service_access import service_peering
from hpcplane.providers.google.startup import SCRIPT_BYTES, startup_of

# For Managed Lustre's servers. No subnet of ours can overlap both.
_SERVICE_RANGES = (IPv4Network("172.20.0.0/20"), IPv4Network("10.250.0.0/20"))


def choose(google: Google, owner: Owner, spec: Spec, before: Design | None) -> Json:
    spec = with_sorted_keys(spec)
    earlier = before.choices if before else {}
    errors: list[Error] = []
    network = _network(google, spec, earlier.get("network"), errors)
    machines, chosen = _in_best_zone(google, spec, earlier)
    errors += machines.errors
    home = storage_choices.choose_default_home(spec, before, errors)
    errors += storage_choices.check_existing_storage(google, owner, spec, before, network)
    errors += storage_choices.check_bundled_storage(spec, earlier.get("bundled", []))
    errors += _check_scripts(storage_choices.with_home(spec, home))
    errors += _check_lustre(google, spec, before, network)
    if before and "host" in earlier:
        errors += _check_only_queues_change(spec, before.spec)
    if errors:
        raise RefusedError(*errors)
    default = choose_default(machines, owner, spec, before, chosen["queues"])
    storage = {"default_home": home, "storage": storage_choices.own_storage(spec, earlier)}
    return {**earlier, **chosen, **default, **storage, "network": network}


def _in_best_zone(google: Google, spec: Spec, earlier: Json) -> tuple[Machines, Json]:
    """The first zone that has everything or, failing that, the one that lacks least."""
    tied = storage_choices.existing_zones(spec)
    trials = []
    for zone in [earlier["zone"]] if earlier else _candidate_zones(google, spec):
        machines = Machines(google, zone)
        if spec.network.zones and zone not in spec.network.zones:
            message = f"The cluster lies in {zone}, and cannot move. Put that zone back."
            path = "spec.network.zones"
            machines.errors.append(Error(reason=Reason.IMMUTABLE_FIELD, message=message, path=path))
        machines.errors += [
            invalid(path, f"It lies in {place}, and the cluster in {zone}. They must share a zone.")
            for path, place in tied.items()
            if place != zone
        ]
        queues = {
            name: machines.of_queue(name, queue, earlier.get("queues", {}).get(name, {}))
            for name, queue in spec.queues.items()
        }
        login = machines.of_login(spec, earlier.get("login", {}))
        trials.append((machines, {"zone": zone, "queues": queues, "login": login}))
        if not machines.errors:
            break
    return min(trials, key=lambda trial: len(trial[0].errors))


def _candidate_zones(google: Google, spec: Spec) -> list[str]:
    zones = region_zones(google)
    errors = [
        invalid(f"spec.network.zones.{index}", f"There is no {zone}. Use {', '.join(zones)}.")
        for index, zone in enumerate(spec.network.zones)
        if zone not in zones
    ]
    if errors:
        raise RefusedError(*errors)
    return spec.network.zones or zones


def _network(google: Google, spec: Spec, earlier: Json | None, errors: list[Error]) -> Json:
    if spec.network.existing:
        return earlier or _existing_network(google, spec.network.existing, errors)
    chosen: Json = dict(earlier or {"cidr": subnet_range(spec.network.cidr)})
    # It stays once chosen, since a retained instance goes on needing it.
    if any(s.type == "lustre" and not s.existing_id for s in spec.storage.values()):
        free = (
            block for block in _SERVICE_RANGES if not block.overlaps(IPv4Network(chosen["cidr"]))
        )
        chosen.setdefault("service_cidr", str(next(free)))
    return chosen


def _existing_network(google: Google, existing: ExistingNetwork, errors: list[Error]) -> Json:
    network, subnet = existing.vpc_id, existing.subnet_ids[0]
    if "/" not in network:
        network = google.path(f"global/networks/{network}")
    project = network.split("/")[1]
    if "/" not in subnet:
        subnet = f"projects/{project}/regions/{google.region}/subnetworks/{subnet}"
    path, found = "spec.network.existing.subnet_ids.0", google.get(COMPUTE, subnet)
    if found is None or subnet.split("/")[3] != google.region:
        message = f"{google.region} has no subnet {subnet}. Check the name and the Region."
        errors.append(Error(reason=Reason.NOT_FOUND, message=message, path=path))
    else:
        errors += [invalid(path, problem) for problem in _subnet_problems(found, network)]
    shared = project != google.project
    return {"existing": {"network": network, "subnet": subnet, "shared_vpc": shared}}


def _subnet_problems(subnet: Json, network: str) -> Iterator[str]:
    if (actual := relative(subnet["network"])) != network:
        yield f"The subnet belongs to {actual}, not to {network}. Change one of the two."
    if not subnet.get("privateIpGoogleAccess"):
        yield "Cluster Director needs Private Google Access on the subnet. Turn it on."
    for reserved in RESERVED_RANGES:
        if IPv4Network(subnet["ipCidrRange"]).overlaps(reserved):
            yield f"The subnet overlaps {reserved}, which Cluster Director keeps. Use another."


def _check_lustre(
    google: Google, spec: Spec, before: Design | None, network: Json
) -> Iterator[Error]:
    new = [
        name
        for name, storage in spec.storage.items()
        if storage.type == "lustre"
        and not storage.existing_id
        and not (before and before.spec.storage.get(name) == storage)
    ]
    if new and "existing" in network:
        name = network["existing"]["network"]
        if not service_peering(google.get(COMPUTE, name) or {}):
            yield invalid(
                f"spec.storage.{new[0]}",
                f"Managed Lustre needs private services access, which {name} lacks. Set it up.",
            )


def _check_scripts(spec: Spec) -> Iterator[Error]:
    for queue in (None, *spec.queues):
        if (size := len(startup_of(spec, queue).script.encode())) > SCRIPT_BYTES:
            yield invalid(
                f"spec.queues.{queue}" if queue else "spec.post_install",
                f"Mounts and scripts make a startup script of {size} bytes; the limit is "
                f"{SCRIPT_BYTES}. Move arguments and text into the scripts' files.",
            )


def _check_only_queues_change(spec: Spec, before: Spec) -> Iterator[Error]:
    def cluster_wide(of: Spec) -> Json:
        on_login = {(m.path, m.remote_path, m.read_only) for _, m in of.mounts_of(None, "login")}
        return {
            "storage": ({s.existing_id for s in of.storage.values()}, on_login),
            "post_install": [s for s in of.post_install if "login" in (s.roles or ["login"])],
            "login": of.login,
            "google": of.google,
        }

    wanted = cluster_wide(spec)
    for field, value in cluster_wide(before).items():
        if wanted[field] != value:
            yield Error(
                reason=Reason.NOT_ALLOWED,
                path=f"spec.{field}",
                message="Only queues were imported, so the rest of the cluster is not ours to "
                "change. Put this back, or import the whole cluster.",
            )
