"""What a PCS cluster's Slurm is made of, read from the PCS stand-in's resources."""

import base64
import email
import gzip
from dataclasses import dataclass

import yaml

from hpcplane.sandbox.cloud.aws.ec2 import catalog
from hpcplane.sandbox.cloud.aws.pcs import instances, settings
from hpcplane.sandbox.cloud.aws.pcs.common import CLUSTER, GROUP, QUEUE
from hpcplane.sandbox.cloud.calls import Json
from hpcplane.sandbox.cloud.world import Region, Resource

# The account that the image comes with.
IMAGE_USER = "ubuntu"


@dataclass(frozen=True)
class Nodes:
    group: Resource
    count: int
    cpus: int
    memory_mib: int
    gpus: int
    settings: dict[str, str]


@dataclass(frozen=True)
class Partition:
    nodes: list[Nodes]
    settings: dict[str, str]


@dataclass(frozen=True)
class Cluster:
    resource: Resource
    accounting: bool
    settings: dict[str, str]
    partitions: dict[str, Partition]


def cluster_of(region: Region, instance: Resource) -> Cluster:
    cluster = region.listed(CLUSTER)[instance.tags[instances.CLUSTER_TAG]]
    partitions = {}
    for queue in region.all(QUEUE, clusterId=cluster.id):
        entries = queue.data["computeNodeGroupConfigurations"]
        groups = (region.get(GROUP, entry["computeNodeGroupId"]) for entry in entries)
        nodes = [_nodes(region, group) for group in groups if group]
        partitions[queue.data["name"]] = Partition(nodes, _settings(queue))
    accounting = cluster.data["slurmConfiguration"]["accounting"]["mode"] == "STANDARD"
    given = settings.defaults(cluster.data["size"]) | _settings(cluster)
    return Cluster(cluster, accounting, given, partitions)


def _settings(resource: Resource) -> dict[str, str]:
    return settings.checked(resource.type, resource.data.get("slurmConfiguration", {}))


def _nodes(region: Region, group: Resource) -> Nodes:
    name = group.data["instanceConfigs"][0]["instanceType"]
    shape = catalog.types_named(region.name, name)[0]
    own = _settings(group)
    # [PCS guide: capacity-blocks-faq] shows RealMemory=249036, which is 95% of 256 GiB.
    usual_mib = shape["MemoryInfo"]["SizeInMiB"] * 95 // 100
    return Nodes(
        group,
        count=group.data["scalingConfiguration"]["maxInstanceCount"],
        cpus=shape["VCpuInfo"]["DefaultCores"],  # [docs] PCS turns hyper-threading off.
        memory_mib=int(own.get("RealMemory", usual_mib)),
        gpus=sum(each["Count"] for each in shape.get("GpuInfo", {}).get("Gpus", [])),
        settings=own,
    )


def boot_files(region: Region, instance: Resource) -> dict[str, str]:
    """What cloud-init writes on an instance, by path."""
    if "boot_files" not in instance.notes:
        group = region.listed(GROUP)[instance.tags[instances.GROUP_TAG]]
        archive = base64.b64decode(group.notes["template"].get("UserData", ""))
        parts: list[Json] = [
            yaml.load(str(part.get_payload()), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
            for part in email.message_from_bytes(archive).walk()
            if part.get_content_type() == "text/cloud-config"
        ]
        written = (file for part in parts for file in part.get("write_files", []))
        instance.notes["boot_files"] = {file["path"]: _content(file) for file in written}
    return dict(instance.notes["boot_files"])


def _content(file: Json) -> str:
    if file.get("encoding") == "gz+b64":
        return gzip.decompress(base64.b64decode(file["content"])).decode()
    return str(file["content"])


def _steps(region: Region, instance: Resource, program: str) -> list[list[str]]:
    """The arguments of each boot step that runs a program."""
    table = boot_files(region, instance).get("/etc/hpcplane/steps.tsv", "")
    rows = (line.split("\t") for line in table.split("\n"))
    return [row[3:] for row in rows if row[2:3] == [program]]


def mounts_on(region: Region, instance: Resource) -> dict[str, str]:
    """The file system's folder at each mount point."""
    return {path: folder for _, _, folder, path, *_ in _steps(region, instance, "hpcplane-mount")}


def closed_mounts_on(region: Region, instance: Resource) -> set[str]:
    """Those that only root can write to: a top that the boot does not open, or a folder of 755."""
    opened = {source for _, source, *_ in _steps(region, instance, "hpcplane-open")}
    return {
        path
        for _, source, folder, path, _, *mode in _steps(region, instance, "hpcplane-mount")
        if (source not in opened if folder == "/" else mode == ["755"])
    }


@dataclass(frozen=True)
class Users:
    uids: dict[str, int]
    # Whether there is a directory too, which the sandbox cannot ask.
    directory: bool

    def knows(self, name: str) -> bool:
        return self.directory or name in self.uids


def users_on(region: Region, instance: Resource) -> Users:
    table = boot_files(region, instance).get("/etc/hpcplane/users.tsv", "")
    rows = (line.split("\t") for line in table.splitlines())
    directory = bool(_steps(region, instance, "hpcplane-directory"))
    return Users({name: int(uid) for name, uid, *_ in rows}, directory)
