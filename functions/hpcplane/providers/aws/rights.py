"""The checks of the IAM profile, policies, key, buckets and repositories that a spec names."""

from hpcplane.engine.design import Design
from hpcplane.model.errors import Errors
from hpcplane.model.people import Iam
from hpcplane.model.spec import Spec
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.iam.allow_lists import check_iam
from hpcplane.providers.aws.iam.sources import check_repositories, choose_buckets
from hpcplane.providers.aws.keys.choices import PCS, choose_key
from hpcplane.providers.aws.stored import Rights


def choose_rights(aws: Aws, spec: Spec, before: Design | None, *, launcher: str) -> Rights:
    """`launcher` is the service-linked role that starts the nodes, from `keys.choices`."""
    earlier = before.spec.iam if before else Iam()
    errors, rights = Errors(), Rights()
    errors += check_iam(aws, spec.iam, earlier, for_pcs=launcher == PCS)
    errors += check_repositories(aws, spec, before)
    with errors.collecting():
        rights.kms_key = choose_key(aws, spec, before, launcher)
    with errors.collecting():
        rights.buckets = choose_buckets(aws, spec, before)
    errors.raise_any()
    return rights
