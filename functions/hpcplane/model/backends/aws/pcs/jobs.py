"""Jobs on Slurm with AWS PCS: the fields that it honours, and its rules that need no cloud."""

import re
from collections.abc import Iterator

from hpcplane.model.errors import Error, invalid
from hpcplane.model.jobs import Job
from hpcplane.model.spec import Spec

# Jobs run on the node itself, in no container.
_NOT_HONOURED = {
    "image": "Slurm runs no container by itself. Remove image, and start one in the command.",
    "shared_memory": "On Slurm, /dev/shm is the node's own. Remove this, and raise memory.",
}
_PACKAGE = re.compile(
    r"s3://[a-z0-9.-]+/(.*/)?[^/]+|https://[^\s/?#]+/([^\s?#]*/)?[^\s/?#]+(\?\S*)?"
)

FIELDS = frozenset(
    {"pipelines", "triggers", "verify"}
    | {f"job_templates.*.{field}" for field in Job.model_fields.keys() - _NOT_HONOURED.keys()}
)


def check(spec: Spec) -> Iterator[Error]:
    for name, job in spec.job_templates.items():
        for error in check_job(spec, job):
            if error.path not in _NOT_HONOURED:  # FIELDS has reported those.
                yield invalid(f"spec.job_templates.{name}.{error.path}", error.message)


def check_job(spec: Spec, job: Job) -> Iterator[Error]:
    """Error paths are relative to the job."""
    for field, message in _NOT_HONOURED.items():
        if getattr(job, field) is not None:
            yield invalid(field, message)
    if job.user == "root":
        yield invalid("user", "Jobs do not run as root. Name one of the spec's users.")
    if job.package and not _PACKAGE.fullmatch(job.package):
        yield invalid("package", "Give the address of one file, starting with s3:// or https://.")
    for field in ("stdout", "stderr"):
        path = getattr(job, field) or ""
        if "\\" in path or " --" in path:
            yield invalid(field, "Slurm cannot keep a backslash or ' --' in this path. Rename it.")
        elif re.search("%[ja]", path.rpartition("/")[0].replace("%%", "")):
            yield invalid(field, "Slurm makes no folders for output. Use %j and %a in the name.")
    shares = {s for q in spec.queues.values() if q.fair_share for s in q.fair_share.shares}
    queue = spec.queues.get(job.queue or "")
    # A queue that lists its shares has had this checked already.
    takes_any = queue and queue.fair_share and not queue.fair_share.shares
    if takes_any and job.share and job.share not in shares:
        yield invalid("share", "Slurm knows only listed shares. Add this one to the queue's.")
