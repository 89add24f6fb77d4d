from dataclasses import replace

import pytest

from hpcplane.model import backends, workloads
from hpcplane.model.arrays import parse_array
from hpcplane.model.checks import check_spec
from hpcplane.model.errors import RefusedError
from hpcplane.model.jobs import Job
from hpcplane.model.parsing import parse_request
from hpcplane.model.sizes import parse_mib
from hpcplane.model.spec import Spec

QUEUES = {
    "fifo": {},
    "shared": {"fair_share": {"shares": {"lab*": 1, "core": 2}}},
    "easy": {"fair_share": {"shares": {"lab*": 1}, "default_share": "lab0"}},
}
TEMPLATE = {"t": {"command": "true", "queue": "fifo", "tasks": 2}}


def paths(**fields):
    spec = Spec(**{"queues": QUEUES, "job_templates": TEMPLATE, **fields})
    return [error.path.removeprefix("spec.") for error in check_spec(spec)]


def submitted(**job):
    return workloads.requested(Spec(queues=QUEUES), None, Job(command="true", **job), None)[0].job


def test_share_is_covered_by_a_name_a_prefix_or_the_default():
    assert submitted(queue="shared", share="core").share == "core"
    assert submitted(queue="shared", share="lab7").share == "lab7"
    assert submitted(queue="easy").share == "lab0"


def test_users_own_share_comes_before_the_default_where_the_queue_has_it():
    spec = Spec(queues=QUEUES, users={"ada": {"share": "lab5"}, "bob": {"share": "core"}})
    for user, share in {"ada": "lab5", "bob": "lab0"}.items():
        job = Job(command="true", queue="easy", user=user)
        assert workloads.requested(spec, None, job, None)[0].job.share == share


@pytest.mark.parametrize(
    ("job", "path"),
    [
        ({}, "job.queue"),
        ({"queue": "nowhere"}, "job.queue"),
        ({"queue": "shared"}, "job.share"),
        ({"queue": "shared", "share": "core2"}, "job.share"),
        ({"queue": "shared", "share": "lab*"}, "job.share"),
        ({"queue": "fifo", "share": "core"}, "job.share"),
        ({"queue": "fifo", "image": "torch:{cuda_version}"}, "job.image"),
    ],
)
def test_submission_that_the_spec_cannot_take_is_refused(job, path):
    with pytest.raises(RefusedError) as refused:
        submitted(**job)
    assert [error.path for error in refused.value.error.all()] == [path]


def test_field_that_the_back_end_does_not_honour_is_refused_inline_too(monkeypatch):
    batch = backends.backends()["aws-batch"]
    narrower = replace(batch, fields=batch.fields - {"job_templates.*.user"})
    monkeypatch.setitem(backends.backends("aws"), batch.name, narrower)
    with pytest.raises(RefusedError, match="cannot honour") as refused:
        submitted(queue="fifo", user="ada")
    assert refused.value.error.path == "job.user"
    assert paths(job_templates={"t": {"user": "ada"}}) == ["job_templates.t.user"]


def test_template_must_be_complete_only_if_a_trigger_or_pipeline_runs_it():
    partial = {"t": {"command": "true", "queue": "shared"}}
    assert paths(job_templates=partial) == []
    trigger = {"a": {"template": "t", "schedule": "rate(1 day)"}}
    assert paths(job_templates=partial, triggers=trigger) == ["job_templates.t.share"]
    plan = {"p": {"stages": [{"name": name, "workload": "t"} for name in "ab"]}}
    assert paths(job_templates=partial, pipelines=plan) == ["job_templates.t.share"]
    assert paths(job_templates={}, triggers=trigger) == ["triggers.a.template"]


def test_default_share_must_be_one_of_the_queues():
    queues = {"fifo": {"fair_share": {"shares": {"a": 1}, "default_share": "b"}}}
    assert paths(queues=queues) == ["queues.fifo.fair_share.default_share"]


def test_faults_of_stages_are_reported_where_they_were_written():
    stages = [
        {"name": "a", "workload": "t", "cpus": 3},
        {"name": "a", "workload": "missing"},
        {"name": "c", "workload": "t", "workers": 1001},
    ]
    found = paths(pipelines={"p": {"stages": stages}})
    expected = ["0.cpus", "1.name", "1.workload", "2.workers"]
    assert sorted(path.removeprefix("pipelines.p.stages.") for path in found) == expected


def test_stage_overrides_its_template_and_fills_in_versions():
    stage = {"name": "a", "workload": "t", "workers": 2, "cpus": 8, "cuda_version": "12.4"}
    template = {"t": TEMPLATE["t"] | {"image": "cuda:{cuda_version}"}}
    spec = Spec(queues=QUEUES, job_templates=template, pipelines={"p": {"stages": [stage]}})
    job = workloads.requested(spec, None, None, "p")[0].job
    assert (job.nodes, job.tasks, job.threads, job.image) == (2, 2, 4, "cuda:12.4")
    assert job.environment["HPCPLANE_CUDA_VERSION"] == "12.4"


@pytest.mark.parametrize(
    ("trigger", "path"),
    [
        ({"schedule": "rate(12 hours)"}, None),
        ({"schedule": "cron(0/15 8-17 ? * MON-FRI *)"}, None),
        ({"event_pattern": {"source": ["a"], "$or": [{"x": [1]}, {"y": [{"prefix": "z"}]}]}}, None),
        ({}, ""),
        ({"schedule": "rate(1 hours)"}, ".schedule"),
        ({"schedule": "cron(0 2 * * *)"}, ".schedule"),
        ({"schedule": "cron(0 2 * * * *)"}, ".schedule"),
        ({"schedule": "rate(1 day)", "environment": {"A": "$.detail"}}, ".environment.A"),
        ({"event_pattern": {"account": ["1"]}}, ".event_pattern.source"),
        ({"event_pattern": {"source": [{"prefix": "aws."}]}}, ".event_pattern.source"),
        ({"event_pattern": {"source": ["aws.s3", "mine"]}}, ".event_pattern.source"),
        ({"event_pattern": {"source": ["a"], "$or": [{"source": ["b"]}]}}, ".event_pattern.$or"),
        ({"event_pattern": {"source": ["a"], "detail": {"x": "y"}}}, ".event_pattern.detail.x"),
        ({"event_pattern": {"source": ["a"], "x": [{"starts": "y"}]}}, ".event_pattern.x"),
    ],
)
def test_trigger_is_checked_offline(trigger, path):
    found = paths(triggers={"a": {"template": "t", **trigger}})
    assert found == ([] if path is None else [f"triggers.a{path}"])


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({}, "job"),
        ({"pipeline": "p", "template": "t"}, "pipeline"),
        ({"job": {"threads": 2}}, "job.command"),
        ({"job": {"command": "true", "memory": 4096}}, "job.memory"),
        ({"job": {"command": "true", "wall_time": "12:00"}}, "job.wall_time"),
        ({"job": {"command": "true", "array": 10}}, "job.array"),
        ({"job": {"command": "true", "array": "1-5,3"}}, "job.array"),
    ],
)
def test_malformed_submission_is_rejected(fields, path):
    with pytest.raises(RefusedError) as refused:
        parse_request({"action": "submit_job", "cluster": "demo", **fields})
    assert refused.value.error.path == path


def test_sizes_and_arrays_are_read_as_people_write_them():
    assert {parse_mib(size) for size in ("4GB", "4096MiB", "4G", "4 GiB")} == {4096}
    assert [list(run) for run in parse_array("1-6:2,9")] == [[1, 3, 5], [9]]
