"""What a job asks of a machine, and whether any instance type of its queue has that."""

from collections.abc import Iterator

from hpcplane.engine.design import Design
from hpcplane.model import old_defaults
from hpcplane.model.errors import Error, invalid
from hpcplane.model.jobs import Job
from hpcplane.model.sizes import parse_mib
from hpcplane.providers.aws.batch.sizing import environment_limits
from hpcplane.providers.aws.batch.stored import BatchChoices
from hpcplane.providers.aws.stored import Shape

# For a queue whose instance types are not known. No family has less for each vCPU, once the
# system has had its part.
_FALLBACK_MIB_PER_VCPU = 1536


def vcpus(job: Job) -> int:
    return job.tasks * job.threads


def memory_mib(design: Design, job: Job) -> int:
    """By default the least memory per vCPU of any type that fits, so that jobs fill a node."""
    if job.memory:
        return parse_mib(job.memory)
    parts = [
        0.85 * shape.memory_mib * vcpus(job) / shape.vcpus
        for shape in _with_processors(design, job)
    ]
    part = int(min(parts, default=_FALLBACK_MIB_PER_VCPU * vcpus(job)))
    return max(part, parse_mib(job.shared_memory) if job.shared_memory else 0)


def efa_interfaces(design: Design, job: Job) -> int:
    """As many as every type has that the job may land on: a missing device stops a container."""
    if job.nodes == 1 or design.spec.queues[job.queue or ""].interconnect != "rdma":
        return 0
    return min((shape.efa_interfaces for shape in _fitting(design, job)), default=1)


def check_fit(design: Design, job: Job) -> Iterator[Error]:
    shapes, memory = _shapes(design, job), memory_mib(design, job)
    advice = f"Ask for less, or give queue {job.queue} a larger instance type."
    if job.shared_memory and parse_mib(job.shared_memory) > memory:
        yield invalid("shared_memory", "Shared memory is part of `memory`. Raise that above it.")
    if shapes and job.gpus > (most := max(shape.gpus for shape in shapes)):
        needs = f"It needs {job.gpus} {'GPUs' if job.gpus > 1 else 'GPU'} on a node"
        yield invalid("gpus", f"{needs}; the most is {most}. {advice}")
    elif shapes and not _with_processors(design, job):
        most = max(shape.vcpus for shape in shapes if shape.gpus >= job.gpus)
        field = "threads" if job.threads > 1 else "tasks"
        needs = f"It needs {vcpus(job)} vCPUs on a node (tasks times threads)"
        yield invalid(field, f"{needs}; the most is {most}. {advice}")
    elif shapes and not _fitting(design, job):
        largest = max(_with_processors(design, job), key=usable_mib)
        yield invalid(
            "memory" if job.memory else "shared_memory",
            f"It needs {memory}MiB on a node; {largest.type} leaves about "
            f"{usable_mib(largest)}MiB to jobs, and Batch would keep it waiting. {advice}",
        )
    elif (part := _largest_part(design, job)) and vcpus(job) > part:
        yield invalid(
            "threads" if job.threads > 1 else "tasks",
            f"It needs {vcpus(job)} vCPUs, and Spot's part of the limit of queue {job.queue} is "
            f"{part}. Ask for less, raise the limit, or turn off on_demand_fallback.",
        )
    elif job.nodes > 1:
        # Each node of a multi-node job takes a whole machine.
        smallest = min((shape.vcpus for shape in _fitting(design, job)), default=vcpus(job))
        limit = design.chosen(BatchChoices).queues[job.queue or ""].max_vcpus
        # Batch may pass its limit, by one machine at most.
        if (job.nodes - 1) * smallest >= limit:
            yield invalid(
                "nodes",
                f"Queue {job.queue} grows to {limit} vCPUs, too few for {job.nodes} nodes of "
                f"{smallest}. Use fewer nodes, or raise the queue's limit.",
            )


def _largest_part(design: Design, job: Job) -> int | None:
    """Where two compute environments share the queue's limit. A job runs in one of them."""
    queue = job.queue or ""
    shared = old_defaults.is_new(design.choices, old_defaults.fallback_of(queue))
    return max(environment_limits(design, queue)) if shared else None


def _shapes(design: Design, job: Job) -> list[Shape]:
    chosen = design.chosen(BatchChoices).queues.get(job.queue or "")
    return chosen.shapes if chosen else []


def _with_processors(design: Design, job: Job) -> list[Shape]:
    return [s for s in _shapes(design, job) if s.vcpus >= vcpus(job) and s.gpus >= job.gpus]


def _fitting(design: Design, job: Job) -> list[Shape]:
    memory = memory_mib(design, job)
    return [shape for shape in _with_processors(design, job) if memory <= usable_mib(shape)]


def usable_mib(shape: Shape) -> int:
    """An estimate: the kernel and the container agent keep a part, which AWS does not publish."""
    return int(0.96 * shape.memory_mib) - 200
