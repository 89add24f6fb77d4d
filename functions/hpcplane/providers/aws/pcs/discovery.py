"""A hand-made PCS cluster in our terms, for import and for search. Nothing here writes."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import ValidationError

from hpcplane.engine.kind import Owner
from hpcplane.engine.provider import Discovery
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Errors, Reason, RefusedError, invalid
from hpcplane.model.requests import ImportSource
from hpcplane.model.search import Found
from hpcplane.model.spec import Spec
from hpcplane.providers.aws import tags
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.names import unused_key
from hpcplane.providers.aws.network import choose_network
from hpcplane.providers.aws.network.subnet import Subnet
from hpcplane.providers.aws.nodes.identity import choose_boundary
from hpcplane.providers.aws.nodes.instance_types import look_up_instance_types
from hpcplane.providers.aws.pcs import api
from hpcplane.providers.aws.pcs.api import groups_of
from hpcplane.providers.aws.pcs.blueprint import CLUSTER, LOGIN_GROUP, group_address
from hpcplane.providers.aws.pcs.cluster import read_cluster
from hpcplane.providers.aws.pcs.kind import ACTIVE
from hpcplane.providers.aws.pcs.machines import describe_types
from hpcplane.providers.aws.pcs.node_group import read_group
from hpcplane.providers.aws.pcs.queue import is_default
from hpcplane.providers.aws.pcs.stored import Group, PcsChoices, PcsLogin, PcsQueue, SlurmSettings

_IDS = "source.ids"
_CAPACITIES = {"ONDEMAND": "on_demand", "SPOT": "spot"}
# A hand-made group keeps these as they are.
_ITS_OWN = ("image", "subnets", "launch_template", "instance_profile", "settings")


def find_clusters(aws: Aws) -> Iterator[Found]:
    for found in api.CLUSTERS.describe_all(aws):
        read, labels = read_cluster(found), api.tags_of(aws, found) or {}
        subnet = Subnet().describe_ids(aws, [read["subnet"]]).get(read["subnet"])
        yield Found(
            id=found["id"],
            name=found["name"],
            status=found["status"],
            zones=[subnet["AvailabilityZone"]] if subnet else [],
            network=subnet["VpcId"] if subnet else None,
            details={
                "arn": found["arn"],
                **{name: read[name] for name in ("version", "size", "accounting")},
                "queues": sorted(queue["name"] for queue in api.QUEUES.summaries(aws, found["id"])),
                "cluster": labels.get(tags.CLUSTER),
                "labels": labels,
            },
        )


@dataclass(frozen=True)
class _HandMade:
    """As PCS describes them."""

    cluster: Json
    queues: list[Json]
    groups: dict[str, Json]

    @property
    def outside_queues(self) -> list[Json]:
        used = {id_ for queue in self.queues for id_ in groups_of(queue)}
        return [group for id_, group in self.groups.items() if id_ not in used]


def discover(cloud: Aws, owner: Owner, source: ImportSource) -> Discovery | None:
    rows = api.CLUSTERS.summaries(cloud)
    named = [row for row in rows if {row["id"], row["name"], row["arn"]} & {*source.ids}]
    cluster = api.CLUSTERS.get(cloud, named[0]["id"]) if named else None
    if cluster is None:
        return None
    if len(source.ids) > 1:
        message = "A PCS cluster comes with all its queues and node groups. Name the cluster alone."
        raise RefusedError(invalid(_IDS, message))
    queues, groups = (sort.describe_all(cloud, cluster["id"]) for sort in (api.QUEUES, api.GROUPS))
    made = _HandMade(cluster, queues, {group["id"]: group for group in groups})
    Errors([*_check_objects(cloud, [cluster, *queues, *groups]), *_check_shape(made)]).raise_any()
    return _derive(cloud, made)


def _check_objects(aws: Aws, objects: list[Json]) -> Iterator[Error]:
    for found in objects:
        message = tags.import_problem(found["arn"], api.tags_of(aws, found) or {})
        if not message and found["status"] != ACTIVE:
            message = f"{found['arn']} is {found['status']}. Import it once it is {ACTIVE}."
        if message:
            yield Error(reason=Reason.NOT_ALLOWED, message=message, path=_IDS)


def _check_shape(made: _HandMade) -> Iterator[Error]:
    logins = [read_group(group) for group in made.outside_queues]
    fixed = [g for g in logins if g["min_nodes"] == g["max_nodes"] > 0]
    if len(logins) != 1 or not fixed or fixed[0]["purchase"] != "ONDEMAND":
        yield invalid(
            _IDS,
            f"Jobs go through login nodes, and {len(logins)} node groups are outside any queue. "
            "Leave exactly one, on demand, whose minimum and maximum are equal and above 0.",
        )
    holders: dict[str, str] = {}
    for queue in made.queues:
        name, groups = queue["name"], [made.groups[id_] for id_ in groups_of(queue)]
        for group in groups:
            if (first := holders.setdefault(group["id"], name)) != name:
                message = f"The queues {first} and {name} share the node group {group['name']}."
                yield invalid(_IDS, f"{message} Give each its own before importing.")
        purchases = {read_group(group)["purchase"] for group in groups}
        if len(purchases) != 1 or not purchases <= _CAPACITIES.keys():
            message = f"The queue {name} needs node groups that are all on demand or all Spot."
            yield invalid(_IDS, f"{message} Change that before importing.")


def _derive(aws: Aws, made: _HandMade) -> Discovery:
    cluster, login = read_cluster(made.cluster), read_group(made.outside_queues[0])
    groups = {id_: read_group(group) for id_, group in made.groups.items()}
    names = {name for group in groups.values() for name in group["instance_types"]}
    known = {each.name: each for each in look_up_instance_types(aws, names)}
    if gone := sorted(names - known.keys()):
        message = f"{aws.region} no longer has {gone[0]}. Replace its node group first."
        raise RefusedError(invalid(_IDS, message))
    ids = {CLUSTER.address: made.cluster["id"], LOGIN_GROUP.address: made.outside_queues[0]["id"]}
    queues: Json = {}
    chosen: dict[str, PcsQueue] = {}
    defaults = []
    for queue in made.queues:
        key = unused_key(queue["name"].lower().rstrip("-"), queues)
        own: Json = {}
        for id_ in groups_of(queue):
            part = unused_key(made.groups[id_]["name"].lower().rstrip("-"), own)
            own[part], ids[group_address(key, part)] = groups[id_], id_
        ids[f"queues.{key}.pcs_queue"] = queue["id"]
        queues[key] = _queue_spec(list(own.values()))
        each = chosen[key] = describe_types([known[name] for name in queues[key]["instance_types"]])
        each.partition, each.max_nodes = queue["name"], queues[key]["max_nodes"]
        each.groups = [_group_choices(part, group) for part, group in own.items()]
        each.imported = SlurmSettings(settings=api.settings_of(queue))
        if is_default(each.imported.settings):
            defaults.append(key)
    subnet_ids = [cluster["subnet"], *(id_ for g in groups.values() for id_ in g["subnets"])]
    spec = _spec(aws, cluster, login, queues, list(dict.fromkeys(subnet_ids)))
    network = choose_network(aws, spec, None)
    choices = PcsChoices(
        node_boundary=choose_boundary(aws),
        network=network,
        storage={},
        controller_zone=next(z for z, ids in network.subnet_ids.items() if subnet_ids[0] in ids),
        slurm_version=cluster["version"],
        size=cluster["size"],
        accounting=cluster["accounting"],
        uids={},
        login=PcsLogin(
            instance_type=login["instance_types"][0],
            imported={name: login[name] for name in (*_ITS_OWN, "instance_types")},
        ),
        queues=chosen,
        default_queue=defaults[0] if defaults else None,
        imported=SlurmSettings(settings=cluster["settings"]),
    )
    return Discovery(spec, choices.as_json(), ids)


def _queue_spec(groups: list[Json]) -> Json:
    return {
        "instance_types": list(dict.fromkeys(t for g in groups for t in g["instance_types"])),
        **{name: sum(group[name] for group in groups) for name in ("min_nodes", "max_nodes")},
        "capacity": {"type": _CAPACITIES[groups[0]["purchase"]]},
    }


def _group_choices(key: str, group: Json) -> Group:
    size = {name: group[name] for name in ("instance_types", "min_nodes", "max_nodes")}
    return Group(key=key, imported={name: group[name] for name in _ITS_OWN}, **size)


def _spec(aws: Aws, cluster: Json, login: Json, queues: Json, subnet_ids: list[str]) -> Spec:
    existing = {
        "vpc_id": Subnet().describe_ids(aws, subnet_ids[:1]).get(subnet_ids[0], {}).get("VpcId"),
        "subnet_ids": subnet_ids,
        "security_group_ids": cluster["security_groups"],
    }
    scheduler = {"type": "slurm", "idle_time": f"{cluster['idle_seconds']}s"}
    spec = {
        "region": aws.region,
        "scheduler": scheduler | {name: cluster[name] for name in ("version", "accounting")},
        "network": {"existing": existing},
        "login": {"count": login["max_nodes"], "instance_type": login["instance_types"][0]},
        "queues": queues,
    }
    try:
        return Spec.model_validate(spec)
    except ValidationError as error:
        found = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        texts = (f"It does not fit a spec. {text}. Change that first." for text in found)
        raise RefusedError(*(invalid(_IDS, text) for text in texts)) from error
