"""Which buckets and repositories a spec may name. A request must not gain rights by naming one.

In the cluster's account our grant is all that is needed, so the owner consents by a tag. In
another account the owner's policy decides. We store which case each bucket was, and `access`
makes its grant valid only while that stays true.
"""

from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum

from hpcplane.engine.design import Design
from hpcplane.engine.faults import DeniedError
from hpcplane.model.errors import Error, Errors, Reason, RefusedError
from hpcplane.model.spec import Spec
from hpcplane.providers.aws import tags
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.stored import AwsChoices

S3 = "s3://"
_PULL = "pull"
_FOREIGN_BUCKET = (
    "This bucket is another account's, which may trust this account and not you. If it is public, "
    "leave it out and read it unsigned or by https://"
)
_FOREIGN_REPOSITORY = (
    "This repository is another account's, which may trust this account and not you. Use a copy "
    "of the image in this account or in a public registry"
)


class Whose(StrEnum):
    OWN = "own"
    FOREIGN = "foreign"
    ABSENT = "absent"


def bucket_of(address: str) -> str:
    return address.removeprefix(S3).partition("/")[0]


def s3_scripts(spec: Spec) -> dict[str, str]:
    """The addresses of the scripts that nodes fetch from S3, by path."""
    owners = {"spec": spec, **{f"spec.queues.{n}": queue for n, queue in spec.queues.items()}}
    return {
        f"{path}.{field}.{index}.url": script.url
        for path, owner in owners.items()
        for field in ("pre_install", "post_install")
        for index, script in enumerate(getattr(owner, field))
        if script.url.startswith(S3)
    }


def choose_buckets(aws: Aws, spec: Spec, before: Design | None) -> dict[str, str]:
    """Who owns each bucket. It is checked again for each new use, and while it is absent."""
    earlier = before.chosen(AwsChoices).buckets if before else {}
    used = {*_uses(before.spec).values()} if before else set()
    chosen: dict[str, str] = {}
    due: dict[str, str] = {}
    for path, use in _uses(spec).items():
        bucket = bucket_of(use[0])
        chosen[bucket] = earlier.get(bucket, Whose.ABSENT)
        if use not in used or chosen[bucket] == Whose.ABSENT:
            due.setdefault(bucket, path)
    errors = Errors()
    for bucket, path in due.items():
        with errors.collecting():
            chosen[bucket] = look_at_bucket(aws, bucket, path).value
            if chosen[bucket] == Whose.FOREIGN and earlier.get(bucket) not in (None, Whose.FOREIGN):
                message = (
                    f"Another account has taken the name {bucket} since the spec first used it. "
                    "Name another bucket; or, if you trust that account, remove this and add it "
                    "again."
                )
                errors.append(Error(reason=Reason.NOT_ALLOWED, message=message, path=path))
    errors.raise_any()
    return chosen


def new_foreign_uses(design: Design, before: Design | None) -> dict[str, str]:
    """By path, why each new use of another account's bucket or repository needs trust."""
    had = _foreign_uses(before).values() if before else ()
    return {
        path: _FOREIGN_REPOSITORY if use[1] == _PULL else _FOREIGN_BUCKET
        for path, use in _foreign_uses(design).items()
        if use not in had
    }


def _foreign_uses(design: Design) -> dict[str, tuple[str, str]]:
    chosen, access = design.chosen(AwsChoices), design.spec.access
    return {
        path: use
        for path, use in _uses(design.spec).items()
        if chosen.buckets.get(bucket_of(use[0])) == Whose.FOREIGN
    } | {
        f"spec.access.ecr.{index}": (name, _PULL)
        for index, name in enumerate(access.ecr if access else ())
        if name.startswith("arn:") and name.split(":")[4] != chosen.account
    }


def _uses(spec: Spec) -> dict[str, tuple[str, str]]:
    """Each address that we grant something on, and how it is used, by path."""
    scripts = {} if spec.iam.instance_profile else s3_scripts(spec)
    return {path: (url, "script") for path, url in scripts.items()} | {
        f"spec.access.s3.{index}.prefix": (each.prefix, each.mode)
        for index, each in enumerate(spec.access.s3 if spec.access else ())
    }


def look_at_bucket(aws: Aws, bucket: str, path: str) -> Whose:
    """Raises RefusedError for one of this account that lacks the tag."""
    listed = aws.pages("s3", "list_buckets", "Buckets", Prefix=bucket)
    # S3 denies access to a foreign bucket and to a restricted one of ours. Only the list tells.
    own = any(each["Name"] == bucket for each in listed)
    found: tags.Tags = {}
    try:
        answer = aws.call("s3", "get_bucket_tagging", Bucket=bucket)
        found = tags.tag_map(answer["TagSet"])
    except DeniedError as denial:
        if denial.code == "NoSuchBucket":
            return Whose.ABSENT
        if denial.code not in ("NoSuchTagSet", "AccessDenied"):
            raise
    if own and found.get(tags.ALLOW) != "true":
        message = (
            f"The bucket {bucket} shows this deployment no tag {tags.ALLOW}=true. "
            "Ask its owner to tag it."
        )
        raise RefusedError.because(Reason.NOT_ALLOWED, message, path)
    return Whose.OWN if own else Whose.FOREIGN


def check_repositories(aws: Aws, spec: Spec, before: Design | None) -> Iterator[Error]:
    """IAM itself asks for the tag at each pull. This says so before a job has to fail."""
    earlier = before.spec.access.ecr if before and before.spec.access else []
    own = f"arn:{aws.deployment.partition}:ecr:{aws.region}:{aws.account}:repository/"
    for index, name in enumerate(spec.access.ecr if spec.access else ()):
        arn = name if name.startswith("arn:") else own + name
        region, account = arn.split(":")[3:5]
        if name in earlier or account != aws.account:
            continue
        answer = replace(aws, region=region).call(
            "ecr",
            "list_tags_for_resource",
            ignore=("RepositoryNotFoundException",),
            resourceArn=arn,
        )
        if answer and tags.tag_map(answer.get("tags")).get(tags.ALLOW) != "true":
            message = f"Clusters may not pull {name}. Ask its owner to tag it {tags.ALLOW}=true."
            yield Error(reason=Reason.NOT_ALLOWED, message=message, path=f"spec.access.ecr.{index}")
