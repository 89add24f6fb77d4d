"""The statements that give jobs the spec's `access` to S3 and ECR."""

from collections.abc import Iterable, Iterator, Sequence

from hpcplane.engine.design import Design
from hpcplane.model.base import Json
from hpcplane.model.people import Access
from hpcplane.providers.aws.iam.policies import account_of, allow, literal
from hpcplane.providers.aws.iam.sources import S3, Whose, bucket_of
from hpcplane.providers.aws.stored import AwsChoices
from hpcplane.providers.aws.tags import ALLOW

PULL = ("ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer")

_TAGGED = {f"aws:ResourceTag/{ALLOW}": "true"}
# Workflow tools probe the bucket itself, which no condition on the prefix would let them do.
_LIST = ("s3:GetBucketLocation", "s3:ListBucket")
_READ = ("s3:GetObject", "s3:GetObjectTagging", "s3:GetObjectVersion")
_WRITE = (
    "s3:AbortMultipartUpload",
    "s3:DeleteObject",
    "s3:ListMultipartUploadParts",
    "s3:PutObject",
    "s3:PutObjectTagging",
)


def access_statements(design: Design, access: Access) -> list[Json]:
    statements = list(_s3(design, access))
    if access.ecr:
        statements.append(allow(["ecr:GetAuthorizationToken"], ["*"]))
        statements += pull_statements(design, access.ecr)
    return statements


def pull_statements(design: Design, repositories: Sequence[str]) -> list[Json]:
    """Pulls from these, by name or ARN. One of the cluster's account must have the tag."""
    chosen = design.chosen(AwsChoices)
    here = f"arn:{chosen.partition}:ecr:{design.spec.region}:{chosen.account}:repository/"
    arns = sorted({name if name.startswith("arn:") else here + name for name in repositories})
    own = [arn for arn in arns if account_of(arn) == chosen.account]
    others = [arn for arn in arns if arn not in own]
    tagged = [allow(PULL, own, Condition={"StringEquals": _TAGGED})] if own else []
    return tagged + ([allow(PULL, others)] if others else [])


def s3_statements(design: Design, actions: Sequence[str], places: Iterable[str]) -> Iterator[Json]:
    """Each place is the end of an ARN. A bucket's name can pass to another account, so a grant
    holds only where the bucket was when it was checked."""
    chosen = design.chosen(AwsChoices)
    ours = {"aws:ResourceAccount": chosen.account}
    conditions = {
        Whose.OWN: {"StringEquals": ours},
        Whose.FOREIGN: {"StringNotEquals": ours},
        Whose.ABSENT: {"StringEquals": ours | _TAGGED},
    }
    whose = {place: chosen.buckets.get(bucket_of(place), Whose.ABSENT) for place in sorted(places)}
    for sort, condition in conditions.items():
        if found := [place for place in whose if whose[place] == sort]:
            arns = [f"arn:{chosen.partition}:s3:::{place}" for place in found]
            yield allow(actions, arns, Condition=condition)


def _s3(design: Design, access: Access) -> Iterator[Json]:
    places = [(each.prefix.removeprefix(S3).rstrip("/"), each.mode) for each in access.s3]
    yield from s3_statements(design, _LIST, {bucket_of(place) for place, _ in places})
    for mode, actions in (("read", _READ), ("write", _READ + _WRITE)):
        # A prefix is a folder or one object: `runs` does not cover `runs-old`.
        objects = {
            literal(place) + end
            for place, given in places
            for end in (("", "/*") if "/" in place else ("/*",))
            if given == mode
        }
        yield from s3_statements(design, actions, objects)
