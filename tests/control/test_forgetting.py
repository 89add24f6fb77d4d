"""What users wrote may hold secrets, and is not kept for ever."""

import pytest

from hpcplane.engine.faults import InDoubtError
from hpcplane.model.errors import RefusedError
from hpcplane.store.items import KEEP_SECONDS
from hpcplane.store.table import Write
from tests.control.scene import raising, request
from tests.safety.clouds import BATCH, at, client_of, listed, on_each_cloud

SCRIPTS = {"post_install": [{"url": "https://example.com/s.sh", "arguments": ["CANARY"]}]}
JOB = {"command": "echo CANARY", "environment": {"TOKEN": "CANARY"}}


def after_ninety_days(plane):
    """As the table's time to live does it. Returns the items that still have the word."""
    plane.pass_time(3 * 86_400, sweep_every=40_000)
    assert any("CANARY" in row.body for row in plane.table.rows())
    plane.now += KEEP_SECONDS
    for row in list(plane.table.rows()):
        if row.expire_time and row.expire_time <= plane.now:
            plane.table.commit([Write(row.key, row.revision, delete=True)])
    return [row.key for row in plane.table.rows() if "CANARY" in row.body]


@on_each_cloud
def test_a_deleted_clusters_spec_goes_and_what_it_left_is_still_watched(plane, base):
    spec = {**base, **SCRIPTS, "storage": {"d": at("/d")}}
    plane.apply("lab", spec, dry_run=True)
    plane.apply("lab", spec)
    retained = plane.succeed("delete_cluster", "lab", running_jobs="end").result["retained"]
    assert after_ninety_days(plane) == []
    plane.pass_time(3600, sweep_every=3600)
    assert listed(plane) >= set(retained) != set()
    assert [timer for row in plane.table.rows() if '"failures":1' in (timer := row.body)] == []


def test_a_script_that_was_kept_to_find_a_duplicate_by_goes_too(plane):
    plane.interceptors.append(raising(InDoubtError("lost"), "CreateLaunchTemplate", 1, after=True))
    plane.apply("lab", {**BATCH, **SCRIPTS})
    plane.succeed("delete_cluster", "lab")
    assert after_ninety_days(plane) == []


def test_a_jobs_text_goes_and_its_key_still_acts_once(plane):
    plane.apply("lab", BATCH)
    job = request("submit_job", job=JOB, idempotency_key="job")
    failed = plane.submit(request("submit_job", job=JOB | {"queue": "absent"}))
    first = plane.submit(job)
    plane.succeed("cancel_job", "lab", target="job")
    assert after_ninety_days(plane) == []
    assert plane.submit(job) == first
    assert plane.submit(job | {"job": {"command": "other"}}).error.reason == "KEY_REUSED"
    assert [call.operation for call in plane.cloud.calls].count("SubmitJob") == 1
    with pytest.raises(RefusedError, match="over 90 days old"):
        client_of(plane).retry(failed.idempotency_key)
