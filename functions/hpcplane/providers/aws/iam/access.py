"""The statements that give jobs the spec's `access` to S3 and ECR."""

from collections.abc import Iterator

from hpcplane.model.base import Json
from hpcplane.model.people import Access
from hpcplane.providers.aws.iam.policies import account_of, allow, literal, partition_of

PULL = ("ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer")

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


def access_statements(access: Access, boundary: str, region: str) -> list[Json]:
    """The boundary's ARN tells the partition and the account."""
    statements = list(_s3(access, f"arn:{partition_of(boundary)}:s3:::"))
    if access.ecr:
        statements.append(allow(["ecr:GetAuthorizationToken"], ["*"]))
        statements.append(allow(PULL, repository_arns(access, boundary, region)))
    return statements


def repository_arns(access: Access, boundary: str, region: str) -> list[str]:
    own = f"arn:{partition_of(boundary)}:ecr:{region}:{account_of(boundary)}:repository/"
    return sorted({name if name.startswith("arn:") else own + name for name in access.ecr})


def _s3(access: Access, arn: str) -> Iterator[Json]:
    places = [(each.prefix.removeprefix("s3://").rstrip("/"), each.mode) for each in access.s3]
    if buckets := sorted({arn + place.partition("/")[0] for place, _ in places}):
        yield allow(_LIST, buckets)
    for mode, actions in (("read", _READ), ("write", _READ + _WRITE)):
        # A prefix is a folder or one object: `runs` does not cover `runs-old`.
        objects = {
            arn + literal(place) + end
            for place, given in places
            for end in (("", "/*") if "/" in place else ("/*",))
            if given == mode
        }
        if objects:
            yield allow(actions, sorted(objects))
