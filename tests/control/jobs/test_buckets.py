"""Triggers on S3's events: whose buckets they may hear of, and that they do not loop."""

from unittest.mock import patch

import pytest

from hpcplane.model.spec import Spec
from hpcplane.model.trigger_buckets import loops
from tests.control.organisation.office import ADMIN, PHYSICS, office, outcome, paths, refused
from tests.control.scene import request, spec

PATH = "spec.triggers.t.event_pattern"
WRITES = {"s3": [{"prefix": "s3://open/runs", "mode": "write"}]}


def fields(pattern, **more):
    trigger = {"template": "job", "event_pattern": {"source": ["aws.s3"], **pattern}}
    return {"job_templates": {"job": {"command": "true"}}, "triggers": {"t": trigger}, **more}


def apply(pattern, **more):
    return request("apply_cluster", spec=spec(**fields(pattern, **more)))


def of(*buckets, keys=None):
    return {
        "detail": {"bucket": {"name": list(buckets)}} | ({"object": {"key": keys}} if keys else {})
    }


@pytest.fixture
def plane():
    plane = office(ADMINISTRATORS=ADMIN)
    s3, tags = plane.aws("s3"), [{"Key": "hpcplane:allow", "Value": "true"}]
    for name in ("open", "payroll"):
        s3.create_bucket(Bucket=name)
    s3.put_bucket_tagging(Bucket="open", Tagging={"TagSet": tags})
    return plane


def test_a_sender_hears_only_of_buckets_that_were_handed_over(plane):
    for pattern in (
        {},
        of("open", "payroll"),
        of("not-made-yet"),
        of("no name"),
        of({"prefix": "open"}),
        of("open") | {"detail.bucket.name": ["payroll"]},
        of("open") | {"$or": [of("payroll"), {"region": ["us-east-1"]}]},
    ):
        operation = refused(plane, apply(pattern))
        assert (outcome(operation), paths(operation)) == ("NOT_ALLOWED", [PATH])
    assert outcome(plane.submit(apply(of("open")), PHYSICS)) == "SUCCEEDED"
    assert outcome(plane.submit(apply({}), ADMIN)) == "SUCCEEDED"
    assert outcome(plane.submit(apply({}, labels={"a": "b"}), PHYSICS)) == "SUCCEEDED"
    assert outcome(plane.submit(apply(of("payroll")), PHYSICS)) == "NOT_ALLOWED"


@pytest.mark.parametrize(
    ("pattern", "looping"),
    [
        ({}, True),
        (of("open"), True),
        (of("open", keys=[{"prefix": "ru"}]), True),
        (of("open", keys=[{"prefix": "runs/new/"}]), True),
        (of("open", keys=[{"prefix": "runs/"}, {"suffix": ".fastq"}]), True),
        (of("other"), False),
        (of("open", keys=[{"prefix": "runs-old/"}]), False),
        (of("open", keys=[{"suffix": ".fastq"}]), False),
        (of("open", keys=[{"wildcard": "runs/*.fastq"}]), False),
        (of("open") | {"detail-type": ["Object Restore Completed"]}, False),
        ({"detail": {"requester": ["123456789012"]}}, True),
        ({"detail": {"object": {"size": [{"numeric": [">", 0]}]}}}, True),
        ({"resources": ["arn:aws:s3:::open"]}, True),
        ({"resources": ["arn:aws:s3:::other"]}, False),
        ({"detail-type": [{"prefix": "Object"}]}, True),
        ({"$or": [of("other"), of("open")]}, True),
        ({"$or": [of("other"), of("open", keys=[{"suffix": ".fastq"}])]}, False),
        (of({"prefix": "op"}), True),
        (of({"anything-but": ["open", "more"]}), False),
        (of("open", keys=[{"wildcard": "runs/new/*"}]), True),
        (of("open", keys=[{"wildcard": "*/*/*"}]), True),
        (of("open", keys=[{"exists": True}]), True),
        (of("open", keys=[{"prefix": {"equals-ignore-case": "RUNS/"}}]), True),
        (of("open", keys=[{"anything-but": {"prefix": "tmp/"}}]), True),
        (of("open", keys=[{"anything-but": {"prefix": ["tmp/", "runs/"]}}]), False),
        (of("open", keys=["runs/start"]), False),
        (of("open", keys=[{"wildcard": "runs/*/incoming/*"}]), True),
        (of("open", keys=[{"wildcard": "*/raw/*"}]), True),
        (of("open", keys=[{"wildcard": "other/*/raw/*"}, {"wildcard": "*.fastq*"}]), False),
        (of("open", keys=[{"prefix": {"equals-ignore-case": "RUNS/IN/"}}]), True),
        ({"detail": {"reason": ["PutObject"]}}, True),
        ({"detail": {"reason": ["DeleteObject"]}}, False),
        ({"detail": {"deletion-type": ["Permanently Deleted"]}}, False),
        ({"detail": {"eventName": ["CreateBucket"]}}, False),
    ],
)
def test_which_patterns_loop(pattern, looping):
    assert any(loops(Spec.model_validate(spec(**fields(pattern, access=WRITES))))) == looping


def test_a_new_loop_is_refused_and_a_stored_one_is_warned_of(plane):
    looping = apply(of("open"), access=WRITES)
    assert outcome(plane.submit(apply(of("open")), ADMIN)) == "SUCCEEDED"
    error = plane.submit(looping, ADMIN).error
    assert (error.reason, error.path, "suffix" in error.message) == ("INVALID_REQUEST", PATH, True)

    with patch("hpcplane.control.access.s3_triggers.loops", return_value=()):
        plane.submit(looping, ADMIN)
    (warning,) = plane.submit(looping | {"dry_run": True}, ADMIN).result["warnings"]
    assert "starts trigger t" in warning
    assert outcome(plane.submit(looping, ADMIN)) == "SUCCEEDED"
