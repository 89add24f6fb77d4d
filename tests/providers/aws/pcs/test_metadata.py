"""The program that answers users in place of the instance metadata, before a stand-in on loopback.
tests/boot tries it with its firewall."""

import json
import sys
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import ModuleType
from unittest.mock import Mock, patch

import pytest
from botocore.utils import InstanceMetadataFetcher

from hpcplane.providers.aws.nodes.boot import program_text

ROLES = "/latest/meta-data/iam/security-credentials/"
TOKEN = {"X-aws-ec2-metadata-token": "dummy"}
SESSION = {"AccessKeyId": "of-jobs", "SecretAccessKey": "s", "SessionToken": "t"}

# As a node gets it.
program = ModuleType("metadata")
exec(program_text("metadata", "hpcplane.providers.aws.pcs"), vars(program))


class Real(BaseHTTPRequestHandler):
    def do_GET(self):
        allowed = self.headers["X-aws-ec2-metadata-token"] == "dummy"
        self.answer(*((200, "node" if self.path == ROLES else self.path) if allowed else (401, "")))

    def do_PUT(self):
        self.answer(*((403, "") if self.headers["X-Forwarded-For"] else (200, "dummy")))

    def answer(self, status, text):
        self.send_response_only(status)
        self.end_headers()
        self.wfile.write(text.encode())


class Redirected(program.Server):
    def verify_request(self, *_):
        return True


@pytest.fixture
def server(tmp_path, monkeypatch):
    (tmp_path / "aws").write_text(
        f"#!{sys.executable}\nprint({json.dumps({'Credentials': SESSION})!r})"
    )
    (tmp_path / "aws").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Real) as real,
        Redirected(("127.0.0.1", 0), real.server_address, "us-east-1", "role/") as ours,
    ):
        for each in (real, ours):
            Thread(target=each.serve_forever, args=(0.005,)).start()
        yield ours
        for each in (real, ours):
            each.shutdown()


def ask(server, path, method="GET", headers=TOKEN):
    connection = HTTPConnection(*server.server_address)
    connection.request(method, path, headers=headers)
    with connection.getresponse() as answer:
        return answer.status, answer.read().decode()


def test_harmless_metadata_is_passed_on(server):
    for path in (
        *("meta-data/", "meta-data/instance-type", "meta-data/placement/region"),
        *("meta-data/spot/instance-action", "meta-data/events/recommendations/rebalance"),
        *("meta-data/network/interfaces/macs/0e:49:61:0f:c3:11/", "meta-data/iam/info"),
        "dynamic/instance-identity/document",
    ):
        assert ask(server, f"/latest/{path}") == (200, f"/latest/{path}")
    assert ask(server, "/2021-03-23//meta-data/mac") == (200, "/latest/meta-data/mac")


def test_no_spelling_reaches_a_secret(server):
    for path in (
        *("user-data", "user-data/", "/user-data", "./user-data", "%75ser-data", "User-Data"),
        *("meta-data/../user-data", "meta-data/mac/../../user-data", "meta-data/mac/%2e%2e/iam"),
        *("meta-data/mac?/../../user-data", "meta-data/iam/./security-credentials/node"),
        "meta-data/identity-credentials/ec2/security-credentials/ec2-instance",
        *("dynamic/instance-identity/pkcs7", "meta-data/a-later-category"),
    ):
        assert ask(server, f"/latest/{path}")[0] == 403, path
    assert ask(server, "/latest/user-data", "PUT")[0] == 403


def test_an_sdk_gets_the_session(server):
    server.renew()
    fetcher = InstanceMetadataFetcher(5, base_url=f"http://127.0.0.1:{server.server_port}/", env={})
    found = fetcher.retrieve_iam_role_credentials()
    assert (found["role_name"], found["access_key"], found["token"]) == ("node", "of-jobs", "t")


def test_the_session_needs_a_token_and_a_forwarded_request_gets_none(server):
    server.renew()
    assert ask(server, f"{ROLES}node", headers={}) == (401, "")
    assert ask(server, "/latest/api/token", "PUT", {"X-Forwarded-For": "192.0.2.1"}) == (403, "")


def test_a_session_is_renewed_early_outlasts_a_failure_and_is_not_given_once_over(server, tmp_path):
    seen = []

    def sleep(seconds):
        seen.append((seconds, ask(server, f"{ROLES}node")[0]))
        (tmp_path / "aws").write_text("#!/bin/sh\necho Throttled >&2; exit 1")
        if len(seen) == 2:
            raise SystemExit

    clock = Mock(wraps=time, sleep=sleep)
    with patch.object(program, "time", clock), pytest.raises(SystemExit):
        server.keep_renewing()
    assert seen == [(1200, 200), (10, 200)]
    with patch.object(program, "time", Mock(time=lambda: server.session[0])):
        assert ask(server, f"{ROLES}node") == (503, "Jobs have no AWS credentials: Throttled\n\n")


def test_an_answer_says_that_the_connection_ends(server):
    connection = HTTPConnection(*server.server_address)
    connection.request("PUT", "/latest/api/token")
    with connection.getresponse() as answer:
        assert answer.headers["Connection"] == "close"
