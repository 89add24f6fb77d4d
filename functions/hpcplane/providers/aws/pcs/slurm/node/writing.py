"""Changes to Slurm. Each may run twice, at once or on two nodes, and may be cut short anywhere.

On the node this follows `reading.py` in one program, which is why it only pretends to import it.
"""

import contextlib
import fcntl
import glob
import json
import os
import pwd
import re
import secrets
import stat
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Iterator

    from hpcplane.providers.aws.pcs.slurm.node.reading import (
        RECEIPTS,
        BusyError,
        RefusedError,
        accounts,
        associations,
        has_accounting,
        ids_named,
        job_name,
        jobs_by_sort,
        last_busy,
        partition_of,
        receipt,
        rows,
        run,
        setting,
    )

IMAGE_USERS = ("ec2-user", "ubuntu", "rocky")
FIRST_ORDINARY_UID = 1000
OVER_LIMIT = "beyond max_nodes"
# Slurm judges a job with a late start as it does any other. It would not check a held job against
# the nodes, and --test-only counts only the nodes that are available now.
PARKED_YEAR = "2099"


@contextlib.contextmanager
def alone(name: str) -> "Iterator[None]":
    os.makedirs(RECEIPTS, mode=0o700, exist_ok=True)
    with open(f"{RECEIPTS}/.{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def submit(request: Any) -> Any:
    """Jobs go in parked, and only the oldest of a name is released, whichever node sent it."""
    name = job_name(request)
    with alone(name[-1]):
        kept = receipt(name)
        if kept:
            return {"id": str(kept["id"])}
        who = _job_user(request["user"])
        request["output"] = _lasting_output(request, who)
        command = _sbatch(request, who)
        ids = ids_named(name)
        if not ids:
            if request["asked_elsewhere"] and not has_accounting():
                return {"id": None}
            _make_room(request, who)
            _require_free_places(command, who, request["script"])
            ids = [int(run(*command, user=who.pw_name, feed=request["script"]).split(";")[0])]
        first = _release_oldest(name, ids, request["priority"])
        # Without its receipt, the job is still known to Slurm.
        with contextlib.suppress(OSError), open(f"{RECEIPTS}/{name}", "w") as file:
            json.dump({"id": first, "user": who.pw_name, "line": " ".join(command)}, file)
        return {"id": str(first)}


def release(request: Any) -> Any:
    """Finish a submission that may have been cut short. This never submits."""
    name = job_name(request)
    with alone(name[-1]):
        _release_oldest(name, [int(request["id"])], request["priority"])
    return {}


def _release_oldest(name: str, ids: "list[int]", priority: int) -> int:
    try:
        first, *duplicates = sorted({*ids, *ids_named(name)})
        for duplicate in duplicates:
            run("scancel", "--quiet", str(duplicate))
        _release(name, str(first), priority)
    except RefusedError as error:  # The job exists, so this is no refusal of it.
        raise BusyError(str(error)) from error
    return first


def _require_free_places(command: "list[str]", who: Any, script: str) -> None:
    """On a full controller, sbatch itself would retry for minutes."""
    try:
        run(*command, "--test-only", user=who.pw_name, feed=script)
    except RefusedError as error:
        if re.search("temporarily unavailable|MaxJobCount", str(error)):
            raise RefusedError(
                f"The controller keeps fewer than {setting('MaxJobCount')} jobs, and has no room. "
                "Each index of an array counts, and so does a job that ended in the last "
                f"{setting('MinJobAge')}. Send it again later, under a new key."
            ) from None


def _job_user(name: "str | None") -> Any:
    for candidate in [name] if name else IMAGE_USERS:
        with contextlib.suppress(KeyError):
            who = pwd.getpwnam(candidate)
            if who.pw_uid < FIRST_ORDINARY_UID:
                raise RefusedError(f"Jobs do not run as {candidate}, a system account.")
            return who
    if name:
        raise RefusedError(f"The login node has no user {name}. Add them to the spec's users.")
    raise RefusedError(f"The image has none of {', '.join(IMAGE_USERS)}. Give the job a user.")


def _lasting_output(request: Any, who: Any) -> str:
    """Where the home is not shared, a folder of the user's own on the first mount that allows."""
    output: str = request["output"]
    if any(f"{who.pw_dir}/".startswith(f"{mount}/") for mount in request["shared"]):
        return output
    name, file = os.path.split(output)
    for mount in filter(os.path.ismount, request["shared"]):
        if not _keeps_names(mount, who):
            continue
        usual = f"{mount}/{name}-{who.pw_name}"
        # Someone else may have taken the usual name, but cannot foresee a random one.
        earlier = sorted(glob.glob(f"{glob.escape(usual)}.*"))
        for folder in (usual, *earlier, f"{usual}.{secrets.token_hex(8)}"):
            if _made_private(folder, who):
                return f"{folder.replace('%', '%%')}/{file}"
    return output


def _keeps_names(parent: str, who: Any) -> bool:
    """Whether no other user can move a folder in it aside, and put their own in its place."""
    with contextlib.suppress(OSError):
        found = os.stat(parent)
        guarded = found.st_mode & stat.S_ISVTX or not found.st_mode & 0o022
        return bool(guarded) and found.st_uid in (0, who.pw_uid)
    return False


def _made_private(folder: str, who: Any) -> bool:
    """Make the folder if the name is free. Whether it is the user's, and closed to all others."""
    free = not os.path.lexists(folder)
    if free:
        with contextlib.suppress(RefusedError):  # A server may give root no rights.
            run("mkdir", "-m", "700", "--", folder, user=who.pw_name)
        with contextlib.suppress(OSError):  # Often only root may write at the top.
            os.mkdir(folder, 0o700)
            os.chown(folder, who.pw_uid, who.pw_gid, follow_symlinks=False)
    with contextlib.suppress(OSError):
        found = os.lstat(folder)
        if stat.S_ISDIR(found.st_mode) and found.st_uid == who.pw_uid and not found.st_mode & 0o077:
            return True
        if free:  # The server gives every file one owner, or one mode.
            os.rmdir(folder)
    return False


def _sbatch(request: Any, who: Any) -> "list[str]":
    home = who.pw_dir.replace("%", "%%")
    command = ["sbatch", f"--begin={PARKED_YEAR}-06-01", "--parsable"]
    command += [f"--job-name={request['name']}"]
    command += [*request["options"], f"--chdir={request['directory'] or who.pw_dir}"]
    command += [f"--account={request['account']}"] if request["account"] else []
    for option in ("output", "error"):
        if request[option]:
            command.append(f"--{option}={os.path.join(home, request[option])}")
    return [*command, "--comment=hpcplane"]


def _make_room(request: Any, who: Any) -> None:
    """The user's home, the job's folders, and the user's place in the share."""
    if not os.path.lexists(who.pw_dir):  # Shared homes hide the one that the image came with.
        run("install", "-d", "-m", "700", "-o", str(who.pw_uid), "-g", str(who.pw_gid), who.pw_dir)
    for pattern in filter(None, (request["output"], request["error"])):
        folder = os.path.join(who.pw_dir, os.path.dirname(pattern).replace("%%", "%"))
        run("mkdir", "-p", "--", folder, user=who.pw_name)
    if request["directory"]:  # The job makes it too, for a folder that only compute nodes have.
        with contextlib.suppress(RefusedError):
            run("mkdir", "-p", "--", request["directory"], user=who.pw_name)
    needed = request["account"] or "associations" in setting("AccountingStorageEnforce")
    if request["enrol"] and needed and has_accounting():
        with alone("accounts"):
            weights, users = associations()
            account, mine = request["account"] or "root", users.get(who.pw_name, [])
            if account in weights and account not in mine and (request["account"] or not mine):
                _change("add", "user", f"name={who.pw_name}", f"account={account}")
                # The controller hears of it a moment later.
                raise BusyError(f"{who.pw_name} is joining the share {account}.")


def _parked(name: str) -> "set[str]":
    fields = "ArrayJobID:|,EligibleTime:"
    waiting = rows("squeue", "-ah", "-t", "PENDING", f"--name={name}", "-O", fields)
    return {job for job, time, *_ in waiting if time.startswith(PARKED_YEAR)}


def _release(name: str, id_: str, priority: int) -> None:
    if id_ in _parked(name):
        nice = [f"Nice={-priority}"] if priority else []  # Only root may make a job less nice.
        try:
            run("scontrol", "update", f"JobId={id_}", *nice, "StartTime=now")
        except RefusedError:
            if id_ in _parked(name):  # Otherwise another login node was first, and it has started.
                raise


def discard(request: Any) -> Any:
    """Cancel what a submission left parked. A job that it released may be at work, and stays."""
    name = job_name(request)
    with alone(name[-1]):
        if ids := _parked(name):
            run("scancel", "--quiet", *ids)
    return {}


def cancel(request: Any) -> Any:
    with alone(job_name(request)[-1]):
        run("scancel", "--quiet", f"--name={job_name(request)}")
    return {}


def clear(request: Any) -> Any:
    if "sorts" not in request:
        run("scancel", "--quiet", partition_of(request))
        return {}
    jobs = jobs_by_sort(request)
    if ids := [id_ for sort in request["sorts"] for id_ in jobs.get(tuple(sort), ())]:
        run("scancel", "--quiet", *ids)
    return {}


def limit(request: Any) -> Any:
    """Drain a group's nodes beyond a number. Those that others have drained stay as they are."""
    closing, opening = set(), set()
    for name, state, *reason in rows("sinfo", "-ahN", "-o", "%N|%T|%E"):
        group, _, number = name.rpartition("-")
        if group != request["group"]:
            continue
        if int(number) <= request["most"] and reason == [OVER_LIMIT]:
            opening.add(name)
        elif int(number) > request["most"] and not state.startswith("drain"):
            closing.add(name)
    update = ("scontrol", "update")
    if closing:
        run(*update, f"NodeName={','.join(closing)}", "State=DRAIN", f"Reason={OVER_LIMIT}")
    if opening:
        run(*update, f"NodeName={','.join(opening)}", "State=UNDRAIN")
    return {"last_busy": last_busy()}


def _change(verb: str, entity: str, name: str, *rest: str) -> None:
    run("sacctmgr", "-i", verb, entity, name, f"cluster={setting('ClusterName')}", *rest)


def converge(request: Any) -> Any:
    """Make the accounts and users asked about as wanted, and answer as `accounts` does."""
    with alone("accounts"):
        try:
            _converge(request)
        except RefusedError as error:
            return {**accounts(request), "problem": str(error)}
        return accounts(request)


def _converge(request: Any) -> None:
    wanted, ours = request["weights"], set(request["accounts"])
    weights, users = associations()
    _together(
        "add", "account", {n: f"fairshare={w}" for n, w in wanted.items() if n not in weights}
    )
    changed = {n: f"set fairshare={w}" for n, w in wanted.items() if weights.get(n, w) != w}
    _together("modify", "account", changed)
    dropped = (ours - set(wanted)) & set(weights)
    joining, moving, leaving = {}, {}, {}
    for user in sorted({*users, *request["members"]}):
        has = users.get(user, [])
        kept = [a for a in has if a not in (ours if user in request["users"] else dropped)]
        wants = list(dict.fromkeys([*request["members"].get(user, []), *kept]))
        if set(wants) - set(has):
            joining[user] = "account=" + ",".join(sorted(set(wants) - set(has)))
            joining[user] += "" if has else f" defaultaccount={wants[0]}"
        if wants and has and wants[0] != has[0]:
            moving[user] = f"set defaultaccount={wants[0]}"
        if set(has) - set(wants):
            leaving[user] = [account for account in has if account not in wants]
    _together("add", "user", joining)
    _together("modify", "user", moving)
    for account, user in rows("squeue", "-ah", "-o", "%a|%u") if leaving else ():
        if account in leaving.get(user, ()):  # Slurm would end or hold that job.
            raise RefusedError(
                f"{user} has unfinished jobs in the share {account}. Send the request "
                "again under a new key when they have ended."
            )
    # A default account can go only when it is the user's last.
    for part in (slice(1, None), slice(1)):
        listed = {user: ",".join(names[part]) for user, names in leaving.items()}
        _together("delete", "user", {u: f"account={names}" for u, names in listed.items() if names})
    _together("delete", "account", dict.fromkeys(dropped, ""))


def _together(verb: str, entity: str, options: "dict[str, str]") -> None:
    """One command for all the names that have the same options: each takes up to a second."""
    for same in sorted(set(options.values())):
        names = ",".join(name for name in sorted(options) if options[name] == same)
        _change(verb, entity, f"name={names}", *same.split())


CHANGES = {v.__name__: v for v in (submit, release, discard, cancel, clear, limit, converge)}
