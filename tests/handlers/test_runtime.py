import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from hpcplane.engine import backoff
from hpcplane.engine.faults import InDoubtError
from hpcplane.handlers import runtime
from hpcplane.providers.alibaba import sdk
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.google.cloud import COMPUTE, LUSTRE, Google
from hpcplane.providers.google.credentials import FederatedCredentials
from tests.infra.policies import Deployed
from tests.support.plane import ACCOUNT, REGION

CONTEXT = SimpleNamespace(
    function_name="step", invoked_function_arn="", get_remaining_time_in_millis=lambda: 60_000
)


class Service(BaseHTTPRequestHandler):
    """[Lambda guide: best-practices] A connection from before a freeze fails at its next use."""

    protocol_version = "HTTP/1.1"

    def setup(self):
        super().setup()
        self.opened_in = self.server.invocation
        self.server.connections += 1

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.opened_in != self.server.invocation:
            self.close_connection = True
            return
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


@pytest.fixture
def cloud(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.connections, server.statuses = 0, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        google = {"GoogleProject": "lab", "GoogleWorkloadProvider": "pool"}
        stack = Deployed({"CloudEndpoint": f"http://127.0.0.1:{server.server_port}", **google})
        for name, value in (stack.environment("step") | {"AWS_REGION": REGION}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(runtime, "copy_config_to_registered_loggers", lambda *_, **__: None)
        monkeypatch.setattr(FederatedCredentials, "before_request", lambda *_: None)
        runtime.settings.cache_clear()
        yield server
        runtime.settings.cache_clear()
        server.shutdown()


def aws(deployment):
    Aws(deployment, REGION, ACCOUNT).call("batch", "describe_job_queues")


def google_rest(deployment):
    Google.of(deployment, "us-central1").rest(COMPUTE, "GET", "projects/lab")


def google_sdk(deployment):
    name = "projects/lab/locations/us-central1-a/instances/scratch"
    Google.of(deployment, "us-central1").sdk(LUSTRE, "get_instance", {"name": name})


def alibaba(deployment):
    endpoint, key = deployment.settings["CLOUD_ENDPOINT"], sdk.Key("id", "secret")
    config = sdk.configuration("ehpc", "cn-hangzhou", endpoint, key)
    sdk.attempt("ListClusters", sdk.prepare("ehpc", "ListClusters", {}, config), ())


@pytest.mark.parametrize("call", [aws, google_rest, google_sdk, alibaba])
def test_a_cloud_connection_serves_one_invocation_and_no_later_one(cloud, call):
    def work(services, _):
        for _ in range(3):
            call(services.deployment)

    handler = runtime.entry_point(work)
    for invocation in range(2):
        cloud.invocation = invocation
        handler({}, CONTEXT)
    assert cloud.connections == 2


def test_a_function_repeats_a_throttled_call_and_not_one_in_doubt(cloud, monkeypatch):
    monkeypatch.setattr(backoff, "_FIRST_PAUSE_SECONDS", 0)
    cloud.invocation, cloud.statuses = 0, [429, 429, 500, 200]
    with pytest.raises(InDoubtError):
        runtime.entry_point(lambda services, _: aws(services.deployment))({}, CONTEXT)
    assert cloud.statuses == [200]
