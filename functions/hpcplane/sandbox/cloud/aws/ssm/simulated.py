"""A small scheduler that answers hpcplane's requests to a login node, and runs nothing.

It reads the request on the program's last line and ignores the program. What it refuses follows
the real Slurm, and the same tests run against both.
"""

import base64
import json
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass

from hpcplane.model.arrays import parse_array
from hpcplane.sandbox.cloud.aws.pcs import instances
from hpcplane.sandbox.cloud.aws.pcs.common import GROUP
from hpcplane.sandbox.cloud.aws.ssm.cluster import IMAGE_USER, Cluster, Nodes, cluster_of, users_on
from hpcplane.sandbox.cloud.calls import Json
from hpcplane.sandbox.cloud.world import Region, Resource

JOB = "slurm_job"
START_SECONDS = 20  # [unconfirmed] For a node to take a job.
_CALL = re.compile(r'^serve\((QUESTIONS|CHANGES), "([A-Za-z0-9+/=]+)"\)$', re.MULTILINE)
_ACTIVE = ("PENDING", "RUNNING")
_OVER_LIMIT = "beyond max_nodes"


class _RefusedError(Exception):
    pass


@dataclass(frozen=True)
class _Slurm:
    region: Region
    login: Resource
    cluster: Cluster

    def jobs(self, **fields: str) -> list[Resource]:
        return self.region.all(JOB, cluster=self.cluster.resource.id, **fields)

    def active(self, **fields: str) -> list[Resource]:
        return [job for job in self.jobs(**fields) if job.data["state"] in _ACTIVE]

    @property
    def books(self) -> Json:
        """Accounts' weights, and users' accounts with the default one first."""
        empty = {"accounts": {"root": 1}, "users": {}}
        books: Json = self.cluster.resource.notes.setdefault("slurm_accounts", empty)
        return books


def run(region: Region, instance: Resource, script: str) -> tuple[int, str, str]:
    if not (call := _CALL.search(script)):
        return 127, "", "No command runs in this sandbox. Start one with `local up --slurm`."
    request = json.loads(zlib.decompress(base64.b64decode(call[2])))
    verb = (_QUESTIONS if call[1] == "QUESTIONS" else _CHANGES).get(request["verb"])
    if verb is None:
        return 1, "", f"KeyError: {request['verb']!r}"
    try:
        answer = verb(_Slurm(region, instance, cluster_of(region, instance)), request)
    except _RefusedError as error:
        answer = {"refused": str(error)}
    return 0, base64.b64encode(zlib.compress(json.dumps(answer).encode())).decode() + "\n", ""


def _find(slurm: _Slurm, request: Json) -> Json:
    return {"id": next((job.id for job in slurm.jobs(name=request["name"])), None)}


def _submit(slurm: _Slurm, request: Json) -> Json:
    if (found := _find(slurm, request))["id"]:
        return found
    region, user = slurm.region, request["user"] or IMAGE_USER
    users = users_on(region, slurm.login)
    if user != IMAGE_USER and not users.knows(user):  # [unconfirmed]
        raise _RefusedError(f"The login node has no user {user}. Add them to the spec's users.")
    options = dict(option[2:].partition("=")[::2] for option in request["options"])
    indexes = [index for part in parse_array(options.get("array", "0")) for index in part]
    # [Slurm: slurm.conf] Each index counts as a job. Slurm also counts those that ended lately.
    if "array" in options and max(indexes) >= int(slurm.cluster.settings["MaxArraySize"]):
        raise _RefusedError("Invalid job array specification")
    most = int(slurm.cluster.settings["MaxJobCount"])
    if len(indexes) + sum(len(job.notes["indexes"]) for job in slurm.active()) >= most:
        # [Slurm: slurm.conf]
        raise _RefusedError(f"The controller keeps fewer than {most} jobs, and has no room.")
    _nodes_for(slurm.cluster, options)
    data = {"name": request["name"], "cluster": slurm.cluster.resource.id, "user": user}
    data |= {"account": _account(slurm, request, user), "state": "PENDING", **options}
    data["uid"] = str(users.uids.get(user, "nobody"))
    # One count for all regions, so that `end_job` needs no more than the id.
    id_ = str(1 + sum(len(each.listed(JOB)) for each in region.world.regions.values()))
    job = region.add(Resource(JOB, id_, data, {}))
    job.notes = {"indexes": indexes, "nodes": [], "end": lambda ok: _end_now(region, job, ok)}
    region.after(START_SECONDS, lambda: _start(slurm, job))
    return {"id": id_}


def _needs(options: Json) -> tuple[int, int, int]:
    """Each node's CPUs, MiB and GPUs."""
    return (
        int(options["ntasks-per-node"]) * int(options["cpus-per-task"]),
        int(options.get("mem", "0").rstrip("M")),
        int(options.get("gres", "0").rpartition(":")[2]),
    )


def _nodes_for(cluster: Cluster, options: Json) -> list[Nodes]:
    if options["partition"] not in cluster.partitions:
        raise _RefusedError("Invalid partition name specified")  # [Slurm: error messages]
    cpus, memory_mib, gpus = _needs(options)
    fitting = [
        nodes
        for nodes in cluster.partitions[options["partition"]].nodes
        if nodes.cpus >= cpus and nodes.memory_mib >= memory_mib and nodes.gpus >= gpus
    ]
    if sum(nodes.count for nodes in fitting) < int(options["nodes"]):  # [Slurm: error messages]
        raise _RefusedError("Requested node configuration is not available")
    return fitting


def _account(slurm: _Slurm, request: Json, user: str) -> str:
    if not slurm.cluster.accounting:
        return request["account"] or "(null)"
    mine = slurm.books["users"].get(user, [])
    account: str = request["account"] or next(iter(mine), "root")
    if request["enrol"] and account in slurm.books["accounts"] and account not in mine:
        mine = slurm.books["users"][user] = [*mine, account]
    if account not in mine and slurm.cluster.settings.get("AccountingStorageEnforce"):
        # [Slurm: error messages]
        raise _RefusedError("Invalid account or account/partition combination specified")
    return account


def _start(slurm: _Slurm, job: Resource) -> None:
    """Jobs share CPUs without limit, so one waits for another only for memory."""
    region = slurm.region
    if job.data["state"] != "PENDING" or slurm.cluster.resource.deleted:
        return
    cluster = cluster_of(region, slurm.login)
    try:
        fitting = _nodes_for(cluster, job.data)
    except _RefusedError:
        job.data["reason"], fitting = "PartitionConfig", []
    # [Slurm: slurm.conf] Memory is reserved only with a value such as CR_CPU_Memory.
    counted = "memory" in cluster.settings["SelectTypeParameters"].lower()
    taken = (
        instances.occupy(region, each.group, _full(slurm, each, job) if counted else ())
        for each in fitting
    )
    if (node := next(filter(None, taken), None)) is None:
        region.world.at(region.world.clock() + 60, lambda: _start(slurm, job))
        return
    job.notes["nodes"] = [node]
    job.data["state"] = "RUNNING"
    if (seconds := region.world.job_seconds) is not None:
        region.world.at(region.world.now + seconds, lambda: _end(region, job, "COMPLETED"))


def _full(slurm: _Slurm, nodes: Nodes, job: Resource) -> list[int]:
    """The numbers of the nodes that lack memory for the job. Only what jobs ask for counts."""
    running = slurm.jobs(state="RUNNING")
    return [
        node.notes["number"]
        for node in instances.of_group(slurm.region, nodes.group)
        if sum(_needs(j.data)[1] for j in [job, *(j for j in running if node in j.notes["nodes"])])
        > nodes.memory_mib
    ]


def _end(region: Region, job: Resource, state: str) -> None:
    if job.data["state"] not in _ACTIVE:
        return
    job.data["state"] = "NODE_FAIL" if _lost_its_node(job) else state
    still_used = [
        node for other in region.all(JOB, state="RUNNING") for node in other.notes["nodes"]
    ]
    for node in job.notes["nodes"]:
        if node not in still_used:
            instances.vacate(region, node)


def _lost_its_node(job: Resource) -> bool:
    return any(node.deleted for node in job.notes["nodes"])


def _end_now(region: Region, job: Resource, succeeded: bool) -> None:
    if job.data["state"] != "RUNNING":
        raise ValueError(f"Job {job.id} is {job.data['state']}; only a running job can end.")
    _end(region, job, "COMPLETED" if succeeded else "FAILED")


def _status(slurm: _Slurm, request: Json) -> Json:
    groups = []
    for job in slurm.jobs(name=request["name"]):
        if _lost_its_node(job):
            _end(slurm.region, job, "NODE_FAIL")
        state, mask = job.data["state"], sum(1 << index for index in job.notes["indexes"])
        why = job.data.get("reason", "Resources") if state == "PENDING" else ""
        groups.append([state, why, int(state == "FAILED"), 0, f"{mask:x}"])
    return {"groups": groups, "accounting": slurm.cluster.accounting}


def _logs(slurm: _Slurm, request: Json) -> Json:
    text = "No command runs in this sandbox. Start one with `local up --slurm`.\n"
    return {"files": [["", text, ""] for _ in slurm.jobs(name=request["name"])] or None}


def _load(slurm: _Slurm, request: Json) -> Json:
    cpus: dict[str, int] = {}
    jobs = [job for job in slurm.active(partition=request["partition"]) if not _lost_its_node(job)]
    for job in jobs:
        if job.data["state"] == "RUNNING":
            each = int(job.data["ntasks"]) * int(job.data["cpus-per-task"])
            account = job.data["account"]
            cpus[account] = cpus.get(account, 0) + each * len(job.notes["indexes"])
    sorts = sorted({_sort(slurm, job.data) for job in jobs})
    return {"jobs": len(jobs), "cpus": cpus, "sorts": sorts, "last_busy": _last_busy(slurm)}


def _sort(slurm: _Slurm, job: Json) -> tuple[bool, str, str, int, int, int, int]:
    known = job["user"] == IMAGE_USER or users_on(slurm.region, slurm.login).knows(job["user"])
    user = job["user"] if known else job["uid"]  # squeue looks the name up on its own node.
    return job["state"] == "PENDING", user, job["account"], int(job["nodes"]), *_needs(job)


def _last_busy(slurm: _Slurm) -> dict[str, int]:
    last: dict[str, int] = {}
    for group in slurm.region.all(GROUP, clusterId=slurm.cluster.resource.id):
        for node in instances.of_group(slurm.region, group):
            if node.notes.get("busy"):
                name = group.data["name"]
                last[name] = max(last.get(name, 0), node.notes["number"])
    return last


def _limit(slurm: _Slurm, request: Json) -> Json:
    cluster_id, most = slurm.cluster.resource.id, request["most"]
    for group in slurm.region.all(GROUP, clusterId=cluster_id, name=request["group"]):
        drained = group.notes.get("drained", {})
        beyond = range(most + 1, group.data["scalingConfiguration"]["maxInstanceCount"] + 1)
        others = {number: why for number, why in drained.items() if why != _OVER_LIMIT}
        group.notes["drained"] = dict.fromkeys(beyond, _OVER_LIMIT) | others
    return {"last_busy": _last_busy(slurm)}


def _cancel(slurm: _Slurm, request: Json) -> Json:
    field = "name" if request["verb"] == "cancel" else "partition"
    for job in slurm.active(**{field: request[field]}):
        if "sorts" not in request or list(_sort(slurm, job.data)) in request["sorts"]:
            _end(slurm.region, job, "CANCELLED")
    return {}


def _accounts(slurm: _Slurm, request: Json) -> Json:
    if not slurm.cluster.accounting:
        return {"accounts": {}, "users": {}}
    return {
        field: {name: value for name, value in slurm.books[field].items() if name in request[field]}
        for field in ("accounts", "users")
    }


def _converge(slurm: _Slurm, request: Json) -> Json:
    if not slurm.cluster.accounting:
        return _accounts(slurm, request) | {"problem": "The cluster keeps no accounts."}
    weights, users = slurm.books["accounts"], slurm.books["users"]
    weights.update(request["weights"])
    dropped = set(request["accounts"]) - request["weights"].keys()
    for user in sorted({*users, *request["members"]}):
        managed = request["accounts"] if user in request["users"] else dropped
        kept = [account for account in users.get(user, []) if account not in managed]
        wanted = list(dict.fromkeys([*request["members"].get(user, []), *kept]))
        if unknown := set(wanted) - weights.keys():
            return _accounts(slurm, request) | {"problem": f"{min(unknown)} doesn't exist."}
        for job in slurm.active(user=user):
            if (account := job.data["account"]) in set(users.get(user, [])) - set(wanted):
                problem = f"{user} has unfinished jobs in the share {account}."
                return _accounts(slurm, request) | {"problem": problem}
        users[user] = wanted
        if not wanted:
            del users[user]
    for name in dropped:
        weights.pop(name, None)
    return _accounts(slurm, request)


_Verbs = dict[str, Callable[[_Slurm, Json], Json]]
_QUESTIONS: _Verbs = {
    "find": _find,
    "status": _status,
    "logs": _logs,
    "load": _load,
    "accounts": _accounts,
    "nothing": lambda slurm, request: {},
}
_CHANGES: _Verbs = {
    "submit": _submit,
    # No submission is cut short here.
    **dict.fromkeys(("release", "discard"), lambda slurm, request: {}),
    "cancel": _cancel,
    "clear": _cancel,
    "limit": _limit,
    "converge": _converge,
}
