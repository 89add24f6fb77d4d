"""sbatch's many ways of asking for nodes, tasks, GPUs, memory and time, as a job's one."""

import re

from hpcplane.convert.draft import Draft, origins, plain
from hpcplane.convert.source import Carried, Field

_TIME = re.compile(r"(?:([0-9]{1,6})-)?([0-9]{1,9})(?::([0-9]{1,9}))?(?::([0-9]{1,9}))?")
_MEMORY = re.compile(r"([0-9]{1,12})(?:([KMGT])B?)?", re.IGNORECASE)
_GPUS = re.compile(r"(?:([A-Za-z0-9][\w.-]*):)?([0-9]{1,6})")
_GPU_RESOURCE = re.compile(r"(?:gres[:/])?gpu(?::([\w.-]+?))??(?::([0-9]{1,6}))?")


def slurm_seconds(text: str) -> int | None:
    """M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    if not (found := _TIME.fullmatch(text)):
        return None
    days, *rest = found.groups()
    parts = [int(part) for part in rest if part is not None]
    units = (3600, 60, 1) if days is not None or len(parts) == 3 else (60, 1)
    return int(days or 0) * 86_400 + sum(n * unit for n, unit in zip(parts, units, strict=False))


def wall_time(option: Field) -> Carried | None:
    seconds = slurm_seconds(option.word)
    if seconds == 0 or option.word.lower() in ("infinite", "unlimited", "-1"):
        return option.gives(None)
    if seconds is None:
        return option.carry()
    hours, rest = divmod(seconds, 3600)
    return option.gives(f"{hours}:{rest // 60:02}:{rest % 60:02}")


def layout(options: Field) -> Draft:
    nodes, tasks = _nodes_and_tasks(options)
    threads = options["--cpus-per-task"].number()
    gpus = _gpus(options, nodes, tasks)
    memory = _memory(options, tasks, threads, gpus)
    return {"nodes": nodes, "tasks": tasks, "threads": threads, "gpus": gpus, "memory": memory}


def _count(value: Carried | None) -> int | None:
    """One where nothing is said, and None where it is not a number to reckon with."""
    count = plain(value) if value else 1
    return count if isinstance(count, int) and count > 0 else None


def _nodes_and_tasks(options: Field) -> tuple[Carried | None, Carried | None]:
    given, total = options["--nodes"], options["--ntasks"]
    nodes, tasks = given.number(), options["--ntasks-per-node"].number()
    if span := re.fullmatch(r"([0-9]{1,6})-([0-9]{1,6})", given.word):
        nodes = given.gives(int(span[1]))
        if span[1] != span[2]:
            given.note("A job has a fixed number of nodes: the least of the range.")
    if not total:
        return nodes, tasks
    wanted, on, each = _count(total.number()), _count(nodes), _count(tasks)
    if wanted is None or on is None or each is None:
        total.leave("Tasks are given per node, which cannot be worked out from these values.")
        return nodes, tasks or (total.carry() if wanted is None else None)
    if tasks and not nodes:
        on = -(-wanted // each)
        nodes = total.gives(on)
    elif not nodes and wanted > 1:
        total.note("All tasks are on one node. If they need more, give nodes and tasks.")
    each = -(-wanted // on)
    if on * each != wanted:
        total.note(f"Every node runs as many tasks, so there are {on * each}.")
    if tasks and plain(tasks) != each:
        options["--ntasks-per-node"].note(f"With --ntasks, each node runs {each}.")
    return nodes, Carried(each, (total, *origins(tasks)))


def _gpus(options: Field, nodes: Carried | None, tasks: Carried | None) -> Carried | None:
    ways = ("--gres", "--gpus-per-node", "--gpus-per-task", "--gpus")
    given = [options[way] for way in ways if options[way]]
    for option in given:
        if gpus := _gpus_per_node(option, _count(nodes), _count(tasks)):
            for other in given:
                if other is not option:
                    other.leave(f"{option.path} gives the number of GPUs.")
            return gpus
    return None


def _gpus_per_node(option: Field, nodes: int | None, tasks: int | None) -> Carried | None:
    if option.path == "--gres":
        listed = option.word.split(",")
        ours = [each for each in listed if "gpu" in each]
        if not ours:
            option.leave("GPUs are the only generic resource that a job can ask for.")
            return None
        if len(listed) > 1:
            option.note("Only the first request for GPUs is carried over.")
        found = _GPU_RESOURCE.fullmatch(ours[0])
    else:
        found = _GPUS.fullmatch(option.word)
    if not found:
        return option.carry()
    if found[1]:
        option.note("The queue decides the model of GPU.")
    count = int(found[2] or 1)
    option.leave("GPUs are given per node, which cannot be worked out from these values.")
    if option.path == "--gpus-per-task":
        return option.gives(count * tasks) if tasks else None
    if option.path == "--gpus" and nodes and count % nodes:
        option.note("Every node has as many GPUs, so the number is rounded up.")
    if option.path == "--gpus":
        return option.gives(-(-count // nodes)) if nodes else None
    return option.gives(count)


def _memory(
    options: Field, tasks: Carried | None, threads: Carried | None, gpus: Carried | None
) -> Carried | None:
    cpus = (_count(tasks) or 0) * (_count(threads) or 0)
    factors = {"--mem": 1, "--mem-per-cpu": cpus, "--mem-per-gpu": gpus and _count(gpus)}
    given = [options[way] for way in factors if options[way]]
    if not given:
        return None
    option, *others = given
    for other in others:
        other.leave(f"{option.path} gives the memory.")
    if not (found := _MEMORY.fullmatch(option.word)):
        return option.carry()
    if not int(found[1]):
        option.leave("A job cannot ask for all of a node's memory. Give `memory` as an amount.")
    elif factor := factors[option.path]:
        return option.gives(f"{int(found[1]) * factor}{(found[2] or 'M').upper()}iB")
    option.leave("Memory is given per node, which cannot be worked out from these values.")
    return None
