"""The old defaults of node and job roles on AWS, for `old_defaults`."""

import hashlib
import json
from collections.abc import Iterator

from hpcplane.model.base import Json
from hpcplane.model.spec import Spec

NODE_RIGHTS = "the node role"
SHARED_ROLE = "the instance metadata"
TAGGED_JOBS = "access.submit_jobs"


def labels_field(spec: Spec) -> str:
    """Other labels are another field, so no label ever reaches a role that lacked it."""
    digest = hashlib.sha256(json.dumps(spec.labels, sort_keys=True).encode()).hexdigest()
    return f"the set of labels ({digest[:12]})"


def uses(spec: Spec, choices: Json) -> Iterator[tuple[str, str]]:
    """Each field in use, with the harm of its old meaning."""
    if spec.provider != "aws":
        return
    on_batch = spec.scheduler_type == "batch"
    imported = [bool(queue.get("imported")) for queue in choices.get("queues", {}).values()]
    node_role = not (spec.iam.instance_profile or (on_batch and imported and all(imported)))
    if spec.labels and (node_role or (on_batch and spec.access)):
        yield labels_field(spec), "tags the IAM roles too, where a policy may trust those tags"
    # Imported node groups keep their own user data.
    if not on_batch and not (choices.get("login", {}).get("imported") and all(imported)):
        harm = "gives every user the node's role, and with it the means to act as any other user"
        if not (spec.access or spec.iam.policies):
            fixed = any(imported) or choices.get("login", {}).get("imported")  # No new access.
            advice = "" if fixed else "if jobs use that role, add `access: {}` first: "
            harm += f" ({advice}the fix takes it from jobs)"
        yield SHARED_ROLE, harm
    if on_batch and node_role:
        harm = "may pull images that access.ecr does not name from accounts that trust this one"
        yield NODE_RIGHTS, harm
    if on_batch and spec.access and spec.access.submit_jobs:
        yield TAGGED_JOBS, "does not let jobs submit jobs that have tags"
