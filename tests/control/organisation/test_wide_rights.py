"""Only an administrator adds a right that reaches beyond the cluster and that no tag hands over."""

import pytest

from hpcplane.engine.faults import DeniedError
from tests.control.organisation.office import ADMIN, PHYSICS, office, outcome, paths, refused
from tests.control.scene import CPU, raising, request, spec
from tests.support.plane import REGION

THEIRS = {"prefix": "s3://partner/cohort"}
RIGHTS = {
    "access.submit_jobs": {"access": {"submit_jobs": True}},
    "access.s3.0.prefix": {"access": {"s3": [THEIRS]}},
    "access.ecr.1": {
        "access": {"ecr": ["ours", f"arn:aws:ecr:{REGION}:210987654321:repository/a"]}
    },
    "post_install.0.url": {"post_install": [{"url": "s3://partner/a.sh"}]},
}


def apply(**fields):
    return request("apply_cluster", spec=spec(**fields))


def with_partner(**settings):
    plane = office(ADMINISTRATORS=ADMIN, **settings)
    plane.cloud.client("s3", REGION, "210987654321").create_bucket(Bucket="partner")
    return plane


@pytest.mark.parametrize(("path", "fields"), RIGHTS.items(), ids=RIGHTS)
def test_a_sender_keeps_such_a_right_and_cannot_add_it(path, fields):
    plane = with_partner()
    operation = refused(plane, apply(**fields))
    assert (outcome(operation), paths(operation)) == ("NOT_ALLOWED", [f"spec.{path}"])
    assert outcome(plane.submit(apply(), PHYSICS)) == "SUCCEEDED"
    assert outcome(refused(plane, apply(**fields))) == "NOT_ALLOWED"
    assert outcome(plane.submit(apply(**fields), ADMIN)) == "SUCCEEDED"
    assert outcome(plane.submit(apply(**fields, queues={"more": CPU}), PHYSICS)) == "SUCCEEDED"


@pytest.mark.parametrize("wider", [{"mode": "write"}, {"prefix": "s3://partner"}])
def test_a_sender_cannot_widen_what_an_administrator_gave(wider):
    plane = with_partner()
    plane.submit(apply(), PHYSICS)
    plane.submit(apply(access={"s3": [THEIRS]}), ADMIN)
    assert outcome(refused(plane, apply(access={"s3": [THEIRS | wider]}))) == "NOT_ALLOWED"


@pytest.mark.parametrize("sender", [PHYSICS, ADMIN])
def test_a_bucket_that_a_stranger_makes_after_a_failed_request_named_it_is_refused(sender):
    plane, body = office(ADMINISTRATORS=ADMIN), apply(access={"s3": [THEIRS]})
    plane.submit(apply(), PHYSICS)
    plane.interceptors.append(raising(DeniedError("No."), "CreateRole"))
    assert outcome(plane.submit(body, sender)) == "CLOUD_ERROR"
    plane.interceptors.pop()
    plane.cloud.client("s3", REGION, "210987654321").create_bucket(Bucket="partner")
    assert outcome(refused(plane, body, sender)) == "NOT_ALLOWED"


def test_an_open_deployment_lets_every_sender_add_them():
    fields = {"access": {"submit_jobs": True, "s3": [THEIRS]}}
    assert (
        outcome(with_partner(OWNERS_ONLY="false").submit(apply(**fields), PHYSICS)) == "SUCCEEDED"
    )


def test_nobody_is_told_to_leave_out_a_repository_that_nodes_could_not_pull():
    of_aws = "arn:aws:ecr:ap-east-1:871362719292:repository/pytorch-training"
    assert "anyway" not in refused(with_partner(), apply(access={"ecr": [of_aws]})).error.message
