"""ParallelCluster's shared storage."""

from hpcplane.convert.draft import Choices, Draft, IfAllowed, as_name, name_from, plain
from hpcplane.convert.source import Carried, Field, bare
from hpcplane.model.backends.aws.common import SMALLEST_LUSTRE_GIB

_HOME = "/home"
_LUSTRE_STEP_GIB = 2 * SMALLEST_LUSTRE_GIB
_RETAIN = {"retain": True, "snapshot": True, "delete": False}
_EMPTY = "--new-network makes a new, empty file system in its place."


def entries(source: Field, choices: Choices, *, shared_home: bool) -> Draft:
    storage: Draft = {}
    for entry in source["SharedStorage"]:
        kind, folder = entry["StorageType"], entry["MountDir"]
        made = _KINDS.get(bare(kind.word), _unknown)(entry, choices)
        if made is None or not folder.word:
            entry.leave("This storage is not of a kind that can be mounted, or has no MountDir.")
            continue
        mount = {"path": folder.carry(lambda path: f"/{path.lstrip('/')}")}
        if "server" in made:
            mount["remote_path"] = made.pop("remote_path")
        storage[name_from(entry["Name"], "storage", storage)] = made | {"mounts": [mount]}
    paths = {plain(each)["mounts"][0]["path"].rstrip("/") for each in storage.values()}
    if shared_home and _HOME not in paths:
        name = as_name("home", "storage", storage)
        source["HeadNode"].note(f"Its shared {_HOME} becomes an EFS file system, called {name}.")
        storage[name] = {"type": "nfs", "mounts": [{"path": _HOME}]}
    return storage


def key(listed: Field, choices: Choices) -> IfAllowed | None:
    keys = [each for each in listed.walk() if each.path.endswith(".KmsKeyId") and each.word]
    if choices.new_network or len({each.word for each in keys}) != 1:
        return None
    keys[0].note("The key encrypts all disks and file systems. Tag it hpcplane:allow=true.")
    return IfAllowed(Carried(keys[0].word, tuple(keys)))


def _existing(id_: Field, choices: Choices) -> Carried | None:
    if choices.new_network:
        id_.leave(_EMPTY)
    elif id_.word:
        id_.note("Tag this file system hpcplane:allow=true, so that it may be mounted.")
        return id_.carry()
    return None


def _retain(entry: Field, settings: Field) -> Carried | None:
    if not settings["DeletionPolicy"]:
        entry.note("It is kept, and billed, when the cluster is deleted. Or give `retain: false`.")
    return settings["DeletionPolicy"].choice(_RETAIN)


def _efs(entry: Field, choices: Choices) -> Draft:
    settings = entry["EfsSettings"]
    existing = _existing(settings["FileSystemId"], choices)
    return {
        "type": entry["StorageType"].gives("nfs"),
        "existing_id": existing,
        "retain": None if existing else _retain(entry, settings),
    }


def _ebs(entry: Field, choices: Choices) -> Draft:
    settings = entry["EbsSettings"]
    entry["StorageType"].note("No head node exports a volume, so this is an EFS file system.")
    for name in ("VolumeId", "SnapshotId"):
        settings[name].leave("The EFS file system starts empty. Copy this data into it.")
    return {"type": entry["StorageType"].gives("nfs"), "retain": _retain(entry, settings)}


def _lustre(entry: Field, choices: Choices) -> Draft:
    settings = entry["FsxLustreSettings"]
    made = {"type": entry["StorageType"].gives("lustre")}
    if existing := _existing(settings["FileSystemId"], choices):
        settings.leave("An existing file system is used as it is.")
        return made | {"existing_id": existing}
    return made | {
        "size_gib": _lustre_size(settings["StorageCapacity"]),
        "retain": _retain(entry, settings),
        "s3_link": _s3_link(settings, choices),
    }


def _lustre_size(capacity: Field) -> Carried | None:
    if (gib := capacity.integer) is None:
        return capacity.number()
    steps = -(-gib // _LUSTRE_STEP_GIB)
    size = SMALLEST_LUSTRE_GIB if gib <= SMALLEST_LUSTRE_GIB else steps * _LUSTRE_STEP_GIB
    if size != gib:
        capacity.note(f"The next size that is offered is {size} GiB.")
    return capacity.gives(size)


def _s3_link(settings: Field, choices: Choices) -> IfAllowed | None:
    linked = [each["DataRepositoryPath"] for each in settings["DataRepositoryAssociations"]]
    path = next(filter(None, [settings["ImportPath"], *linked]), None)
    if path is None:
        return None
    if choices.new_network:
        path.leave("--new-network uses nothing that exists already. Give s3_link to link it.")
        return None
    path.note("Tag the bucket hpcplane:allow=true. It appears at the top, and is only read.")
    return IfAllowed(path.carry())


def _nfs_volume(entry: Field, choices: Choices) -> Draft:
    """FSx for OpenZFS and for ONTAP are NFS servers, at addresses that the file does not hold."""
    kind = entry["StorageType"]
    volume = entry[f"{kind.word}Settings.VolumeId"]
    if choices.new_network:
        volume.leave(_EMPTY)
        kind.note("This becomes an EFS file system.")
        return {"type": kind.gives("nfs")}
    hint = "The volume is mounted over NFS, by its server's DNS name and its path there."
    return {
        "type": kind.gives("nfs"),
        "server": volume.asks_for("<dns-name>", hint),
        "remote_path": volume.asks_for("/<volume-path>", hint),
    }


def _unknown(entry: Field, choices: Choices) -> Draft | None:
    kind = entry["StorageType"]
    return None if bare(kind.word) in ("", "filecache") else {"type": kind.carry()}


_KINDS = {
    "efs": _efs,
    "ebs": _ebs,
    "fsxlustre": _lustre,
    "fsxopenzfs": _nfs_volume,
    "fsxontap": _nfs_volume,
}
