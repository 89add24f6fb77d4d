import pytest
from jsonschema import Draft202012Validator

from hpcplane.control.jobs.tasks import run_job_task
from hpcplane.engine.backoff import ATTEMPTS
from hpcplane.model.schema import json_schema
from hpcplane.providers.aws.batch.jobs.runner import BatchRunner
from hpcplane.sandbox.cloud import ApiError
from tests.control.jobs.bench import SPEC, Bench
from tests.control.scene import example, raising
from tests.support.plane import GRACE_SECONDS
from tests.support.workflows import InjectedError, Killed


@pytest.fixture
def bench():
    return Bench().create()


def test_job_runs_once_with_its_overrides_and_leaves_nothing(bench):
    fields = {"template": "hello", "job": {"threads": 2, "environment": {"B": "3"}}}
    job_id = bench.start_job(**fields)
    assert bench.start_job(**fields) == job_id
    bench.pass_time(120)
    (described,) = bench.submitted()
    assert described["jobId"] == job_id
    assert {"A": "1", "B": "3", "HPCPLANE_THREADS": "2"}.items() <= bench.environment(
        described
    ).items()
    bench.cloud.end_job(job_id, succeeded=False)
    bench.pass_time(600)
    job = bench.job("job")
    assert (job.exit_code, job.reason) == (1, "Its command ended with exit code 1.")
    assert bench.job_states() == ["QUEUED", "PENDING", "RUNNING", "FAILED"]
    assert bench.leftovers() == []
    schema = json_schema("Job State Change")
    for detail in (bench.events[-1]["detail"], example("out-job-succeeded")["detail"]):
        Draft202012Validator(schema).validate(detail)
        assert detail.keys() == schema["properties"].keys()


def test_job_waits_for_its_clusters_create_but_not_for_another_queue():
    bench = Bench()
    bench.send({"action": "create_cluster", "cluster": "demo", "spec": SPEC}, "tester")
    bench.send(bench.request())
    bench.run(latest=bench.now + 20)
    assert bench.operation("job").waiting_for == "operation key-1 (create_cluster)"
    assert bench.wait("job").state == "SUCCEEDED"

    other = bench.send({"action": "add_queue", "cluster": "demo", "name": "other"})
    bench.start_job("second", template="hello", job={"queue": "cpu"})
    assert not bench.operation(other.idempotency_key).ended
    bench.start_job("third", template="hello", job={"queue": "other"})
    assert bench.operation(other.idempotency_key).state == "SUCCEEDED"


def test_job_uses_the_template_that_was_put_just_before_it(bench):
    put = {"action": "put_job_template", "cluster": "demo", "name": "hello"}
    bench.send(put | {"job": {"command": "true", "environment": {"A": "new"}}})
    bench.start_job()
    assert bench.environment(bench.submitted()[0])["A"] == "new"
    bench.succeed("remove_job_template", "demo", name="hello")
    refused = bench.submit(bench.request("later")).error
    assert (refused.reason, refused.path) == ("NOT_FOUND", "template")


def test_job_behind_a_create_that_failed_says_so():
    bench = Bench()
    bench.fail_once("CreateVpc", after=False, error=ApiError("VpcLimitExceeded", "No room.", 400))
    bench.send({"action": "create_cluster", "cluster": "demo", "spec": SPEC})
    assert bench.submit(bench.request()).error.reason == "RESOURCE_FAILED"
    assert bench.submit(bench.request("x") | {"cluster": "other"}).error.reason == "NOT_FOUND"
    bench.run()
    assert bench.leftovers() == []


@pytest.mark.parametrize("error", [None, Killed()], ids=["answer-lost", "killed"])
def test_submission_in_doubt_is_found_or_given_up_but_never_sent_again(bench, error):
    bench.fail_once("SubmitJob", after=True, error=error)
    assert bench.start_job() == bench.submitted()[0]["jobId"]

    bench.fail_once("SubmitJob", after=False, error=error)
    started = bench.now
    assert bench.submit(bench.request("lost")).error.reason == "OUTCOME_UNKNOWN"
    assert bench.now - started >= GRACE_SECONDS
    assert [made.operation for made in bench.calls].count("SubmitJob") == 2


def test_throttled_submission_is_sent_again(bench):
    throttled = ApiError("TooManyRequestsException", "", 429)
    bench.interceptors.append(raising(throttled, "SubmitJob", ATTEMPTS))
    bench.start_job()
    assert len(bench.submitted()) == 1


def test_submission_in_doubt_is_sent_again_where_that_is_safe(bench, monkeypatch):
    monkeypatch.setattr(BatchRunner, "repeatable_submit", True)
    bench.fail_once("SubmitJob", after=False)
    assert bench.start_job() == bench.submitted()[0]["jobId"]


def test_denied_submission_fails_and_leaves_no_definition(bench):
    bench.aws("batch").update_job_queue(jobQueue="demo_cpu", state="DISABLED")
    assert "not ENABLED" in bench.submit(bench.request()).error.message
    bench.run()
    assert bench.leftovers() == []


def test_job_that_cannot_fit_is_refused_before_any_write(bench):
    for field, value in {"memory": "32GiB", "threads": 17, "gpus": 1, "nodes": 3}.items():
        request = bench.request(field, job={"command": "true", field: value})
        assert bench.submit(request).error.path == f"job.{field}"
        plan = bench.submit(request | {"idempotency_key": f"plan-{field}", "dry_run": True})
        assert plan.error.path == f"job.{field}"
    put = {"action": "put_job_template", "cluster": "demo", "name": "big"}
    assert bench.submit(put | {"job": {"gpus": 1}}).error.path == "spec.job_templates.big.gpus"
    assert bench.submit(bench.request() | {"dry_run": True}).result["changes"] == []
    assert [m for m in bench.calls if m.function == "job" and m.service == "batch"] == []


def test_cancel_ends_a_running_job_and_is_too_late_for_a_finished_one(bench):
    bench.start_job()
    finished = bench.start_job("finished")
    bench.pass_time(120)
    bench.cloud.end_job(finished)
    assert bench.cancel().state == bench.cancel().state == "SUCCEEDED"
    assert bench.cancel("finished").error.reason == "ALREADY_ENDED"
    assert bench.cancel("key-1").error.reason == "NOT_FOUND"
    bench.run()
    assert [job["status"] for job in bench.submitted()] == ["FAILED", "SUCCEEDED"]
    assert (bench.job("job").state, bench.job("finished").state) == ("CANCELLED", "SUCCEEDED")
    assert bench.leftovers() == []


@pytest.mark.parametrize("action", ["cancel_job", "cancel_operation"])
def test_job_cancelled_before_or_during_its_submission_does_not_run_on(bench, action):
    bench.send({"action": "repair_cluster", "cluster": "demo"})
    bench.send(bench.request("waiting"))
    bench.succeed(action, "demo", target="waiting")
    bench.run()
    assert (bench.operation("waiting").state, bench.submitted()) == ("CANCELLED", [])

    struck = bench.fail_once("SubmitJob", after=True, error=Killed())
    bench.send(bench.request())
    bench.run(until=lambda: struck)
    bench.succeed(action, "demo", target="job")
    bench.pass_time(600)
    assert [job["status"] for job in bench.submitted()] == ["FAILED"]
    assert (bench.job("job").state, bench.leftovers()) == ("CANCELLED", [])


def test_deleting_the_cluster_ends_its_jobs_records_and_definitions(bench):
    bench.start_job()
    bench.pass_time(3600)
    bench.succeed("delete_cluster", "demo", running_jobs="end")
    bench.run()
    assert (bench.job("job").state, bench.leftovers()) == ("CANCELLED", [])


def test_long_job_is_polled_seldom_and_batchs_event_brings_the_news(bench):
    job_id = bench.start_job()
    bench.pass_time(3600)
    bench.calls.clear()
    bench.pass_time(3600, sweep_every=60)
    assert [made.operation for made in bench.calls].count("DescribeJobs") == 12
    assert not any(bench.executions.values())
    bench.cloud.end_job(job_id)
    bench.invoke("job", run_job_task, {"id": "event-1", "detail": {"jobId": job_id}})
    bench.run(latest=bench.now)
    assert bench.job("job").state == "SUCCEEDED"


def test_stopped_execution_is_taken_up_by_the_sweep(bench):
    bench.send(bench.request())
    bench.stop_executions()
    assert bench.wait("job").state == "SUCCEEDED"


def test_job_whose_turns_all_crash_fails_and_never_runs(bench, monkeypatch):
    def crash(*_):
        raise InjectedError

    with monkeypatch.context() as patch:
        patch.setattr(BatchRunner, "prepare", crash)
        bench.send(bench.request())
        bench.pass_time(1800, sweep_every=60)
    assert bench.operation("job").error.reason == "INTERRUPTED"
    bench.pass_time(1800)
    assert (bench.job("job").state, bench.submitted(), bench.leftovers()) == ("CANCELLED", [], [])


def test_waiting_job_says_why(bench):
    whole_nodes = {"command": "true", "threads": 16}
    for key in ("a", "b", "c"):
        bench.start_job(key, job=whole_nodes)
    bench.start_job("array", job=whole_nodes | {"array": "1-3"})
    bench.pass_time(600)
    for key in ("c", "array"):
        assert "at its limit of 32 vCPUs" in bench.job(key).reason
    assert bench.job("array").counts == {"PENDING": 3}


def test_a_job_for_a_queue_that_someone_disabled_names_the_repair(bench):
    (queue,) = bench.cluster("demo").outputs["queues"].values()
    bench.aws("batch").update_job_queue(jobQueue=queue["name"], state="DISABLED")
    bench.now += 60
    assert "repair_cluster" in bench.submit(bench.request()).error.message
