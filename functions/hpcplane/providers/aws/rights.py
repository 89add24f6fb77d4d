"""The checks of all that a spec borrows from its account, and the choices stored for them.

kms_key   the key's ARN, or None
buckets   whose each bucket is; see `iam.sources`
"""

from collections.abc import Callable

from hpcplane.engine.design import Design
from hpcplane.model.base import Json
from hpcplane.model.errors import RefusedError
from hpcplane.model.people import Iam
from hpcplane.model.spec import Spec
from hpcplane.providers.aws import keys
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.iam.allow_lists import check_iam
from hpcplane.providers.aws.iam.sources import check_repositories, choose_buckets


def choose_rights(aws: Aws, spec: Spec, before: Design | None, *, launcher: str) -> Json:
    """`launcher` is the service-linked role that starts the nodes, from `keys`."""
    earlier = before.spec.iam if before else Iam()
    errors = [
        *check_iam(aws, spec.iam, earlier, for_pcs=launcher == keys.PCS),
        *check_repositories(aws, spec, before),
    ]
    choosers: dict[str, Callable[[], object]] = {
        "kms_key": lambda: keys.choose_key(aws, spec, before, launcher),
        "buckets": lambda: choose_buckets(aws, spec, before),
    }
    chosen = {}
    for name, choose in choosers.items():
        try:
            chosen[name] = choose()
        except RefusedError as refusal:
            errors.append(refusal.error)
    if errors:
        raise RefusedError(*errors)
    return chosen
