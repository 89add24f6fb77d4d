"""The sizes that requests at the stated limits reach, and what one past a limit costs."""

from tests.performance import at_limits, clusters
from tests.performance.at_limits import request, text_of
from tests.performance.metering import metered


def succeed(plane, key, action, **fields):
    operation = plane.submit(text_of(request(key, action, **fields)))
    assert operation.state == "SUCCEEDED", operation.error
    return operation


def widest_life(plane):
    spec = at_limits.widest_spec()
    succeed(plane, "plan", "apply_cluster", spec=spec, dry_run=True)
    succeed(plane, "create", "apply_cluster", spec=spec)
    succeed(plane, "drift", "check_drift")
    succeed(plane, "job", "submit_job", pipeline="p0")
    relabelled = at_limits.widest_spec(longest_labels=True)
    # The longest plan there is. Batch has no room for 50 more environments, and it says so.
    plan = plane.submit(text_of(request("relabel", "apply_cluster", spec=relabelled, dry_run=True)))
    assert plan.error.reason == "QUOTA_EXCEEDED"
    assert len(plan.result["changes"]) > 3 * len(spec["queues"])
    succeed(plane, "delete", "delete_cluster", running_jobs="end")


def longest_pipeline(plane):
    succeed(plane, "create", "apply_cluster", spec=at_limits.longest_pipeline())
    return succeed(plane, "job", "submit_job", pipeline="p")


def largest_plan(plane):
    succeed(plane, "create", "apply_cluster", spec=at_limits.most_shares())
    return succeed(plane, "plan", "apply_cluster", spec=at_limits.most_shares(), dry_run=True)


def refusals():
    """The paths that the refusals name, by the path that each should, and what they used."""
    plane, named = clusters.new_plane(), {}
    with metered(plane) as usage:
        for path, too_much in at_limits.past_limits().items():
            operation = plane.send(text_of(too_much))
            rejected = operation.state == "REJECTED"
            named[path] = [error.path for error in operation.error.all()] if rejected else []
    return named, usage
