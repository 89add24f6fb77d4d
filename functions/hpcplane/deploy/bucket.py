"""The private bucket from which CloudFormation reads the template and the code."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError

from hpcplane.deploy.errors import DeployError

_BLOCKS = ("BlockPublicAcls", "BlockPublicPolicy", "IgnorePublicAcls", "RestrictPublicBuckets")


def code_of(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code", ""))


@dataclass(frozen=True)
class Bucket:
    s3: Any
    name: str
    # Anyone can take a bucket's name, and whoever holds this one decides what the stack runs.
    # So every call says whose it must be.
    owner: str
    prefix: str

    def exists(self) -> bool:
        try:
            self.s3.head_bucket(**self._ours)
        except ClientError as error:
            if code_of(error) in ("404", "NoSuchBucket"):
                return False
            if code_of(error) not in ("403", "AccessDenied"):
                raise
            raise DeployError(
                "ACCESS_DENIED",
                f"The bucket {self.name} belongs to another account, or you may not list it. "
                f"Name a private bucket of account {self.owner} with --bucket.",
            ) from error
        return True

    def create(self) -> None:
        region = self.s3.meta.region_name
        # [docs] S3 refuses to be told us-east-1.
        place = {"CreateBucketConfiguration": {"LocationConstraint": region}}
        self.s3.create_bucket(Bucket=self.name, **({} if region == "us-east-1" else place))

    def secure(self, partition: str) -> None:
        """On every deployment, since the one that made the bucket may have been cut short."""
        self.s3.put_public_access_block(
            **self._ours, PublicAccessBlockConfiguration=dict.fromkeys(_BLOCKS, True)
        )
        if self.s3.meta.endpoint_url.startswith("https:"):
            self.s3.put_bucket_policy(**self._ours, Policy=self._only_tls(partition))

    def upload(self, name: str, content: bytes) -> str:
        """The key follows the content: CloudFormation sees a change only in an address."""
        key = f"{self.prefix}/{hashlib.sha256(content).hexdigest()[:32]}/{name}"
        self.s3.put_object(**self._ours, Key=key, Body=content)
        return f"s3://{self.name}/{key}"

    def url(self, address: str) -> str:
        return f"{self.s3.meta.endpoint_url}/{address.removeprefix('s3://')}"

    @property
    def _ours(self) -> dict[str, str]:
        return {"Bucket": self.name, "ExpectedBucketOwner": self.owner}

    def _only_tls(self, partition: str) -> str:
        arn = f"arn:{partition}:s3:::{self.name}"
        statement = {
            "Effect": "Deny",
            "Principal": "*",
            "Action": "s3:*",
            "Resource": [arn, f"{arn}/*"],
            "Condition": {"Bool": {"aws:SecureTransport": "false"}},
        }
        return json.dumps({"Version": "2012-10-17", "Statement": [statement]})
