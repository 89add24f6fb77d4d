import pytest

from hpcplane.control.operations.begin import begin
from hpcplane.model.backends import backends
from hpcplane.model.base import timestamp
from hpcplane.sandbox.cloud.calls import ApiError
from tests.backends import scenarios
from tests.control.organisation.office import (
    ADMIN,
    BIOLOGY,
    PHYSICS,
    create,
    just_before_begin_commits,
    office,
    outcome,
    paths,
    refused,
)
from tests.control.scene import CPU, raising, request, spec
from tests.support.plane import START_TIME

SLURM = {"scheduler": {"type": "slurm"}}
TYPES = {"ALLOWED_INSTANCE_TYPES": "c5.large,m5"}
DAY = {"MAX_LIFETIME_HOURS": "24"}


def of_types(*types, **more):
    return {"queues": {"cpu": {"instance_types": list(types), **more}}}


def creation(cluster="lab", **fields):
    return request("create_cluster", cluster, spec=spec(**fields))


@pytest.mark.parametrize(
    ("settings", "fields", "path"),
    [
        ({"ALLOWED_REGIONS": "eu-*,us-west-2"}, {}, "spec.region"),
        (TYPES, of_types("c5.large", "c5.xlarge"), "spec.queues.cpu"),
        (TYPES, of_types("c5"), "spec.queues.cpu"),
        (TYPES, of_types("optimal"), "spec.queues.cpu"),
        (TYPES, of_types(), "spec.queues.cpu"),
        (TYPES, SLURM, "spec.login"),
        (
            {"REQUIRED_LABELS": "Team, Cost"},
            {"labels": {"Team": "a", "Cost": ""}},
            "spec.labels.Cost",
        ),
        (DAY, {}, "spec.expiry"),
        (DAY, {"expiry": {"after": "25h"}}, "spec.expiry.after"),
        (DAY, {"expiry": {"at": timestamp(START_TIME + 90_000)}}, "spec.expiry.at"),
        (DAY, {"expiry": {"after": "1h", "running_jobs": "refuse"}}, "spec.expiry.running_jobs"),
        (DAY, {"expiry": {"after": "1h"}, "deletion_protection": True}, "spec.deletion_protection"),
    ],
)
def test_a_broken_rule_is_refused_and_shown_by_plan(settings, fields, path):
    operation = refused(office(**settings), creation(**fields))
    assert (outcome(operation), paths(operation)) == ("NOT_ALLOWED", [path])


def test_a_cluster_within_every_rule_is_made_and_later_edits_are_held_to_them():
    plane = office(**TYPES, **DAY, ALLOWED_REGIONS="us-*", REQUIRED_LABELS="Team")
    good = {"labels": {"Team": "a"}, "expiry": {"after": "24h"}, **of_types("m5", "c5.large")}
    assert outcome(create(plane, "lab", **good)) == "SUCCEEDED"
    assert paths(refused(plane, request("add_queue", name="any"))) == ["spec.queues.any"]
    plane.now += 23 * 3600
    later = spec(**good | {"labels": {}, "expiry": {"at": timestamp(plane.now + 7200)}})
    operation = refused(plane, request("apply_cluster", spec=later))
    assert paths(operation) == ["spec.labels.Team", "spec.expiry.at"]


def test_an_import_is_held_to_the_regions_before_any_call():
    plane = office(ALLOWED_REGIONS="eu-*")
    operation = refused(plane, request("import_cluster", source={"ids": ["queue"]}))
    assert (paths(operation), plane.cloud.calls) == (["source.region"], [])


def test_a_plan_of_several_requests_shows_what_an_earlier_one_breaks():
    last = request("add_queue", name="more", queue=CPU, dry_run=True, assume=[creation()])
    assert paths(office(REQUIRED_LABELS="Team").submit(last)) == ["spec.labels.Team"]


def test_rules_that_came_later_stop_growth_but_no_repair_shrinking_or_delete():
    plane = office()
    create(plane, "lab")
    plane.settings |= {"ALLOWED_REGIONS": "eu-*", "ALLOWED_INSTANCE_TYPES": "m5", **DAY}
    plane.settings |= {"REQUIRED_LABELS": "Team", "MAX_NODES_PER_OWNER": "1"}
    plane.settings |= {"MAX_CLUSTERS_PER_OWNER": "1"}
    grown = refused(plane, request("update_queue", name="cpu", queue={"max_nodes": 3}))
    assert [error.reason for error in grown.error.all()] == ["NOT_ALLOWED", "LIMIT_EXCEEDED"]
    plane.succeed("repair_cluster", "lab")
    plane.succeed("update_queue", "lab", name="cpu", queue={"max_nodes": 1})
    plane.succeed("delete_cluster", "lab")


def test_a_cluster_that_was_never_ready_expires_too_and_only_administrators_stop_that():
    plane = office(MAX_LIFETIME_HOURS="1", ADMINISTRATORS=ADMIN)
    plane.interceptors.append(raising(ApiError("ClientException", "No"), "CreateJobQueue"))
    assert create(plane, "lab", expiry={"after": "1h"}).state == "FAILED"
    plane.pass_time(3000, sweep_every=3000)
    plane.now += 700
    plane.sweep()
    key = plane.events[-1]["detail"]["idempotency_key"]
    assert outcome(plane.send(request("cancel_operation", target=key), PHYSICS)) == "NOT_ALLOWED"
    plane.run()
    assert plane.cluster("lab") is None


def test_clusters_are_counted_by_owner_until_they_are_gone():
    plane = office()
    create(plane, "first", queues={})
    plane.settings["MAX_CLUSTERS_PER_OWNER"] = "1"
    error = refused(plane, creation("second"), "AROAPHYSICS:another-session").error
    assert (error.reason, "(first)" in error.message) == ("LIMIT_EXCEEDED", True)
    assert outcome(create(plane, "theirs", BIOLOGY, queues={})) == "SUCCEEDED"
    plane.succeed("delete_cluster", "first")
    assert outcome(create(plane, "second", queues={})) == "SUCCEEDED"


def test_nodes_are_counted_over_an_owners_clusters_whoever_changes_them():
    plane = office(MAX_NODES_PER_OWNER="5", ADMINISTRATORS=f"tester,{ADMIN}")
    create(plane, "first"), create(plane, "lab")
    grow = request("update_queue", name="cpu", queue={"max_nodes": 4})
    assert outcome(refused(plane, grow, ADMIN)) == "LIMIT_EXCEEDED"
    plane.succeed("update_queue", "first", name="cpu", queue={"max_nodes": 1})
    assert outcome(plane.submit(grow)) == "SUCCEEDED"


@pytest.mark.parametrize(
    ("fields", "nodes"),
    [
        (of_types("c5.large", "c5.4xlarge", max_nodes=2), 16),
        (
            of_types(
                "c5.large", max_nodes=2, capacity={"type": "spot", "on_demand_fallback": True}
            ),
            2,
        ),
        (of_types("c5.large"), 128),
        (SLURM | {"login": {"count": 2}}, 4),
    ],
)
def test_the_most_nodes_that_could_run_are_counted(fields, nodes):
    body = creation(**fields) | {"dry_run": True}
    assert outcome(office(MAX_NODES_PER_OWNER=str(nodes)).submit(body)) == "SUCCEEDED"
    assert outcome(office(MAX_NODES_PER_OWNER=str(nodes - 1)).submit(body)) == "LIMIT_EXCEEDED"


@pytest.mark.parametrize("backend", backends())
def test_every_back_end_has_its_types_and_nodes_held_to_the_rules(backend):
    scenario = next(each for each in scenarios() if each.backend == backend)
    plane = office(**scenario.settings, ALLOWED_INSTANCE_TYPES="none", MAX_NODES_PER_OWNER="1")
    body = scenario.spec(plane)
    operation = plane.submit(request("create_cluster", spec=body))
    assert {f"spec.queues.{name}" for name in body["queues"]} < set(paths(operation))
    assert "LIMIT_EXCEEDED" in [error.reason for error in operation.error.all()]


@pytest.mark.parametrize(
    ("settings", "second"),
    [
        ({"MAX_CLUSTERS_PER_OWNER": "1"}, "LIMIT_EXCEEDED"),
        ({"MAX_NODES_PER_OWNER": "3"}, "LIMIT_EXCEEDED"),
        ({"MAX_NODES_PER_OWNER": "4"}, "SUCCEEDED"),
    ],
)
def test_two_creates_at_once_cannot_take_the_same_room(settings, second):
    plane = office(**settings)
    slow, quick = (plane.send(creation(name), PHYSICS).idempotency_key for name in ("a", "b"))
    pending = just_before_begin_commits(
        plane, lambda: plane.invoke("begin", begin, {"key": quick, "step": {}})
    )
    assert [outcome(plane.wait(key)) for key in (slow, quick)] == [second, "SUCCEEDED"]
    assert pending == []


@pytest.mark.parametrize(
    ("quota", "fields", "words"),
    [
        ("vpcs", {}, "VPCs"),
        ("internet_gateways", {}, "internet gateways"),
        ("addresses", {"network": {}}, "Elastic IP"),
        ("job_queues", {}, "job queues"),
        ("compute_environments", {}, "compute environments"),
        ("pcs_clusters", SLURM, "PCS clusters"),
    ],
)
def test_a_quota_without_room_is_found_before_anything_is_made(quota, fields, words):
    plane = office()
    plane.cloud.quotas[quota] = 0
    error = refused(plane, creation(**fields)).error
    assert (error.reason, words in error.message, error.details) == ("QUOTA_EXCEEDED", True, [])
    plane.cloud.quotas[quota] = 1
    assert outcome(plane.submit(creation(**fields) | {"dry_run": True})) == "SUCCEEDED"


def test_what_exists_counts_against_a_quota_and_a_change_that_makes_nothing_passes():
    plane = office()
    plane.cloud.quotas.update(vpcs=1, job_queues=1, compute_environments=1)
    create(plane, "lab")
    assert paths(refused(plane, creation("more", queues={}))) == ["spec.network"]
    assert outcome(refused(plane, request("add_queue", name="more", queue=CPU))) == "QUOTA_EXCEEDED"
    replace = request("update_queue", name="cpu", queue={"instance_types": ["m5.large"]})
    assert "compute environments" in refused(plane, replace).error.message
    plane.succeed("update_queue", "lab", name="cpu", queue={"max_nodes": 9})


def test_a_quota_that_cannot_be_read_is_not_guessed():
    plane = office()
    plane.cloud.quotas["vpcs"] = 6
    for _ in range(5):
        plane.aws("ec2").create_vpc(CidrBlock="10.0.0.0/16")
    plane.interceptors.append(raising(ApiError("AccessDeniedException"), "GetServiceQuota"))
    assert outcome(create(plane, "lab")) == "SUCCEEDED"
