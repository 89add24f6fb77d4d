"""A check that could not read something never reports "no drift"."""

import json
import logging

import pytest

from hpcplane.control.drift.checks import INCOMPLETE_MESSAGE, INCOMPLETE_METRIC
from hpcplane.engine.faults import DeniedError
from hpcplane.model.status import Drift
from hpcplane.providers import load_provider
from hpcplane.providers.aws.batch.job_queue import JobQueue
from hpcplane.providers.aws.storage.efs_policy import judge
from hpcplane.sandbox.cloud.calls import ApiError
from tests.backends import scenarios
from tests.control.scene import HOME, build, details, failure, raising, spec
from tests.support.plane import GRACE_SECONDS, Plane
from tests.trust.life import CLUSTER, Life

ONE_OF_EACH = {scenario.backend: scenario for scenario in reversed(scenarios())}
ALLOW = {"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": "elasticfilesystem:Client*"}
DENY = {**ALLOW, "Effect": "Deny", "Action": "*"}
DENY_WITHOUT_TLS = DENY | {"Sid": "Tls", "Condition": {"Bool": {"aws:SecureTransport": "false"}}}


@pytest.fixture
def lab():
    plane = Plane()
    build(plane, storage={"home": HOME}, drift={"mode": "repair"})
    plane.pass_time(2 * GRACE_SECONDS)
    return plane


@pytest.fixture
def logged(caplog):
    logger = logging.getLogger("hpcplane.control.drift.checks")
    logger.addHandler(caplog.handler)
    yield lambda: list({id(r): r for r in caplog.records if r.msg == INCOMPLETE_MESSAGE}.values())
    logger.removeHandler(caplog.handler)


def created(backend):
    life = Life(ONE_OF_EACH[backend])
    life.live_through("create")
    return life


def actions(plane):
    return {detail["action"] for detail in details(plane, "Operation State Change")}


def test_a_bug_in_a_reader_is_logged_counted_and_not_shown_as_no_drift(lab, logged, monkeypatch):
    monkeypatch.setattr(JobQueue, "read_properties", lambda self, target, found: found["secret"])
    lab.metrics.clear()
    lab.scheduled_drift()
    drift = lab.cluster("lab").drift
    (finding,) = drift.findings
    assert (drift.drifted, drift.status) == (True, "unknown")
    assert (finding.address, finding.kind) == ("queues.cpu.job_queue", "unknown")
    assert "KeyError" in finding.actual
    assert "secret" not in finding.actual
    assert [(r.cluster, r.exc_info[0]) for r in logged()] == [("lab", KeyError)]
    assert lab.metrics == [(INCOMPLETE_METRIC, 1)]

    monkeypatch.undo()
    lab.scheduled_drift()
    assert lab.cluster("lab").drift.status == "in_sync"
    assert (INCOMPLETE_METRIC, 0) in lab.metrics


@pytest.mark.parametrize("backend", ONE_OF_EACH)
def test_a_denied_read_of_any_kind_is_unknown_at_its_addresses(backend, monkeypatch):
    life = created(backend)
    kinds = {address: record.current.kind for address, record in life.records().items()}

    def denied(*_):
        raise DeniedError("Not for you.")

    for name in set(kinds.values()):
        with monkeypatch.context() as patch:
            patch.setattr(load_provider(backend).kinds[name], "observe_many", denied)
            drift = life.plane.drift(CLUSTER)
        assert drift.status == "unknown"
        assert {(f.address, f.actual) for f in drift.findings} == {
            (address, "Not for you.") for address in kinds if kinds[address] == name
        }


def test_a_denied_search_by_tag_is_unknown(lab):
    lab.interceptors.append(raising(DeniedError("No lists."), "ListRoles"))
    assert [(f.address, f.kind) for f in lab.drift("lab").findings] == [("(aws.role)", "unknown")]


def test_slurm_accounts_that_no_login_node_shows_are_unknown_and_not_changed():
    plane = created("aws-pcs").plane

    def offline(call, proceed):
        if call.operation == "DescribeInstanceInformation":
            return proceed() | {"InstanceInformationList": []}
        return proceed()

    plane.cloud.interceptors.append(offline)
    (finding,) = plane.drift(CLUSTER).findings
    assert (finding.address, finding.kind) == ("cluster.slurm_accounts", "unknown")
    assert finding.actual.startswith("Could not read accounts, users. No login node")


def test_the_tags_of_an_ehpc_manager_that_ecs_does_not_list_are_unknown():
    plane = created("alibaba-ehpc").plane

    def unlisted(call, proceed):
        return {"TotalCount": 0} if call.operation == "DescribeInstances" else proceed()

    plane.cloud.interceptors.append(unlisted)
    (finding,) = plane.drift(CLUSTER).findings
    assert (finding.kind, finding.actual.partition(".")[0]) == ("unknown", "Could not read tags")


def test_a_check_by_the_first_release_with_only_failed_reads_is_unknown():
    unread = {"address": "network.vpc", "kind": "unknown", "actual": "Throttled."}
    drift = Drift(drifted=False, check_time="2027-01-15T08:00:00.000Z", findings=[unread])
    assert (drift.drifted, drift.status) == (True, "unknown")


def test_a_failed_cluster_s_check_says_what_is_missing_and_why():
    plane = Plane()

    def refuse(call, proceed):
        if (call.service, call.operation) == ("pcs", "CreateCluster"):
            raise ApiError("ValidationException", "No controller today")
        return proceed()

    plane.cloud.interceptors.append(refuse)
    failure(plane, "apply_cluster", spec=spec(scheduler={"type": "slurm"}))
    plane.pass_time(2 * GRACE_SECONDS)
    drift = plane.drift("lab")
    missing = {f.address: f.actual for f in drift.findings if f.kind == "missing"}
    assert drift.status == "drifted"
    assert "No controller today" in missing["cluster.pcs_cluster"]
    assert {"cluster.login_group", "queues.cpu.pcs_queue"} <= missing.keys()
    assert not any(address.startswith("network.") for address in missing)


def test_an_efs_policy_that_denies_mounts_without_tls_is_a_finding_and_starts_no_repair(lab):
    efs, id_ = lab.aws("efs"), lab.ids("lab")["storage.home.file_system"]
    policy = json.dumps({"Statement": [ALLOW, DENY_WITHOUT_TLS]})
    efs.put_file_system_policy(FileSystemId=id_, Policy=policy)
    (finding,) = lab.drift("lab").findings
    assert (finding.address, finding.field) == ("storage.home.file_system", "policy")
    assert "statement Tls" in finding.actual
    lab.run()
    assert "repair_cluster" not in actions(lab)

    efs.delete_file_system_policy(FileSystemId=id_)
    assert lab.drift("lab").status == "in_sync"


def when(operator, key, value):
    return {"Condition": {operator: {key: value}}}


POLICIES = {
    "open": ([ALLOW], True),
    "through-a-mount-target": (
        [ALLOW | when("Bool", "elasticfilesystem:AccessedViaMountTarget", "true")],
        True,
    ),
    "denies-other-addresses": ([ALLOW, DENY | when("NotIpAddress", "aws:SourceIp", "::1")], True),
    "denies-only-root": ([ALLOW, DENY | {"Action": "elasticfilesystem:ClientRootAccess"}], True),
    "allows-only-tls": ([ALLOW | when("Bool", "aws:SecureTransport", True)], False),
    "allows-only-a-role": ([ALLOW | {"Principal": {"AWS": "arn:aws:iam::1:role/r"}}], False),
    "allows-only-an-access-point": (
        [ALLOW | when("StringEquals", "elasticfilesystem:AccessPointArn", "arn:x")],
        False,
    ),
    "denies-without-an-access-point": (
        [ALLOW, DENY | when("Null", "elasticfilesystem:AccessPointArn", "true")],
        False,
    ),
}


@pytest.mark.parametrize("name", POLICIES)
def test_an_efs_policy_is_judged_for_plain_nfs(name):
    statements, mounts = POLICIES[name]
    assert (judge({"Statement": statements}) is None) == mounts
