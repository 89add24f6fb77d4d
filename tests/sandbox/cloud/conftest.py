import threading
from functools import cache

import pytest
from botocore.config import Config
from werkzeug.serving import make_server

from hpcplane.sandbox.cloud import clients
from hpcplane.sandbox.cloud.server import create_app
from tests.sandbox.cloud.helpers import Account


class Server:
    """One loopback server for all the tests, in front of whichever cloud is current."""

    def __init__(self):
        self.http = make_server("127.0.0.1", 0, lambda *args: self.app(*args), threaded=True)
        self.url = f"http://127.0.0.1:{self.http.port}"
        self.client = cache(self._client)

    def _client(self, service):
        config = Config(retries={"total_max_attempts": 1})
        return clients.session().client(service, "us-east-1", endpoint_url=self.url, config=config)

    def serve(self, account):
        self.app = create_app(account.cloud)
        account.connect(self.client)
        return account


@pytest.fixture(scope="package")
def server():
    server = Server()
    threading.Thread(target=server.http.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.http.shutdown()


@pytest.fixture(params=["in_process", "http"])
def aws(request):
    """An account with a VPC, a subnet and a group. Each rule is shown by both ways in."""
    account = Account().network()
    return request.getfixturevalue("server").serve(account) if request.param == "http" else account


@pytest.fixture
def local():
    return Account()
