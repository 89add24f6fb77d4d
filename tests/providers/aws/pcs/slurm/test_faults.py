"""Login nodes that are lost or silent, and what each function may send them."""

import pytest

from hpcplane.control import polling
from hpcplane.engine.faults import DeniedError
from hpcplane.providers.aws.pcs.slurm.commands import login_node
from hpcplane.providers.aws.pcs.slurm.partitions import active_jobs
from hpcplane.providers.aws.pcs.slurm.programs import SHELL_DOCUMENT
from hpcplane.providers.aws.pcs.slurm.runner import RUNNER
from hpcplane.sandbox.cloud.aws.pcs import instances
from hpcplane.sandbox.cloud.aws.ssm import simulated
from hpcplane.sandbox.cloud.calls import ApiError
from hpcplane.store.job_items import JobWatch
from tests.providers.aws.pcs.slurm.lab import PHYSICS, Lab

JOB = {"command": "true", **PHYSICS}
ACCOUNTS = "cluster.slurm_accounts"


@pytest.fixture
def lab():
    return Lab()


def login(lab):
    return lab.region.get("instance", login_node(lab.aws, lab.login_group).id)


def test_a_drained_queue_goes_after_its_job_and_readers_get_no_shell(lab):
    plane = lab.plane
    key = lab.submit(job={"command": "true", "queue": "cpu"})
    job = lab.follow(key, lambda job: job.state == "RUNNING")
    refused = plane.submit({"action": "remove_queue", "cluster": "lab", "name": "cpu"})
    assert refused.error.reason == "JOBS_RUNNING"
    plane.succeed("remove_queue", "lab", name="cpu", running_jobs="drain")
    plane.pass_time(900)
    assert (len(lab.region.all("pcs_queue")), plane.job(key).state) == (2, "RUNNING")

    plane.cloud.end_job(job.job_id, succeeded=False)
    plane.pass_time(1500)
    assert (len(lab.region.all("pcs_queue")), plane.job(key).exit_code) == (1, 1)
    assert "local up --slurm" in lab.logs(key)
    assert plane.drift("lab").findings == []
    sent = [made for made in plane.calls if made.operation == "SendCommand"]
    with_shell = {made.function for made in sent if made.params["DocumentName"] == SHELL_DOCUMENT}
    assert with_shell == {"step", "job"}
    assert {made.function for made in sent} >= {"begin", "drift", "query", "sweep"}


@pytest.mark.parametrize("loss", ["machine", "agent", "document"])
def test_a_loss_is_reported_as_drift_and_a_delete_gets_through(lab, loss):
    if loss == "machine":
        instances.terminate(lab.region, login(lab))
    elif loss == "agent":
        login(lab).notes["agent_lost"] = True
    else:
        lab.plane.aws("ssm").delete_document(Name=lab.plane.ids("lab")[ACCOUNTS])
    lab.plane.now += 600
    (finding,) = (f for f in lab.plane.drift("lab").findings if f.address == ACCOUNTS)
    assert finding.kind == "missing" if loss == "document" else "No login node" in finding.actual
    lab.plane.succeed("delete_cluster", "lab")
    assert lab.plane.cloud.inventory() == []


def test_a_reader_without_the_document_says_how_to_get_it_back(lab):
    def deny_shells(call, proceed):
        if call.params.get("DocumentName") == SHELL_DOCUMENT:
            raise ApiError("AccessDeniedException", "Not authorized.", 403)
        return proceed()

    lab.plane.aws("ssm").delete_document(Name=lab.plane.ids("lab")[ACCOUNTS])
    lab.plane.cloud.interceptors.append(deny_shells)
    with pytest.raises(DeniedError, match="is missing. Send repair_cluster"):  # noqa: RUF043
        lab.answer(active_jobs, lab.login_group, "cpu")


def test_a_submission_survives_its_login_node(lab):
    submission, first = lab.submission(**JOB), login(lab)

    def lose_the_node(call, proceed):
        answer = proceed()
        if call.operation == "SendCommand" and not first.deleted:
            instances.terminate(lab.region, first)
            instances.fill(lab.region, lab.region.get("pcs_node_group", lab.login_group))
        return answer

    lab.plane.cloud.interceptors.append(lose_the_node)
    id_ = lab.answer(RUNNER.submit, submission)
    assert first.deleted
    assert [job.id for job in lab.region.all("slurm_job")] == [id_]


@pytest.mark.parametrize("then", ["recovers", "is deleted"])
def test_a_submission_that_was_given_up_is_followed_until_a_login_node_answers(
    lab, monkeypatch, then
):
    def watched():
        lab.plane.now += 2 * 86_400
        lab.plane.pass_time(900)
        return bool(lab.plane.store.of_cluster(JobWatch, "lab", operation.idempotency_key))

    def cut_short(slurm, request):
        return {"busy": "scontrol did not answer."}

    monkeypatch.setattr(polling, "READ_TIMEOUT_SECONDS", 120)
    monkeypatch.setitem(simulated._CHANGES, "submit", cut_short)
    with lab.silent_after_a_submission():
        operation = lab.submit_in_vain(job=JOB)
        assert operation.error.reason == "OUTCOME_UNKNOWN"
        assert watched()
        if then == "is deleted":
            lab.plane.succeed("delete_cluster", "lab", running_jobs="end")
    assert not watched()
    comments = [c.params["Comment"] for c in lab.plane.calls if c.operation == "SendCommand"]
    assert any("discard" in each for each in comments) == (then == "recovers")


def test_shares_and_accounting_can_go_in_one_change(lab):
    del lab.spec["queues"]["gpu"]["fair_share"]
    lab.plane.apply(
        "lab", lab.spec | {"users": {}, "scheduler": {"type": "slurm", "accounting": False}}
    )
    assert lab.plane.drift("lab").findings == []
