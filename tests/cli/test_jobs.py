import time

import pytest

from hpcplane.engine.faults import NotYetError
from hpcplane.providers.aws.batch.jobs.runner import BatchRunner


@pytest.fixture
def submit(hpcplane, plane):
    plane.apply("demo", {"queues": {"cpu": {}}})
    return lambda *arguments: hpcplane("job", "submit", "demo", *arguments)


def described(plane, job_id):
    return plane.aws("batch").describe_jobs(jobs=[job_id])["jobs"][0]


def test_job_is_submitted_listed_shown_and_cancelled(hpcplane, plane, submit):
    options = ["--key", "k", "--threads", "2", "--env", "A=b=c"]
    ran = submit(*options, "--", "grep", "--json", "--", "a b")
    job_id = plane.job("k").job_id
    assert (ran.code, f"as job {job_id}" in ran.out) == (0, True)
    container = described(plane, job_id)["container"]
    assert container["command"][-1].endswith("exec grep --json -- 'a b'")
    assert {"name": "A", "value": "b=c"} in container["environment"]

    assert [job["job_id"] for job in hpcplane("job", "list", "demo", "--json").json] == [job_id]
    assert hpcplane("job", "list", "demo", "--state", "failed").out == "No jobs.\n"
    assert hpcplane("job", "show", job_id, "--json").json["idempotency_key"] == "k"
    assert hpcplane("job", "cancel", "k").code == 0
    shown = hpcplane("job", "show", "k", "--wait")
    assert (shown.code, "Cancelled by demo-cancel-" in shown.out) == (1, True)


def test_mistakes_get_a_code_and_a_cause(hpcplane, submit):
    for ran, code, words in [
        (submit(), 2, "nothing to run"),
        (submit("--memory", "4", "--", "true"), 2, "job.memory"),
        (submit("--env", "A", "--", "true"), 2, "NAME=VALUE"),
        (submit("--command", "true", "--", "true"), 2, "either"),
        (submit("--template", "absent"), 1, "no job template absent"),
        (hpcplane("job", "show", "absent"), 1, "no job absent"),
        (hpcplane("job", "list", "absent"), 1, "no cluster absent"),
    ]:
        assert (ran.code, words in ran.out + ran.err) == (code, True), ran


def test_logs_are_those_of_the_index_asked_for(hpcplane, plane, submit):
    submit("--key", "k", "--array", "10-30:10", "--command", "true")
    stream = described(plane, f"{plane.job('k').job_id}:1")["container"]["logStreamName"]
    where = {"logGroupName": "/aws/batch/job", "logStreamName": stream}
    logs = plane.aws("logs")
    logs.create_log_group(logGroupName=where["logGroupName"])
    logs.create_log_stream(**where)
    lines = [{"timestamp": int(time.time() * 1000), "message": m} for m in ("one", "\x1b[2Jtwo")]
    logs.put_log_events(logEvents=lines, **where)

    plane.calls.clear()
    assert hpcplane("job", "logs", "k", "--index", "20").out == "one\n\\x1b[2Jtwo\n"
    assert "no output" in hpcplane("job", "logs", "k").err
    assert "It runs 10-30:10" in hpcplane("job", "logs", "k", "--index", "1").err
    assert {made.function for made in plane.calls} == {"query"}
    assert not any(made.writes for made in plane.calls)


def test_query_is_asked_again_with_its_notes(hpcplane, submit, monkeypatch):
    def logs(self, cloud, submission, index):
        submission.notes["asked"] = submission.notes.get("asked", 0) + 1
        if submission.notes["asked"] < 3:
            raise NotYetError("a command on the login node")
        return f"after {submission.notes['asked']}"

    monkeypatch.setattr(BatchRunner, "logs", logs)
    submit("--key", "k", "--", "true")
    assert hpcplane("job", "logs", "k", "--json").json["text"] == "after 3"
