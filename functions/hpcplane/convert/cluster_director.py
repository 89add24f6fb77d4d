"""A Google Cluster Director cluster, as its API takes or returns it, as a cluster of ours."""

import re

from hpcplane.convert.draft import (
    Choices,
    Draft,
    IfAllowed,
    as_name,
    distinct,
    label,
    name_from,
    origins,
    plain,
)
from hpcplane.convert.partitions import Group, as_queues, bounded
from hpcplane.convert.report import Conversion, finish
from hpcplane.convert.source import Carried, Field, bare
from hpcplane.model.backends.google.storage import HOME, sizes_of
from hpcplane.model.documents import unreadable
from hpcplane.model.spec import Storage

_CAPACITIES = {
    "newOnDemandInstances": "on_demand",
    "newSpotInstances": "spot",
    "newReservedInstances": "reserved",
    "newFlexStartInstances": "flex_start",
}
_STORAGE_TYPES = {"filestore": "nfs", "lustre": "lustre", "bucket": "bucket"}
_CLASSES = {word: word for word in ("standard", "nearline", "coldline", "archive")}
_STATE = "The service reports this. It is not a setting."
_OUR_NAME = "What is made is named after the cluster, in the deployment's project."
_NOTHING_EXISTING = "--new-network uses nothing that exists already"

_REASONS = {
    **dict.fromkeys(("createTime", "updateTime", "reconciling", "loginNodes.instances"), _STATE),
    **dict.fromkeys(("newNetwork", "new*.filestore", "new*.lustre", "new*.bucket"), _OUR_NAME),
    **dict.fromkeys(("fileShare", "filesystem"), _OUR_NAME),
    "networkResources.*.network": _STATE,
    "slurm.*.labels": "Only the whole cluster takes labels.",
    "zone": "A cluster has one zone. In an existing network it is chosen for the machine types.",
    "computeResources.*.machineType": "No partition uses this compute resource.",
}


def recognises(source: Field) -> bool:
    return bool((source["cluster"] or source)["orchestrator"])


def convert(source: Field, choices: Choices) -> Conversion:
    cluster = source["cluster"] or source
    slurm = cluster["orchestrator.slurm"]
    if not slurm["partitions"]:
        message = "The cluster has no Slurm partitions. Only those can be converted."
        raise unreadable(message, slurm.line, (slurm.path,))
    login, (groups, default) = slurm["loginNodes"], _queues(cluster, choices)
    zones = [each for each in cluster.walk() if each.path.endswith(".zone") and each.word]
    labels = cluster["labels"].children
    spec = {
        "provider": "google",
        "region": _region(cluster["name"] or source["parent"], zones),
        "scheduler": {"default_queue": default},
        "description": IfAllowed(cluster["description"].free_text()),
        "labels": {key: label(key, value) for key, value in labels.items()},
        "network": _network(cluster["networkResources"], zones, choices),
        "storage": _storage(cluster["storageResources"], login, groups, choices),
        "login": {
            "count": login["count"].number(),
            "instance_type": login["machineType"].carry(),
            "public_address": login["enablePublicIps"].flag(),
            "root_disk": _disk(login["bootDisk"]),
        },
        "queues": {name: group.queue for name, group in groups.items()},
        "google": {
            # The API leaves out what is false, and our default is true.
            "os_login": login["enableOsLogin"].flag() or False,
            "login_startup_script": IfAllowed(login["startupScript"].script()),
            "prolog_scripts": IfAllowed([each.script() for each in slurm["prologBashScripts"]]),
            "epilog_scripts": IfAllowed([each.script() for each in slurm["epilogBashScripts"]]),
        },
    }
    name = _name(source["clusterId"] or cluster["name"], choices)
    return finish(source, {"action": "create_cluster", "cluster": name, "spec": spec}, _REASONS)


def _name(given: Field, choices: Choices) -> str:
    if choices.cluster:
        given.leave("--cluster names the cluster.")
        return choices.cluster
    if "/" not in given.word:
        return name_from(given, "cluster") if given.word else as_name(choices.stem, "cluster")
    name = as_name(_last_part(given.word), "cluster")
    given.accept()
    given.note(f"The request makes a new cluster, {name}, in the deployment's project.")
    return name


def _region(name: Field, zones: list[Field]) -> Carried:
    if located := re.search(r"/locations/([^/]+)", name.word):
        return name.gives(located[1])
    if zones:
        # A field of its own: the zone itself is carried over only into a new network.
        return Field(zones[0].path, zones[0].line).gives(re.sub(r"-[a-z]$", "", zones[0].word))
    return name.asks_for("<region>", "The file names no Region and no zone.")


def _network(resources: Field, zones: list[Field], choices: Choices) -> Draft:
    resource = next(iter(resources.children.values()), resources)
    existing = resource["config.existingNetwork"]
    if existing and not choices.new_network:
        subnet = existing["subnetwork"]
        subnets = [subnet.carry() or subnet.asks_for("<subnetwork>", "The file names none.")]
        return {"existing": {"vpc_id": existing["network"].carry(), "subnet_ids": subnets}}
    existing.leave("The cluster gets a network of its own.")
    return {"zones": distinct([zone.carry() for zone in zones])[:1]}


def _queues(cluster: Field, choices: Choices) -> tuple[dict[str, Group], Carried | None]:
    """And the default: the partition that the file names, as it must if it has several."""
    slurm, queues = cluster["orchestrator.slurm"], dict[str, Group]()
    named, default = slurm["defaultPartition"], None
    if not named.word and len(partitions := list(slurm["partitions"])) == 1:
        named = partitions[0]["id"]
    node_sets = {each["id"].word: each for each in slurm["nodeSets"]}
    used: set[str] = set()
    every: list[Group] = []
    for partition in slurm["partitions"]:
        groups = []
        for id_ in partition["nodeSetIds"]:
            node_set = _referred_to(id_, node_sets, "node set")
            if id_.word in used:
                id_.note("Queues share no nodes, so this one gets as many again of its own.")
            used.add(id_.word)
            mounts = {(m["id"].word, m["localMount"].word) for m in node_set["storageConfigs"]}
            group = Group(id_, _nodes(cluster, node_set, choices), [node_set], mounts)
            groups += bounded([group], every)
        made = as_queues(partition["id"], groups, queues)
        if made and named.word == partition["id"].word:
            default = Carried(next(iter(made)), (slurm["defaultPartition"],))
        queues |= made
    for name, node_set in node_sets.items():
        if name not in used:
            node_set.leave("No partition uses this node set.")
    return queues, default


def _referred_to(id_: Field, known: dict[str, Field], what: str) -> Field:
    if id_.word not in known:
        message = f"The file has no {what} with this id. Add one, or correct the id."
        raise unreadable(message, id_.line, (id_.path,))
    id_.accept()
    return known[id_.word]


def _nodes(cluster: Field, node_set: Field, choices: Choices) -> Draft:
    node_set["id"].accept()
    resources = cluster["computeResources"].children
    config = _referred_to(node_set["computeId"], resources, "compute resource")["config"]
    key = next((key for key in _CAPACITIES if config[key]), "newOnDemandInstances")
    machines, instance = config[key], node_set["computeInstance"]
    capacity: Draft = {
        "type": _CAPACITIES[key],
        "reservation": machines["reservation"].carry(),
        "max_duration": machines["maxDuration"].carry(),
    }
    if capacity["type"] == "reserved" and choices.new_network:
        machines.leave(f"{_NOTHING_EXISTING}. Nodes are on demand: give their instance_types.")
        capacity = {}
    static, dynamic = node_set["staticNodeCount"], node_set["maxDynamicNodeCount"]
    unread = next((each for each in (dynamic, static) if each and each.integer is None), None)
    total = (static.integer or 0) + (dynamic.integer or 0)
    if not unread and not total:
        node_set.note("A queue can have at least one node, so max_nodes is 1.")
    ending = machines["terminationAction"].choice(
        {"stop": "stop", "delete": "delete", "terminationactionunspecified": None}
    )
    return {
        "instance_types": [machines["machineType"].carry()],
        "min_nodes": static.number(),
        "max_nodes": unread.carry() if unread else Carried(total or 1, (dynamic, static)),
        "capacity": capacity,
        "root_disk": _disk(instance["bootDisk"]),
        "google": {
            "on_preemption": ending,
            "startup_script": IfAllowed(instance["startupScript"].script()),
        },
    }


def _disk(disk: Field) -> Draft:
    return {"type": disk["type"].carry(_last_part), "size_gib": IfAllowed(disk["sizeGb"].number())}


def _storage(resources: Field, login: Field, groups: dict[str, Group], choices: Choices) -> Draft:
    users = [(name, nodes) for name, group in groups.items() for nodes in group.members]
    # For each storage resource and path: the mounts' fields, by queue. The login nodes are None.
    mounts: dict[str, dict[str, dict[str | None, list[Field]]]] = {}
    for queue, nodes in [(None, login), *users]:
        for config in nodes["storageConfigs"]:
            _referred_to(config["id"], resources.children, "storage resource")
            at = mounts.setdefault(config["id"].word, {}).setdefault(config["localMount"].word, {})
            at.setdefault(queue, []).append(config["localMount"])
    storage: Draft = {}
    for key, resource in resources.children.items():
        if entry := _file_system(resource, choices):
            name = as_name(key, "storage", storage)
            if name != key:
                resource.note(f"Names are of a-z, 0-9 and hyphens, so this one is {name}.")
            found = [_mount(path, by, list(groups)) for path, by in mounts.get(key, {}).items()]
            storage[name] = entry | {"mounts": found}
    return storage


def _mount(path: str, by_queue: dict[str | None, list[Field]], every_queue: list[str]) -> Draft:
    fields = tuple(field for found in by_queue.values() for field in found)
    mount: Draft = {"path": Carried(path, fields)}
    queues = [name for name in every_queue if name in by_queue]
    if path == HOME:
        if len(by_queue) <= len(every_queue):
            fields[0].note(f"Every node mounts {HOME}.")
        return mount
    if not queues or None not in by_queue:
        mount["roles"] = ["compute" if queues else "login"]
    return mount | {"queues": queues if queues != every_queue else None}


def _file_system(resource: Field, choices: Choices) -> Draft | None:
    for word, type_ in _STORAGE_TYPES.items():
        resource[word].leave(_STATE)
        existing, new = resource[f"config.existing{word}"][word], resource[f"config.new{word}"]
        if existing and not choices.new_network:
            existing.note("Label it hpcplane-allow=true, so that it may be mounted.")
            return {"type": type_, "existing_id": existing.carry()}
        existing.leave(f"{_NOTHING_EXISTING}. This storage is new and empty.")
        if existing or any(bare(key) == f"new{word}" for key in resource["config"].children):
            return {"type": type_, **_new_storage(new, type_)}
    return None


def _new_storage(config: Field, type_: str) -> Draft:
    if config:
        config.note("It is kept, and billed, when the cluster is deleted. Or give `retain: false`.")
    share = next(iter(config["fileShares"]), config)
    size = share["capacityGb"].number()
    if type_ != "bucket" and isinstance(gib := plain(size), int):
        bands = sizes_of(Storage.model_validate({"type": type_}))
        offered = next((n for band in bands for n in band if n >= gib), gib)
        if offered != gib:
            share["capacityGb"].note(f"The next size that is offered is {offered} GiB.")
        size = Carried(offered, origins(size))
    tiers = {"zonal": "zonal", "regional": "regional", "tierunspecified": None}
    settings = {
        "tier": config["tier"].choice(tiers),
        "storage_class": config["storageClass"].choice(
            _CLASSES | {"storageclassunspecified": None}
        ),
        "hierarchical_namespace": config["hierarchicalNamespace.enabled"].flag(),
    }
    return {"size_gib": size, "google": settings}


def _last_part(path: str) -> str:
    return path.rpartition("/")[2]
