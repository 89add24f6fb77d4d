"""AWS Batch: the fields that it honours, and its rules that need no cloud."""

import re
from collections.abc import Iterator

from hpcplane.model.backends import aws_common
from hpcplane.model.backends.backend import Backend
from hpcplane.model.errors import Error, invalid
from hpcplane.model.spec import FairShare, Spec

# Batch takes weight factors from 0.0001 to 999.9999, and a share is the inverse of one.
_LEAST_WEIGHT, _MOST_WEIGHT = 0.0001, 999.9999
_MOST_SHARE = 10_000
_SHARE_IDENTIFIER = re.compile(r"[A-Za-z0-9]{1,255}\*?|\*")
_INSTANCE_TYPE = re.compile(r"[a-z][a-z0-9_-]*(\.[a-z0-9-]+)?")

_QUEUE_FIELDS = (
    "instance_types",
    "min_nodes",
    "max_nodes",
    "max_vcpus",
    "capacity.type",
    "fair_share",
)


def weight_factor(share: float) -> float:
    """To seven digits, which is what Batch's single-precision numbers keep."""
    return float(f"{1 / share:.7g}")


def check(spec: Spec) -> Iterator[Error]:
    yield from aws_common.check(spec)
    for name, queue in spec.queues.items():
        for index, instance_type in enumerate(queue.instance_types):
            if not _INSTANCE_TYPE.fullmatch(instance_type):
                yield invalid(
                    f"spec.queues.{name}.instance_types.{index}",
                    f"{instance_type} is not an instance type or family. "
                    "Write it in lower case, like c5.4xlarge or m6i.",
                )
        if queue.fair_share:
            yield from _check_shares(queue.fair_share, f"spec.queues.{name}.fair_share.shares")
    for name, storage in spec.storage.items():
        for index, mount in enumerate(storage.mounts):
            if mount.roles is not None and "compute" not in mount.roles:
                yield invalid(
                    f"spec.storage.{name}.mounts.{index}.roles",
                    "AWS Batch has compute nodes only, so no node would get this mount. "
                    "Add compute, or remove the mount.",
                )


def _check_shares(fair_share: FairShare, path: str) -> Iterator[Error]:
    prefixes = [name for name in fair_share.shares if name.endswith("*")]
    for name, share in fair_share.shares.items():
        if not _SHARE_IDENTIFIER.fullmatch(name):
            yield invalid(
                f"{path}.{name}",
                "Batch takes 1 to 255 letters and digits as a share's name, with no hyphen or "
                "underscore, and optionally * at the end. Rename it.",
            )
        elif wider := next((p for p in prefixes if p != name and name.startswith(p[:-1])), None):
            yield invalid(
                f"{path}.{name}",
                f"{wider} covers {name} too, and Batch lets no shares overlap. Rename one.",
            )
        if share > _MOST_SHARE or not _LEAST_WEIGHT <= weight_factor(share) <= _MOST_WEIGHT:
            yield invalid(
                f"{path}.{name}",
                f"Batch takes shares above 0.001 and up to {_MOST_SHARE}. "
                "Scale all the shares into that range.",
            )


BACKEND = Backend(
    name="aws-batch",
    title="AWS Batch",
    provider="aws",
    schedulers=("batch",),
    fields=aws_common.FIELDS | {f"queues.*.{field}" for field in _QUEUE_FIELDS},
    check=check,
    implementation="hpcplane.providers.aws.batch.provider:PROVIDER",
)
