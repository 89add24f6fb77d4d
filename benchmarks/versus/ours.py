"""hpcplane's command line, and a sandbox whose functions build in the given cloud."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import urllib.request
from unittest import mock

from hpcplane.sandbox import local
from tests.end_to_end.site import Site
from tests.performance import clusters

PATIENCE_SECONDS = 300
_choosing_home = threading.Lock()


class Hpcplane:
    def __init__(self, cloud):
        self.cloud = cloud
        self._clusters = 0

    def __enter__(self):
        self._home = tempfile.TemporaryDirectory(prefix="hpcplane-")
        with _choosing_home, mock.patch.dict(os.environ, HPCPLANE_HOME=self._home.name):
            self._environment = dict(os.environ)
            sandbox = local.up(time_scale=0, drift_minutes=1440)
            directory = local.home() / "sandbox"
        try:
            self._site = Site(sandbox, directory)
            self._use_the_cloud()
            self._wait_in_full()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._command("local", "down")
        self._home.cleanup()

    def _use_the_cloud(self):
        functions = self._site.functions
        for function in functions.list_functions()["Functions"]:
            variables = function["Environment"]["Variables"]
            functions.update_function_configuration(
                FunctionName=function["FunctionName"],
                Environment={"Variables": variables | {"CLOUD_ENDPOINT": self.cloud.endpoint}},
            )

    def _wait_in_full(self):
        """The sandbox shortens the state machines' waits, and nothing shortens Terraform's."""
        body = json.dumps({"stepfunctions._SFN_WAIT_SCALE": 1.0}).encode()
        url = f"{self._site.sandbox.control_endpoint}/_ministack/config"
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            if not json.load(answer)["applied"]:
                raise RuntimeError("ministack did not take the scale of waits")

    @property
    def _cluster(self):
        return f"cluster{self._clusters}"

    def create(self):
        self._clusters += 1
        spec = clusters.first_example()
        spec["storage"]["shared"]["retain"] = False  # As `terraform destroy` has it.
        self._submit({"action": "create_cluster", "spec": spec})

    def try_create(self):
        """One command, which only watches once it has sent the request."""
        try:
            self.create()
        except RuntimeError as failure:
            print(failure, file=sys.stderr)
            return False
        return True

    def add_queues(self, names):
        queue = clusters.first_example()["queues"]["cpu"]
        self._submit(*({"action": "add_queue", "name": name, "queue": queue} for name in names))

    def check_drift(self):
        self._command("drift", self._cluster)

    def delete(self):
        self._submit({"action": "delete_cluster"})

    def known_ids(self):
        cluster = self._site.cluster(self._cluster)
        return {resource.id for resource in cluster.resources if resource.id} if cluster else set()

    def kill(self):
        """SIGKILL every function's process."""
        if not self._site.kill_functions():
            raise RuntimeError("no function was running")

    def _submit(self, *requests):
        sent = json.dumps([request | {"cluster": self._cluster} for request in requests])
        self._command("submit", "-", "--timeout", str(PATIENCE_SECONDS), given=sent)

    def _command(self, *arguments, given=""):
        ran = subprocess.run(
            [sys.executable, "-m", "hpcplane", *arguments],
            input=given,
            env=self._environment,
            capture_output=True,
            text=True,
        )
        if ran.returncode:
            output = (ran.stderr + ran.stdout)[-4000:]
            raise RuntimeError(f"hpcplane {arguments[0]} exited with {ran.returncode}:\n{output}")
