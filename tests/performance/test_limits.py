import pytest

from hpcplane.model.limits import REQUEST_BYTES
from hpcplane.store import dynamodb
from hpcplane.store.table import Row
from tests.performance import at_limits, clusters, limits
from tests.performance.metering import stored_bytes


@pytest.mark.slow
def test_a_spec_at_every_limit_is_made_within_the_bounds():
    plane, spec = clusters.new_plane(), at_limits.widest_spec()
    assert len(at_limits.text_of(spec)) > REQUEST_BYTES - 6000  # The rest is its context.
    with at_limits.watching_sizes(plane) as largest:
        limits.succeed(plane, "create", "apply_cluster", spec=spec)
    assert largest.fits
    assert largest.item > 100_000


def test_a_pipeline_that_repeats_large_templates_fits_its_item():
    plane = clusters.new_plane()
    with at_limits.watching_sizes(plane) as largest:
        limits.longest_pipeline(plane)
    assert largest.item < 256 * 1024


def test_a_body_whose_repeats_lie_far_apart_is_stored_small_and_read_back():
    row = Row(("a", "b"), 1, "r", at_limits.noise(200_000) * 4)
    assert stored_bytes(row) < 200_000
    assert dynamodb._row(dynamodb._item(row)) == row


def test_a_plan_too_large_to_store_keeps_every_change_and_says_what_it_left_out():
    plane = clusters.new_plane()
    with at_limits.watching_sizes(plane) as largest:
        result = limits.largest_plan(plane).result
    assert largest.fits
    assert result["truncated"]
    assert [(c["address"], c["action"]) for c in result["changes"]] == [
        ("queues.q0.scheduling_policy", "update"),
        ("queues.q1.scheduling_policy", "update"),
    ]
    assert result["changes"][-1]["fields"][0]["name"] == "(900 fields)"


def test_one_past_each_limit_is_rejected_before_anything_starts():
    named, usage = limits.refusals()
    assert [path for path, paths in named.items() if path not in paths] == []
    assert (usage.cloud.total(), usage.billed["transitions"]) == (0, 0)
