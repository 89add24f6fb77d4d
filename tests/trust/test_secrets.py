"""No event, log line, execution history, error or plan quotes what may be a secret."""

import json
import logging
from functools import reduce

import pytest

from hpcplane.engine.faults import DeniedError
from hpcplane.model.errors import RefusedError
from hpcplane.model.parsing import parse_request
from hpcplane.model.redaction import Redactor, without_credentials
from hpcplane.store import views
from tests.backends import drift_injections
from tests.control.scene import HOME, request
from tests.providers.alibaba.lingjun import by_hand
from tests.safety.clouds import BATCH, EHPC, GOOGLE, PCS
from tests.support.plane import Plane
from tests.trust.planting import MARK, planted, text_fields

JOB = {"command": "true"}
JOBS = {"job_templates": {"x": JOB}}
SPECS = {
    "batch": BATCH | JOBS,
    "pcs": PCS | JOBS | {"storage": {"home": HOME}},
    "ehpc": EHPC | JOBS,
    "lingjun": by_hand.spec(
        {"cpu": by_hand.queue(1)},
        experiments=by_hand.EXPERIMENTS,
        pipelines=by_hand.PIPELINES,
        components=[{"type": "ACKEdge", "node_units": [{"Name": "pool"}]}],
    ),
    "google": GOOGLE,
}
OF_A_SPEC = [f for f in text_fields() if f.action == "apply_cluster" and f.path[0] == "spec"]
OTHERS = {
    "add_queue": {"name": "more"},
    "update_queue": {"name": "cpu", "queue": {}},
    "mount_nas": {"name": "more", "storage": {}},
    "put_job_template": {"name": "more", "job": JOB},
    "submit_job": {"job": JOB},
    "import_cluster": {"cluster": "other", "source": {"ids": ["absent"]}},
}


class Watched(Plane):
    """Keeps what each function was given and returned, as an execution's history does."""

    def __init__(self, caplog):
        super().__init__(time_scale=0, throttling=False, page_size=None, job_seconds=30)
        self.history, self.log = [], caplog
        caplog.set_level(logging.INFO, "hpcplane")
        by_hand.Console(self).store_secrets()
        secrets, name = self.aws("secretsmanager"), f"hpcplane/directory/{MARK}"
        key = secrets.get_secret_value(SecretId="hpcplane/key")["SecretString"]
        secrets.create_secret(Name=f"{name}-key", SecretString=key)
        secrets.create_secret(Name=name, SecretString="Dummy-pass1")

    def invoke(self, function, work, event):
        result = super().invoke(function, work, event)
        self.history.append(result if function == "intake" else (event, result))
        return result

    def leaks(self):
        """Each place that has the mark, since the last look."""
        cluster = views.read_cluster(self.store, "lab")
        places = {
            "bus": json.dumps(self.events),
            "histories": repr(self.history),
            "logs": self.log.text + repr([vars(record) for record in self.log.records]),
            "status": repr(cluster and (cluster.resources, cluster.drift, cluster.triggers)),
        }
        self.events.clear(), self.history.clear(), self.log.clear()
        found = {place: text.lower().find(MARK.lower()) for place, text in places.items()}
        return {p: places[p][max(0, at - 200) : at + 20] for p, at in found.items() if at >= 0}


def refusal_of(body):
    try:
        parse_request(body)
    except RefusedError as refusal:
        return refusal.error
    return None


def with_all_that_fits(body, fields, form):
    """The fields that take the value together. Each of the others is refused without it."""
    taken = []
    for field in (field for field in fields if form in field.values()):
        tried = planted(body, field, field.values()[form])
        if error := refusal_of(tried):
            assert MARK.lower() not in error.model_dump_json().lower(), field.name
        else:
            body, taken = tried, [*taken, field]
    return taken


def carry_out(plane, body, fields, form):
    """Plan and send it, leaving out what the cloud refuses."""
    while fields:
        sent = with_all(body, fields, form)
        error = plane.submit(sent | {"dry_run": True}).error
        assert plane.leaks() == {}
        if error is None:
            return plane.submit(sent)
        paths = [(each.path or "").split(".") for each in error.all()]
        refused = [f for f in fields if any(_is_at(f.path, path) for path in paths)]
        fields = [field for field in fields if field not in (refused or fields[-1:])]
    raise AssertionError("The cloud took none of it")


def with_all(body, fields, form):
    return reduce(lambda sent, field: planted(sent, field, field.values()[form]), fields, body)


def change_by_hand(plane):
    """Each property that has the mark, as far as the cloud lets anyone."""
    records = plane.store.records("lab", plane.cluster("lab").uid).values()
    return [
        inject(plane, held)
        for held in (record.current for record in records if record.current)
        for name, inject in drift_injections()[held.kind].change.items()
        if callable(inject) and MARK in json.dumps(held.applied.get(name))
    ]


def _is_at(field, path):
    return all(a in (b, "*", "(key)", 0) for a, b in zip(field, path, strict=False))


def use(plane, body):
    """Run the template, look for drift, and plan the way back."""
    if "job_templates" in body["spec"]:
        plane.submit(request("submit_job", template="x"))
        plane.pass_time(600)
    plane.submit(request("check_drift"))
    plane.submit(body | {"dry_run": True})
    assert plane.leaks() == {}


def applying(backend):
    return request("apply_cluster", spec=SPECS[backend], running_jobs="end")


def secret_fields(backend):
    return with_all_that_fits(applying(backend), OF_A_SPEC, "plain")


def test_each_secret_field_of_a_spec_is_built_on_some_back_end():
    built = {field for backend in SPECS for field in secret_fields(backend)}
    assert [field.name for field in OF_A_SPEC if field.is_secret and field not in built] == []


@pytest.mark.parametrize("backend", SPECS)
def test_a_value_planted_in_any_field_of_a_spec_is_found_nowhere(caplog, backend):
    plane, body = Watched(caplog), applying(backend)
    secret = with_all(body, secret_fields(backend), "plain")
    behind = request("delete_cluster", dry_run=True, running_jobs="end", assume=[secret])
    for sent in (secret | {"dry_run": True}, behind, secret):
        assert plane.submit(sent).error is None
    use(plane, body)
    assert not change_by_hand(plane) or plane.drift("lab").status == "drifted"
    assert plane.submit(request("delete_cluster", running_jobs="end")).error is None
    assert plane.submit(body).error is None
    with_all_that_fits(body, OF_A_SPEC, "invalid")
    for form in ("password", "query"):
        carry_out(plane, body, with_all_that_fits(body, OF_A_SPEC, form), form)
        use(plane, body)


def test_a_value_planted_in_any_other_field_is_found_nowhere(caplog):
    plane = Watched(caplog)
    plane.apply("lab", SPECS["pcs"])
    seen = set()
    for field in text_fields():
        # Each field of a spec, and each that all actions have, is tried once.
        if field.path[0] == "spec" or field.path in seen:
            continue
        seen.add(field.path)
        body = request(field.action, dry_run=field.action != "submit_job") | OTHERS.get(
            field.action, {}
        )
        for value in field.values().values():
            plane.submit(planted(body, field, value))
            assert plane.leaks() == {}, field
    assert len(seen) > 50


SCRIPTS = {
    "post_install": [{"url": "https://example.com/s?k=Pl4nted-1", "arguments": ["Pl4nted-2"]}]
}
ECHO = "bad value 'Pl4nted-2' in https://example.com/s?k=Pl4nted-1, key Pl4nted-1."


@pytest.mark.parametrize("operation", ["DescribeInstanceTypes", "CreateLaunchTemplate"])
def test_what_the_cloud_quotes_back_is_masked(caplog, operation):
    plane = Watched(caplog)

    def echo(made, proceed):
        if made.operation == operation:
            raise DeniedError(ECHO)
        return proceed()

    plane.interceptors.append(echo)
    error = plane.submit(request("create_cluster", spec=BATCH | SCRIPTS)).error
    assert "bad value '(not shown)' in https://example.com/s?..., key (not shown)." in error.message
    assert plane.leaks() == {}


def test_what_the_scheduler_quotes_of_a_job_is_masked(caplog):
    plane = Watched(caplog)
    plane.apply("lab", BATCH)

    def echo(made, proceed):
        answer = proceed()
        for job in answer["jobs"] if made.operation == "DescribeJobs" else ():
            job |= {"status": "FAILED", "statusReason": f'exec: "{MARK}-1": no {MARK}-2 in /work'}
        return answer

    plane.interceptors.append(echo)
    job = {"command": f"{MARK}-1 in /work", "environment": {"TOKEN": f"{MARK}-2"}}
    key = plane.submit(request("submit_job", job=job)).idempotency_key
    plane.pass_time(600)
    assert 'exec: "(not shown)": no (not shown) in /work' in plane.job(key).reason
    assert plane.leaks() == {}


@pytest.mark.parametrize("field", ["job.package", "job.environment.URL"])
def test_an_address_with_a_password_is_refused_where_we_would_fetch_it(field):
    address = f"https://user:{MARK}@example.com/a.tgz"
    job = {"package": address} if field == "job.package" else {"environment": {"URL": address}}
    error = refusal_of(request("submit_job", job=JOB | job))
    assert (error and error.path) == (field if field == "job.package" else None)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at https://u:p@ss@host/a.", "at https://...@host/a."),
        ("ldaps://u:p/a#ss@host", "ldaps://...@host"),
        ("'https://host:8443/a?opaque', then", "'https://host:8443/a?...', then"),
        ("https://u:p@host/a?opaque", "https://...@host/a?..."),
        ("host/a?x=1&sig=abc.", "host/a?...."),
        ("s3://bucket/a#access_token=abc", "s3://bucket/a#..."),
        ("vers=4,Password=abc,ro", "vers=4,Password=...,ro"),
        ("https://host/a:get?abc", "https://host/a:get?..."),
        ("https://u:abc:x/y@host/a?n=O'Neil&sig=abc", "https://...@host/a?..."),
        ("docker://ubuntu@sha256:00ff", None),
        ("Did you mean s3://bucket/a? If not, see ann@example.com.", None),
        ("cron(0 2 * * ? *) for network.vpc#2", None),
    ],
)
def test_an_address_is_shown_without_its_credentials(text, shown):
    assert without_credentials(text) == (shown or text)


@pytest.mark.parametrize(
    ("secret", "said"),
    [("Xk9;fQ2(7z!", "Xk9;fQ2(7z!"), ("a1" * 600, "a1" * 490)],
    ids=["odd", "cut"],
)
def test_a_secret_is_masked_whatever_its_characters_and_though_it_is_cut_short(secret, said):
    redactor = Redactor({"environment": {"KEY": secret}})
    assert redactor.text(f"Bad value {said}") == "Bad value (not shown)"


def test_what_only_looks_like_a_secret_is_shown(caplog):
    def with_(stage, **more):
        script = {"url": "https://example.com/s", "arguments": ["cluster", "/data/x1", "us-east-1"]}
        storage = {"d": {"mounts": [{"path": f"/data/x1-{stage}"}]}}
        return BATCH | {
            "post_install": [script],
            "labels": {"environment": stage},
            "storage": storage,
            **more,
        }

    plane = Watched(caplog)
    plane.apply("lab", with_("test"))
    fields = [f for change in plane.plan("lab", with_("live")) for f in change.fields]
    assert ("tags.environment", "test", "live") in [(f.name, f.before, f.after) for f in fields]
    assert "/data/x1-live" in repr(fields)
    huge = with_("test", queues={"cpu": {"instance_types": ["c9.huge"]}})
    assert "us-east-1 has no" in plane.submit(request("apply_cluster", spec=huge)).error.message
