"""From templates, overrides and pipeline stages to complete jobs, and whether a spec has what
they name. Pure, and the same on every back end."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from hpcplane.model.backends import backend_of
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Errors, Reason, RefusedError, invalid
from hpcplane.model.jobs import Job, PipelineStage
from hpcplane.model.spec import FairShare, Spec

VERSIONS = ("cuda_version", "driver_version", "nccl_version", "pytorch_version")
# A stage's own name for each of the job's fields that it sets.
_STAGE_FIELDS = {
    "nodes": "workers",
    "threads": "cpus",
    "gpus": "gpus",
    "memory": "memory",
    "shared_memory": "shared_memory",
}


@dataclass(frozen=True)
class Workload:
    """A job as far as it is known, and where in a request or spec each field was written."""

    name: str
    job: Job
    path: str
    # The paths of the fields that were not written under `path`.
    elsewhere: dict[str, str]

    def locate(self, error: Error) -> Error:
        """The error, whose path starts at the job's fields, with the path that the user wrote."""
        field, dot, rest = (error.path or "").partition(".")
        start = self.elsewhere.get(field, f"{self.path}.{field}".rstrip("."))
        return error.model_copy(update={"path": start + dot + rest})


def requested(
    spec: Spec, template: str | None, overrides: Job | None, pipeline: str | None
) -> list[Workload]:
    """The complete jobs that a submission stands for, in order. Raises RefusedError."""
    backend = backend_of(spec)
    if not backend.runs_jobs:
        raise RefusedError(invalid("action", f"{backend.title} has no way to run jobs for us."))
    if pipeline is not None:
        if pipeline not in spec.pipelines:
            raise RefusedError(_unknown("pipeline", "pipeline", pipeline, spec.pipelines))
        workloads = list(_stages(spec, pipeline))
    elif template is not None and template not in spec.job_templates:
        raise RefusedError(_unknown("template", "job template", template, spec.job_templates))
    else:
        base = spec.job_templates[template] if template else Job()
        given = overrides.model_dump(exclude_unset=True) if overrides else {}
        inherited = base.model_dump(exclude_defaults=True).keys() - given.keys()
        elsewhere = {field: f"spec.job_templates.{template}.{field}" for field in inherited}
        workloads = [Workload(template or "job", _filled(spec, base, given), "job", elsewhere)]
    Errors(error for each in workloads for error in _check(spec, each, complete=True)).raise_any()
    return workloads


def brought_up_to_date(spec: Spec, name: str, job: Job) -> Workload:
    """A job that has waited, on its queue as that is now. Raises RefusedError."""
    shared = spec.queues[job.queue or ""].fair_share is not None
    workload = Workload(name, _filled(spec, job, {} if shared else {"share": None}), "job", {})
    Errors(map(workload.locate, _check_complete(spec, workload.job))).raise_any()
    return workload


def declared(spec: Spec) -> Iterator[Workload]:
    """The spec's templates, and the stages of its pipelines."""
    for name in spec.job_templates:
        yield _template(spec, name)
    for name in spec.pipelines:
        yield from _stages(spec, name)


def check_workloads(spec: Spec) -> list[Error]:
    """A template may leave things to whoever submits it, unless a trigger or pipeline does."""
    errors = list(_check_default_shares(spec))
    if not backend_of(spec).runs_jobs:
        return errors
    triggered = {trigger.template for trigger in spec.triggers.values()}
    for name in spec.job_templates:
        errors += _check(spec, _template(spec, name), complete=name in triggered)
    for name, trigger in spec.triggers.items():
        errors += _check_use(spec, f"spec.triggers.{name}.template", trigger.template)
    for name, pipeline in spec.pipelines.items():
        for index, stage in enumerate(pipeline.stages):
            path = f"spec.pipelines.{name}.stages.{index}"
            errors += _check_use(spec, f"{path}.workload", stage.workload)
            errors += _check_stage(spec, path, stage, pipeline.stages[:index])
        for workload in _stages(spec, name):
            errors += _check(spec, workload, complete=True)
    return distinct(errors)


def facts_of(cluster: str, job: Job) -> dict[str, str]:
    """The variables that tell a job what it was given. Its own `environment` outranks them."""
    given = {name: getattr(job, name) for name in ("queue", "nodes", "tasks", "threads", "gpus")}
    facts = {f"HPCPLANE_{k.upper()}": str(v) for k, v in ({"cluster": cluster} | given).items()}
    # A job may see every CPU of its node, and libraries would start a thread on each.
    return facts | {"OMP_NUM_THREADS": str(job.threads)}


def distinct(errors: Iterable[Error]) -> list[Error]:
    """A fault in a template is found again in each stage that uses it."""
    return list({(error.path, error.message): error for error in errors}.values())


def covers(fair_share: FairShare, share: str) -> bool:
    """A name that ends in `*` covers all that start like it. With no names, any share will do."""
    return not fair_share.shares or any(
        share.startswith(name[:-1]) if name.endswith("*") else share == name
        for name in fair_share.shares
    )


def _template(spec: Spec, name: str) -> Workload:
    job = _filled(spec, spec.job_templates[name], {})
    return Workload(name, job, f"spec.job_templates.{name}", {})


def _filled(spec: Spec, base: Job, given: Json) -> Job:
    environment = base.environment | given.get("environment", {})
    job = base.model_copy(update=given | {"environment": environment})
    if job.queue is None and len(spec.queues) == 1:
        job = job.model_copy(update={"queue": next(iter(spec.queues))})
    queue = spec.queues.get(job.queue or "")
    if job.share is None and queue and queue.fair_share:
        user = spec.users.get(job.user or "")
        own = user.share if user and user.share and covers(queue.fair_share, user.share) else None
        job = job.model_copy(update={"share": own or queue.fair_share.default_share})
    return job


def _stages(spec: Spec, pipeline: str) -> Iterator[Workload]:
    for index, stage in enumerate(spec.pipelines[pipeline].stages):
        if (base := spec.job_templates.get(stage.workload)) is None:
            continue
        given: Json = {
            field: value
            for field, own in _STAGE_FIELDS.items()
            if (value := getattr(stage, own)) is not None
        }
        path = f"spec.pipelines.{pipeline}.stages.{index}"
        elsewhere = {field: f"{path}.{_STAGE_FIELDS[field]}" for field in given}
        if stage.cpus:
            given["threads"] = max(stage.cpus // base.tasks, 1)
        facts = {name: value for name in ("scene", *VERSIONS) if (value := getattr(stage, name))}
        given["image"] = base.image
        for name in VERSIONS:
            if base.image and name in facts:
                given["image"] = given["image"].replace(f"{{{name}}}", facts[name])
        facts |= {"pipeline": pipeline, "stage": stage.name}
        variables = {f"HPCPLANE_{name.upper()}": value for name, value in facts.items()}
        job = _filled(spec, base, given | {"environment": stage.settings | variables})
        yield Workload(stage.name, job, f"spec.job_templates.{stage.workload}", elsewhere)


def _check(spec: Spec, workload: Workload, *, complete: bool) -> Iterator[Error]:
    job = workload.job
    errors = [*backend_of(spec).unsupported_in(job), *_check_names(spec, job)]
    return map(workload.locate, [*errors, *(_check_complete(spec, job) if complete else ())])


def _check_names(spec: Spec, job: Job) -> Iterator[Error]:
    queue = spec.queues.get(job.queue or "")
    if job.queue is not None and queue is None:
        yield _unknown("queue", "queue", job.queue, spec.queues)
    if queue and job.share is not None:
        if queue.fair_share is None:
            yield invalid("share", f"Queue {job.queue} has no fair_share. Remove the share.")
        elif job.share != queue.fair_share.default_share:
            yield from _check_share(queue.fair_share, job.share, "share")


def _check_complete(spec: Spec, job: Job) -> Iterator[Error]:
    if not job.command:
        yield invalid("command", "The job has no command. Give one.")
    queue = spec.queues.get(job.queue or "")
    if job.queue is None:
        remedy = f"Name one of: {', '.join(spec.queues)}" if spec.queues else "Add a queue first"
        yield invalid("queue", f"The job names no queue, and there is no single one. {remedy}.")
    elif queue and queue.fair_share and job.share is None:
        names = ", ".join(list(queue.fair_share.shares)[:20]) or "any name"
        yield invalid(
            "share",
            f"Queue {job.queue} has fair share, so a job needs a share. Give one ({names}), "
            "or set the queue's default_share.",
        )
    for name in VERSIONS:
        if f"{{{name}}}" in (job.image or ""):
            remedy = f"Run it from a pipeline stage that gives {name}, or write the image in full"
            yield invalid("image", f"Nothing fills in {{{name}}}. {remedy}.")


def _check_share(fair_share: FairShare, share: str, path: str) -> Iterator[Error]:
    if not share or "*" in share:
        yield invalid(path, "A job is charged to one share. Write its name in full, with no *.")
    elif not covers(fair_share, share):
        names = ", ".join(list(fair_share.shares)[:20])
        yield invalid(path, f"The queue has no such share. Use one of: {names}.")


def _check_default_shares(spec: Spec) -> Iterator[Error]:
    for name, queue in spec.queues.items():
        if queue.fair_share and (share := queue.fair_share.default_share) is not None:
            path = f"spec.queues.{name}.fair_share.default_share"
            yield from _check_share(queue.fair_share, share, path)


def _check_use(spec: Spec, path: str, template: str) -> Iterator[Error]:
    if template not in spec.job_templates:
        yield invalid(
            path, f"The cluster would have no job template {template}. Add it, or change this."
        )


def _check_stage(
    spec: Spec, path: str, stage: PipelineStage, earlier: list[PipelineStage]
) -> Iterator[Error]:
    if any(other.name == stage.name for other in earlier):
        yield invalid(f"{path}.name", f"Two stages are called {stage.name}. Rename one.")
    tasks = spec.job_templates.get(stage.workload, Job()).tasks
    if stage.cpus and stage.cpus % tasks:
        yield invalid(
            f"{path}.cpus",
            f"{stage.workload} runs {tasks} tasks on a worker. Give a multiple of {tasks}.",
        )


def _unknown(path: str, what: str, name: str, known: Iterable[str]) -> Error:
    names = ", ".join(list(known)[:20])
    remedy = f"Use one of: {names}" if names else "Add it first"
    message = f"The cluster has no {what} {name}. {remedy}."
    return Error(reason=Reason.NOT_FOUND, path=path, message=message)
