import json

import pytest
from botocore.exceptions import ClientError

from hpcplane.control.jobs.tasks import run_job_task
from hpcplane.engine.faults import DeniedError
from hpcplane.model.jobs import Trigger
from hpcplane.model.trigger_rules import unworkable
from hpcplane.sandbox.cloud import ApiError
from hpcplane.sandbox.cloud.calls import Call
from hpcplane.sandbox.cloud.clients import ask_moto
from hpcplane.store import views
from tests.control.jobs.bench import SPEC, Bench
from tests.control.scene import raising
from tests.support.plane import ACCOUNT, REGION
from tests.support.workflows import Killed

UPLOAD = {
    "template": "hello",
    "event_pattern": {"source": ["aws.s3"]},
    "environment": {"KEY": "detail.object.key", "SIZE": "detail.object.size", "ARN": "resources.0"},
}
NIGHTLY = {"template": "hello", "schedule": "cron(0 2 * * ? *)"}
OWN = {"template": "hello", "event_pattern": {"source": ["portal", "hpcplane"]}}


def event(number, source="aws.s3", **detail):
    envelope = {"id": f"id-{number}", "time": "2027-01-15T02:00:00Z", "resources": ["arn:bucket"]}
    return envelope | {"source": source, "detail": detail}


def with_triggers(**triggers):
    bench = Bench()
    bench.aws("events").create_event_bus(Name="test")
    return bench.create(triggers=triggers)


def rule_of(bench, trigger):
    name = bench.cluster("demo").triggers[trigger].rule
    (rule,) = (rule for rule in bench.rules() if rule[1] == name)
    return rule


def test_event_submits_the_template_once_with_its_fields():
    bench = with_triggers(upload=UPLOAD, nightly=NIGHTLY)
    awkward = {"key": "a b/$(id)'\"\n", "size": 5}
    for number in (1, 1, 2):
        bench.deliver(rule_of(bench, "upload"), event(number, object=awkward))
    assert len(bench.submitted()) == 2
    expected = {"KEY": awkward["key"], "SIZE": "5", "ARN": "arn:bucket", "A": "1"}
    assert expected.items() <= bench.environment(bench.submitted()[0]).items()

    bench.deliver(rule_of(bench, "upload"), event(3, object={"size": 5}))
    rejection = bench.events[-1]["detail"]
    assert (rejection["state"], rejection["error"]["path"]) == ("REJECTED", "job.environment.KEY")
    assert rejection["error"]["message"].startswith("The event has no value at detail.object.key,")
    assert rejection["context"] == {"trigger": "upload", "event_id": "id-3"}

    for number in (4, 5):
        bench.deliver(rule_of(bench, "nightly"), event(number, "aws.events"))
    assert len(bench.submitted()) == 3
    assert all(e["detail"].get("error") in (None, rejection["error"]) for e in bench.events)


def test_rules_follow_the_spec_and_go_with_the_cluster():
    bench = with_triggers(a=UPLOAD, b=NIGHTLY)
    assert {t.state for t in bench.cluster("demo").triggers.values()} == {"ACTIVE"}
    assert not bench.cluster("demo").reconciling
    late = bench.deliver(rule_of(bench, "b"), event(1, "aws.events"))

    bench.create(triggers={"a": OWN})
    ((bus, _), rule), *others = bench.rules().items()
    assert (bus, json.loads(rule["EventPattern"]), others) == ("test", OWN["event_pattern"], [])
    late["event"]["time"] = "2027-01-16T02:00:00Z"
    bench.invoke("job", run_job_task, late)
    assert len(list(views.list_jobs(bench.store, "demo"))) == 1

    bench.succeed("delete_cluster", "demo", running_jobs="end")
    bench.run()
    assert bench.rules() == {}
    assert [r.key for r in bench.table.rows() if r.key[1].startswith(("UPKEEP", "AUTO"))] == []


@pytest.mark.parametrize("call", ["PutRule", "PutTargets", "RemoveTargets", "DeleteRule"])
def test_crash_leaves_no_rule_behind(call):
    bench = Bench()
    struck = bench.fail_once(call, after=True, error=Killed())
    bench.apply("demo", SPEC | {"triggers": {"a": UPLOAD}})
    bench.run(until=lambda: struck)
    bench.apply("demo", SPEC)
    bench.run(until=lambda: struck)
    bench.stop_executions()
    assert struck
    bench.pass_time(600)
    assert (bench.rules(), bench.cluster("demo").triggers) == ({}, {})


def test_refused_rule_shows_on_the_cluster_and_repair_tries_again():
    bench = Bench()
    bench.fail_once("PutRule", after=False, error=ApiError("LimitExceededException", "Full", 400))
    trigger = bench.create(triggers={"a": UPLOAD}).cluster("demo").triggers["a"]
    assert (trigger.state, "raise the quota" in trigger.reason) == ("FAILED", True)
    bench.succeed("repair_cluster", "demo")
    bench.run()
    assert (bench.cluster("demo").triggers["a"].state, len(bench.rules())) == ("ACTIVE", 1)


def news(bench):
    sent = (e["detail"] for e in bench.events if e["detail-type"] == "Trigger State Change")
    return [(each["cluster"], each["trigger"], each["state"], each["reason"]) for each in sent]


def test_a_trigger_that_fails_later_says_so_once_and_again_when_it_works():
    bench = Bench()
    bench.interceptors.append(raising(DeniedError("The bus is full."), "PutRule"))
    bench.create(triggers={"a": UPLOAD})
    failed = ("demo", "a", "FAILED", "The bus is full.")
    assert news(bench) == [failed]
    bench.succeed("repair_cluster", "demo")
    bench.run()
    assert news(bench) == [failed]
    bench.create(triggers={"a": UPLOAD | pattern(a=["b"])})
    bench.interceptors.pop()
    bench.create(triggers={"a": UPLOAD, "b": NIGHTLY})
    assert news(bench) == [failed, failed, ("demo", "a", "ACTIVE", None)]


def pattern(**detail):
    return {"event_pattern": {"source": ["aws.s3"], "detail": detail}}


def applying(**triggers):
    triggers = {name: {"template": "hello"} | each for name, each in triggers.items()}
    return {"action": "apply_cluster", "cluster": "demo", "spec": SPEC | {"triggers": triggers}}


def by_hand(name, trigger):
    if "schedule" in trigger:
        return {"Name": name, "ScheduleExpression": trigger["schedule"]}
    return {"Name": name, "EventPattern": json.dumps(trigger["event_pattern"])}


@pytest.mark.parametrize(
    ("trigger", "path"),
    [
        *(
            ({"schedule": f"cron({fields} *)"}, "schedule")
            for fields in ("0 25 * * ?", "0,60 1 * * ?", "0 1 0 * ?", "0 1 1#2 * ?", "0 1 ? 13 1")
        ),
        ({"schedule": "cron(0 1 ? * 0-5 *)"}, "schedule"),
        (pattern(**{"$or": [{"a": ["b"]}]}), "event_pattern.detail.$or"),
        (pattern(a=[{"prefix": 5}]), "event_pattern.detail.a.0.prefix"),
        (pattern(a=[{"prefix": ["a", "b"]}]), "event_pattern.detail.a.0.prefix"),
        (pattern(a=[{"suffix": None}]), "event_pattern.detail.a.0.suffix"),
        (pattern(a=[{"exists": "true"}]), "event_pattern.detail.a.0.exists"),
        (pattern(a=[{"wildcard": "runs/**"}]), "event_pattern.detail.a.0.wildcard"),
        (pattern(a=[{"anything-but": {"exists": True}}]), "event_pattern.detail.a.0.anything-but"),
    ],
)
def test_what_eventbridge_refuses_is_rejected(trigger, path):
    bench = Bench()
    with pytest.raises(ClientError, match="not valid"):
        bench.aws("events").put_rule(**by_hand("by-hand", trigger))
    operation = bench.submit(applying(a=trigger))
    assert operation.state == "REJECTED"
    assert operation.error.path.replace('"', "") == f"spec.triggers.a.{path}"


@pytest.mark.parametrize(
    "trigger",
    [
        *(
            {"schedule": f"cron({fields})"}
            for fields in (
                *("0/30 20-2 ? * MON-FRI *", "15 10 ? * 6L 2019-2022", "05,35 14 3W nov ? *"),
                *("*/5 * L JAN,3 ? *", "0 8 ? 1/3 TUE#2 *", "0 8 LW * ? 2500"),
                # Not in the guide, but in rules that other projects deploy.
                "0 19 ? * THUR *",
            )
        ),
        pattern(**{"$or": [{"a": ["b"]}, {"prefix": [{"cidr": "10.0.0.0/24"}]}]}),
        pattern(a=[{"prefix": {"equals-ignore-case": "A"}}, {"wildcard": "a\\**"}]),
        pattern(a=[{"anything-but": {"prefix": ["a", "b"]}}], b=[{"anything-but": [1, 2.5]}]),
    ],
)
def test_what_eventbridge_takes_is_valid(trigger):
    assert list(unworkable(Trigger(template="hello", **trigger), "a")) == []


@pytest.mark.parametrize("fields", ["0 8 ? * MONKEY *", "0 8 ? JUNK MON *", "0 8 ? * MONtoFRI *"])
def test_a_word_that_only_starts_like_a_day_or_a_month_is_refused(fields):
    assert list(unworkable(Trigger(template="hello", schedule=f"cron({fields})"), "a"))


WILD = pattern(key=[{"wildcard": "*.fastq"}])


@pytest.mark.parametrize(("trigger", "most"), [(NIGHTLY, 300), (WILD, 30)])
def test_a_trigger_for_which_the_bus_has_no_room_is_refused_before_any_write(trigger, most):
    bench = Bench()
    for number in range(most - 1):
        ask_moto(Call("events", "PutRule", by_hand(f"theirs-{number}", trigger), REGION, ACCOUNT))
    two = applying(a=trigger, b=trigger)
    for body in (two | {"dry_run": True}, two):
        error = bench.submit(body).error
        assert (error.reason, error.path) == ("QUOTA_EXCEEDED", "spec.triggers.b")
        assert f"is {most}, with {most - 1} in use" in error.message
    assert bench.cluster("demo") is None

    for name in ("a", "renamed"):  # The second takes the first one's place.
        assert bench.submit(applying(**{name: trigger})).state == "SUCCEEDED"
        bench.run()
        assert bench.cluster("demo").triggers[name].state == "ACTIVE"
    with pytest.raises(ClientError, match="LimitExceeded"):
        bench.aws("events").put_rule(**by_hand("one-more", trigger))
    bench.succeed("update_queue", "demo", name="cpu", queue={"max_nodes": 3})


def test_trigger_reads_only_the_sources_that_the_deployment_allows():
    bench = Bench()
    spec = SPEC | {
        "triggers": {"a": {"template": "hello", "event_pattern": {"source": ["aws.iam"]}}}
    }
    refused = bench.submit({"action": "apply_cluster", "cluster": "demo", "spec": spec}).error
    assert (refused.reason, refused.path) == ("NOT_ALLOWED", "spec.triggers.a.event_pattern.source")

    bench.settings["TRIGGER_SOURCES"] = "aws.s3, aws.iam"
    bench.create(**spec)
    bench.deliver(rule_of(bench, "a"), event(1, "aws.iam"))
    bench.deliver(rule_of(bench, "a"), event(2, "aws.s3"))
    bench.settings["TRIGGER_SOURCES"] = "aws.s3"
    bench.deliver(rule_of(bench, "a"), event(3, "aws.iam"))
    assert len(bench.submitted()) == 1


def test_triggered_job_does_not_trigger_another():
    bench = with_triggers(a=OWN)
    bench.deliver(rule_of(bench, "a"), event(1, "portal"))
    bench.deliver(rule_of(bench, "a"), event(2, "hpcplane", **bench.events[-1]["detail"]))
    assert len(bench.submitted()) == 1
