"""Admission checks for triggers on S3's events. A stored trigger passes until it is changed."""

import re
from collections.abc import Iterator
from contextlib import suppress

from hpcplane.control.access.authorization import is_restricted
from hpcplane.engine.provider import Deployment
from hpcplane.model.errors import Error, Reason, RefusedError, invalid
from hpcplane.model.spec import Spec
from hpcplane.model.trigger_buckets import LOOP_REMEDY, S3, loops, named_buckets
from hpcplane.model.trigger_rules import aws_sources

_BUCKET_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")


def about_s3_triggers(
    deployment: Deployment, sender: str | None, spec: Spec, before: Spec | None
) -> Iterator[Error]:
    stored = {name: each.event_pattern for name, each in before.triggers.items()} if before else {}
    looping = set(loops(before)) if before else set()
    for loop in loops(spec):
        if loop not in looping or spec.triggers[loop.trigger].event_pattern != stored[loop.trigger]:
            yield invalid(_path(loop.trigger), f"The cluster's {loop.harm} {LOOP_REMEDY}")
    for name, trigger in spec.triggers.items() if is_restricted(deployment, sender) else ():
        pattern = trigger.event_pattern or {}
        if S3 not in aws_sources(trigger) or pattern in stored.values():
            continue
        if (buckets := named_buckets(pattern)) is None:
            yield _not_allowed(
                name, "List the buckets in full in detail.bucket.name, and only there"
            )
        elif not all(_is_allowed_bucket(deployment, bucket) for bucket in buckets):
            yield _not_allowed(name, "Have each bucket that it names tagged so")


def _is_allowed_bucket(deployment: Deployment, bucket: str) -> bool:
    """Looks in the deployment's own account, because the rules are there for every cluster."""
    # Imported only when needed, as back ends are.
    from hpcplane.providers.aws.cloud import Aws
    from hpcplane.providers.aws.iam.sources import Whose, look_at_bucket

    if not _BUCKET_NAME.fullmatch(bucket):
        return False
    with suppress(RefusedError):
        home = Aws(deployment, deployment.region, deployment.account)
        return look_at_bucket(home, bucket, "") is Whose.OWN
    return False


def _not_allowed(trigger: str, remedy: str) -> Error:
    return Error(
        reason=Reason.NOT_ALLOWED,
        path=_path(trigger),
        message="Your triggers may hear only of buckets in the deployment's account that have the "
        f"tag hpcplane:allow=true. {remedy}, or ask one of the deployment's Administrators to "
        "send the request.",
    )


def _path(trigger: str) -> str:
    return f"spec.triggers.{trigger}.event_pattern"
