"""What can be asked of Slurm without changing it. This is the whole of the read-only document.

A request is data from a function that may not have a shell here. It reaches Slurm's commands
only as the value of an option, and it never names a file that Slurm has no record of.
"""

from __future__ import annotations

import base64
import functools
import glob
import json
import math
import os
import pwd
import re
import subprocess
import zlib
from typing import Any

# What was submitted from this node, for clusters that keep no accounting.
RECEIPTS = "/var/lib/hpcplane/jobs"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Leaves room, however badly it packs, within the 24,000 characters that SSM returns.
LOG_BYTES = 16_000
# Two of these fit in the time that a command has.
SLURM_SECONDS = 25
# A job that is no array, or the indexes of one that was cancelled before they were split off.
_REST = -1
_PASSING = r"Unable to contact|timed out|Connection refused|persistent connection|try again|Zero By"


class RefusedError(Exception):
    """Asking again would get the same answer."""


class BusyError(Exception):
    """Asking again may work."""


def checked(pattern: str, value: Any) -> str:
    if not re.fullmatch(pattern, str(value)):
        raise RefusedError(f"{value!r} is not a valid name.")
    return str(value)


def run(*command: str, user: str | None = None, feed: str = "") -> str:
    """A command's output. Root's environment stays out of it, and so out of jobs."""
    who = pwd.getpwnam(user or "root")
    folders = sorted(glob.glob("/opt/aws/pcs/scheduler/slurm-*/bin"), reverse=True)
    # An image may hold several releases. The PCS agent points this link at the cluster's.
    release = os.path.basename(os.path.realpath("/etc/aws/pcs/scheduler/slurm"))
    folders.sort(key=lambda folder: f"/{release}/" not in folder)
    environment = {"PATH": ":".join([*folders, PATH]), "SLURM_BITSTR_LEN": "0", "LANG": "C.UTF-8"}
    environment.update(HOME=who.pw_dir, USER=who.pw_name, LOGNAME=who.pw_name)

    def become() -> None:
        os.initgroups(who.pw_name, who.pw_gid)
        os.setgid(who.pw_gid)
        os.setuid(who.pw_uid)

    try:
        done = subprocess.run(
            command,
            input=feed.encode(),
            capture_output=True,
            cwd="/",
            env=environment,
            preexec_fn=become if user else None,
            timeout=SLURM_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise BusyError(f"{command[0]} did not answer in {SLURM_SECONDS} s.") from None
    except FileNotFoundError:
        raise RefusedError(f"The login node has no {command[0]}. Use an image for PCS.") from None
    if done.returncode:
        said = " ".join((done.stderr or done.stdout).decode(errors="replace").split())[:1000]
        raise (BusyError if re.search(_PASSING, said) else RefusedError)(said)
    return done.stdout.decode(errors="replace")


def rows(*command: str) -> list[list[str]]:
    lines = run(*command).splitlines()
    return [[cell.strip() for cell in line.split("|")] for line in lines if "|" in line]


@functools.lru_cache
def _configuration() -> str:
    return run("scontrol", "show", "config")


def setting(name: str) -> str:
    found = re.search(rf"^{name} *= *(.*)$", _configuration(), re.MULTILINE)
    return found.group(1).strip() if found else ""


def has_accounting() -> bool:
    return "slurmdbd" in setting("AccountingStorageType")


def job_name(request: Any) -> str:
    return checked(r"[a-z0-9-]{1,63}-[0-9a-f]{32}", request["name"])


def receipt(name: str) -> Any:
    try:
        with open(f"{RECEIPTS}/{name}") as file:
            return json.load(file)
    except (FileNotFoundError, ValueError):
        return None


def ids_named(name: str) -> list[int]:
    """Oldest first. Any after the first was a duplicate, cancelled before it could run."""
    found = run("squeue", "-ah", "-t", "all", f"--name={name}", "-o", "%F").split()
    if has_accounting():
        search = ("sacct", "-anXP", "-S", "now-30days", f"--name={name}", "-o", "jobid")
        # The first search hides what was cancelled before it could start.
        found += run(*search).split() + run(*search, "-E", "now", "-s", "CA").split()
    kept = receipt(name)
    return sorted({int(id_.split("_")[0]) for id_ in found} | ({kept["id"]} if kept else set()))


def find(request: Any) -> Any:
    ids = ids_named(job_name(request))
    return {"id": str(ids[0]) if ids else None}


def _indexes(text: str) -> list[int]:
    """The indexes in `3` or `[1-9:2,12%4]`. A record that names none stands for `_REST`."""
    runs = re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", text.split("%")[0])
    found = [i for a, b, step in runs for i in range(int(a), int(b or a) + 1, int(step or 1))]
    return found or [_REST]


def status(request: Any) -> Any:
    """Indexes in one state come as a bit mask, which keeps the largest array's answer short."""
    name, id_ = job_name(request), checked(r"[0-9]{1,10}", request["id"])
    accounting, states = has_accounting(), {}
    if accounting:
        fields = "jobid,jobname,state,exitcode"
        for job, named, state, code in rows("sacct", "-anXP", f"--jobs={id_}", "-o", fields):
            if named == name:
                code, signal = code.split(":")
                for index in _indexes(job.partition("_")[2]):
                    states[index] = (state.split()[0], "", int(code), int(signal))
    fields = "ArrayJobID:|,ArrayTaskID:|,State:|,exit_code:|,Reason:"
    for job, task, state, code, why, *_ in rows(
        "squeue", "-ahr", "-t", "all", f"--name={name}", "-O", fields
    ):
        if job == id_:
            # Older releases print the status as wait() gives it.
            pair = code.split(":") if ":" in code else (int(code) >> 8 & 255, int(code) & 127)
            for index in _indexes(task):
                states[index] = (state, why[:200], int(pair[0]), int(pair[1]))
    rest = states.pop(_REST, None)
    masks: dict[Any, int] = {}
    for index, state_of in sorted(states.items()):
        masks[state_of] = masks.get(state_of, 0) | 1 << index
    groups = [[*state_of, format(mask, "x")] for state_of, mask in masks.items()]
    return {"groups": groups, "rest": rest, "accounting": accounting}


def submitted(name: str, id_: str) -> tuple[str, str] | None:
    """Who submitted a job, and the command that they did it with."""
    kept = receipt(name)
    if kept and str(kept["id"]) == id_:
        return kept["user"], kept["line"]
    search = ("sacct", "-anXP", f"--jobs={id_}", "-o", "jobname,user,submitline")
    for line in run(*search).splitlines() if has_accounting() else ():
        named, user, command = line.split("|", 2)
        if named == name:
            return user, command
    return None


def output_path(pattern: str, id_: str, index: int) -> str:
    values = {"%%": "%", "%j": id_, "%A": id_, "%a": str(index)}
    return re.sub(r"%[%jAa]", lambda found: values[found.group(0)], pattern)


def logs(request: Any) -> Any:
    """The ends of a job's own output files, read with its user's rights."""
    id_ = checked(r"[0-9]{1,10}", request["id"])
    record = submitted(job_name(request), id_)
    if record is None:
        return {"files": None}
    user, line = record
    if pwd.getpwnam(user).pw_uid == 0:
        raise RefusedError("The job is root's, and so is not one of ours.")
    # Submit puts these options last. A folder's name can hold anything but a backslash.
    patterns = re.search(r" --output=(/.*?)(?: --error=(/.*))? --comment=hpcplane$", line)
    files = []
    wanted = [pattern for pattern in patterns.groups() if pattern] if patterns else []
    for pattern in wanted:
        path = output_path(pattern, id_, int(request["index"]))
        try:
            size = str(LOG_BYTES // len(wanted))
            files.append([path, run("tail", "-c", size, "--", path, user=user), ""])
        except RefusedError as error:
            files.append([path, "", str(error)])
    return {"files": files}


def partition_of(request: Any) -> str:
    return "--partition=" + checked(r"[A-Za-z][A-Za-z0-9-]{0,63}", request["partition"])


def load(request: Any) -> Any:
    """Anyone's jobs in a partition that have not ended, and the CPUs that each account holds."""
    jobs = rows("squeue", "-ah", partition_of(request), "-o", "%a|%T|%C")
    cpus: dict[str, int] = {}
    for account, state, count in jobs:
        if state != "PENDING":
            cpus[account] = cpus.get(account, 0) + int(count)
    sorts = sorted(jobs_by_sort(request))
    listed = sorts if len(pack(sorts)) <= LOG_BYTES else None
    return {"jobs": len(jobs), "cpus": cpus, "sorts": listed, "last_busy": last_busy()}


def jobs_by_sort(request: Any) -> dict[Any, list[str]]:
    """Ids, by whether they wait, user, account, nodes, and each node's CPUs, MiB and GPUs."""
    fields = "JobArrayID State UserName Account NumNodes NumTasks NumCPUs MinCpus MinMemory"
    fields += " tres-alloc tres-per-node tres-per-job tres-per-task"
    layout = ",".join(f"{field}:|" for field in fields.split())
    found: dict[Any, list[str]] = {}
    for row in rows("squeue", "-ahr", partition_of(request), "-O", layout):
        id_, state, user, account, nodes, tasks, cpus, least, memory, whole, *gres = row
        count = max(_number(nodes), 1)
        per_node, per_job, per_task = (_gpus(each) for each in gres[:3])
        # MinMemory may be each CPU's. Where none was asked for, the total is a whole node's.
        total = re.search(r"mem=([^,]+)", whole) if _number(memory) else None
        needs = (
            max(_number(least), math.ceil(_number(cpus) / count)),
            _mib(total.group(1)) // count if total else _mib(memory),
            max(per_node, math.ceil(max(per_job, per_task * _number(tasks)) / count)),
        )
        found.setdefault((state == "PENDING", user, account, count, *needs), []).append(id_)
    return found


def _number(text: str) -> int:
    """Of `3`, `2-4` or `1.5K`, and 0 of `N/A`."""
    found = re.match(r"([0-9.]+)(K?)", text)
    return math.ceil(float(found.group(1)) * (1024 if found.group(2) else 1)) if found else 0


def _mib(text: str) -> int:
    found = re.match(r"([0-9.]+)([MGT]?)", text)
    return int(float(found.group(1)) * 1024 ** "MGT".index(found.group(2))) if found else 0


def _gpus(text: str) -> int:
    """Of `gres:gpu:2`, `gres/gpu:a100=2` or `gres/gpu`."""
    asked = (re.split("[:=]", each)[-1] for each in text.split(",") if re.search(r"\bgpu\b", each))
    return sum(int(last) if last.isdigit() else 1 for last in asked)


def last_busy() -> dict[str, int]:
    """By node group, the highest number among the nodes that have a job of any partition."""
    last: dict[str, int] = {}
    hosts = run("squeue", "-aho", "%N")
    for group, numbers in re.findall(r"([\w-]+)-(\d+\b(?!-)|\[[\d,-]+\])", hosts):
        last[group] = max(last.get(group, 0), *map(int, re.findall(r"\d+", numbers)))
    return last


def associations() -> tuple[dict[str, Any], dict[str, list[str]]]:
    """Each account's weight, and each user's accounts with the default one first."""
    if not has_accounting():
        raise RefusedError("The cluster keeps no accounts. Set scheduler.accounting to true.")
    cluster = f"cluster={setting('ClusterName')}"
    weights: dict[str, Any] = {}
    users: dict[str, list[str]] = {}
    show = ("sacctmgr", "-nP", "show")
    for account, user, weight in rows(*show, "association", cluster, "format=account,user,share"):
        if not user:
            weights[account] = int(weight) if weight.isdigit() else weight
        elif account not in users.setdefault(user, []):
            users[user].append(account)
    for user, default in rows(*show, "user", cluster, "format=user,defaultaccount"):
        if user in users:
            users[user].sort(key=lambda account: (account != default, account))
    return weights, users


def accounts(request: Any) -> Any:
    """Only the accounts and users asked about: a directory may have thousands of others."""
    weights, users = associations() if has_accounting() else ({}, {})
    return {
        "accounts": {name: weights[name] for name in request["accounts"] if name in weights},
        "users": {name: users[name] for name in request["users"] if name in users},
    }


def nothing(request: Any) -> Any:
    return {}


QUESTIONS = {verb.__name__: verb for verb in (find, status, logs, load, accounts, nothing)}


def pack(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return base64.b64encode(zlib.compress(text.encode(errors="replace"))).decode()


def unpack(text: str) -> Any:
    return json.loads(zlib.decompress(base64.b64decode(text)))


def serve(verbs: Any, packed: str) -> None:
    request = unpack(packed)
    try:
        # The agent answers before the boot scripts have made users and mounted their homes.
        booting = "/var/lib/cloud/instance"
        if os.path.isdir(booting) and not os.path.exists(f"{booting}/boot-finished"):
            raise BusyError("The login node is still starting.")
        answer = verbs[request["verb"]](request)
    except RefusedError as error:
        answer = {"refused": str(error)}
    except BusyError as error:
        answer = {"busy": str(error)}
    print(pack(answer))
