"""Storage's part of a blueprint."""

from dataclasses import dataclass
from typing import Any

from hpcplane.engine.blueprint import Computed, Ref, Resource, Stage
from hpcplane.engine.provider import Design
from hpcplane.model.base import Json
from hpcplane.providers.aws.network.parts import Drafts, NetworkParts
from hpcplane.providers.aws.storage.efs import NFS_PORT
from hpcplane.providers.aws.storage.file_system import FileSystem
from hpcplane.providers.aws.storage.mount_target import MountTarget


@dataclass(frozen=True)
class StorageParts:
    resources: list[Resource]
    # What a node mounts, up to the folder, by storage name.
    sources: dict[str, Any]
    # Addresses that must be ready before a node can mount it, by storage name.
    ready: dict[str, tuple[str, ...]]
    outputs: Json


def storage_parts(design: Design, network: NetworkParts) -> StorageParts:
    drafts = Drafts(design, Stage.STORAGE)
    sources, ready, outputs = {}, {}, {}
    for name, storage in design.spec.storage.items():
        chosen = design.choices["storage"][name]
        address = f"storage.{name}.file_system"
        if "existing_id" in chosen:
            file_system = drafts.use(address, FileSystem, chosen["existing_id"])
        else:
            file_system = drafts.add(address, FileSystem, retain=storage.retain, encrypted=True)
        sources[name] = Computed(efs_source, (file_system, design.spec.region))
        ready[name] = _mount_targets(drafts, network, name, file_system)
        mounts = [mount.path for mount in storage.mounts]
        outputs[name] = {"file_system_id": file_system, "mounts": mounts}
    return StorageParts(drafts.resources, sources, ready, outputs)


def _mount_targets(
    drafts: Drafts, network: NetworkParts, name: str, file_system: Ref
) -> tuple[str, ...]:
    found = drafts.design.choices["storage"][name].get("mount_targets", {})
    addresses = {zone: f"storage.{name}.mount_targets.{zone}" for zone in network.subnets}
    group = f"storage.{name}.security_group"
    if addresses.keys() - found.keys():
        drafts.add_service_group(group, NFS_PORT, network.node_groups)
    for zone, address in addresses.items():
        if zone in found:
            drafts.use(address, MountTarget, found[zone])
            continue
        properties = {
            "file_system": file_system,
            "subnet": network.subnets[zone][0],
            "security_groups": [Ref(group)],
        }
        drafts.resources.append(Resource(address, MountTarget.name, Stage.STORAGE, properties))
    return (file_system.address, *addresses.values())


def efs_source(id_: str, region: str) -> str:
    return f"{id_}.efs.{region}.amazonaws.com{'.cn' if region.startswith('cn-') else ''}:"
