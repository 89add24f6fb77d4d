"""Passwords and keys reach the service, and nothing else."""

import json
import logging
import traceback
from urllib.parse import quote

import pytest
from requests.adapters import HTTPAdapter
from requests.exceptions import ReadTimeout

from hpcplane.engine.faults import DeniedError, InDoubtError
from tests.providers.alibaba.ehpc.console import Console, findings, sent, spec
from tests.support.plane import Plane

ROOT, ALICE, WEAK = "R00t&pass w0rd%", "Al1ce+s3cret", "weak pass"
# How the stand-ins' keys and tokens begin.
KEYS = ("private-key-", "key-secret-", "security-token-", "identity-token-")


def with_passwords(root="hpcplane/root"):
    block = {"password_secret": root, "user_password_secrets": {"alice": "hpcplane/alice"}}
    return spec(alibaba={"ehpc": block})


def lose_first_answer(monkeypatch, *actions):
    """As the HTTP library does it: with the whole URL in the error and in its log."""
    send, pending = HTTPAdapter.send, set(actions)

    def lossy(adapter, request, **options):
        logging.getLogger("urllib3.connectionpool").debug("POST %s", request.url)
        answer = send(adapter, request, **options)
        if (action := request.headers["x-acs-action"]) in pending:
            pending.remove(action)
            raise ReadTimeout(f"Read timed out: {request.url} {request.body}")
        return answer

    monkeypatch.setattr(HTTPAdapter, "send", lossy)
    return pending


def test_no_password_or_key_is_stored_passed_on_or_shown(monkeypatch, caplog):
    plane, seen = Plane(job_seconds=30), []
    for name, text in {"root": ROOT, "alice": ALICE, "weak": WEAK}.items():
        Console(plane).store_secret(f"hpcplane/{name}", text)
    for name in ("hpcplane", "urllib3"):
        caplog.set_level(logging.DEBUG, name)
    invoke = plane.invoke

    def watched(function, work, event):
        seen.append((event, result := invoke(function, work, event)))
        return result

    monkeypatch.setattr(plane, "invoke", watched)
    pending = lose_first_answer(monkeypatch, "AssumeRoleWithOIDC", "CreateCluster", "CreateJob")

    seen.append(plane.plan("demo", with_passwords()))
    plane.apply("demo", with_passwords())
    plane.succeed("submit_job", "demo", job={"command": "id", "user": "alice"})
    seen.append(plane.drift("demo"))
    weak = {"action": "create_cluster", "cluster": "weak", "spec": with_passwords("hpcplane/weak")}
    assert "The password *** is not valid" in plane.submit(weak).error.message
    plane.apply("keyed", spec())

    assert not pending
    assert sent(plane, "CreateCluster")[0]["ClusterCredentials"] == {"Password": ROOT}
    assert [job["JobSpec"]["RunasUserPassword"] for job in sent(plane, "CreateJob")] == [ALICE]
    written = [
        call.params for call in plane.calls if call.service in ("dynamodb", "events", "states")
    ]
    everything = repr((seen, written, plane.events)) + caplog.text
    assert "hpcplane/root" in everything
    assert "ehpc:CreateCluster got no readable answer" in everything
    for secret in (ROOT, ALICE, WEAK, *KEYS):
        assert secret not in everything
        assert quote(secret, safe="") not in everything


def test_a_connection_error_keeps_no_trace_of_the_url(monkeypatch):
    cloud = Console(Plane()).cloud
    lose_first_answer(monkeypatch, "CreateCluster")
    with pytest.raises(InDoubtError) as raised:
        cloud.call("ehpc", "CreateCluster", ClusterCredentials={"Password": ALICE})
    assert raised.value.__context__ is None
    assert "s3cret" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    "name",
    ["prod/database", "arn:aws:secretsmanager:us-east-1:123456789012:secret:hpcplane/x", ALICE],
)
def test_a_request_cannot_name_another_secret(name):
    plane = Plane()
    refusal = plane.submit(
        {"action": "create_cluster", "cluster": "a", "spec": with_passwords(name)}
    )
    assert findings(refusal) == [("INVALID_REQUEST", "spec.alibaba.ehpc.password_secret")]
    assert name not in repr((list(plane.table.rows()), plane.events))
    with pytest.raises(DeniedError, match="only secrets that start with hpcplane/"):
        Console(plane).cloud.secret(name)
    assert plane.cloud.calls == []


def test_a_stored_key_signs_in_and_is_not_to_be_had_as_a_password():
    plane = Plane()
    key = json.dumps({"AccessKeyId": "test", "AccessKeySecret": "test"})
    arn = Console(plane).store_secret("hpcplane/alibaba-key", key)
    plane.settings |= {"ALIBABA_KEY_SECRET_ARN": arn, "ALIBABA_OIDC_PROVIDER_ARN": ""}
    greedy = with_passwords("hpcplane/alibaba-key")
    refusal = plane.submit({"action": "create_cluster", "cluster": "demo", "spec": greedy})
    assert sorted(findings(refusal)) == [
        ("NOT_ALLOWED", "spec.alibaba.ehpc.password_secret"),
        ("NOT_FOUND", "spec.alibaba.ehpc.user_password_secrets.alice"),
    ]
    assert sent(plane, "GetCredentials") == [{"Action": "AssumeRole"}]
