"""Terraform, with local state, dummy credentials and nothing to reach but the given cloud."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from benchmarks.rows import Row

ABSENT = Row(
    "Against Terraform",
    "not measured: run `micromamba create -p DIR -c conda-forge terraform terraform-provider-aws`, "
    "then put DIR/bin on PATH or set TERRAFORM_PREFIX=DIR",
)
# Several times the longest command here.
PATIENCE_SECONDS = 300


def installation():
    """The folder with bin/terraform and the provider under plugins/, or None."""
    program = shutil.which("terraform")
    prefix = os.environ.get("TERRAFORM_PREFIX") or (program and Path(program).parents[1])
    if prefix and any(Path(prefix).glob("plugins/*/hashicorp/aws")):
        return Path(prefix).absolute()
    return None


class Terraform:
    def __init__(self, cloud, like=None):
        """`like` is another, whose `terraform init` spares this one its own."""
        self.cloud = cloud
        self._like = like
        self._prefix = installation()
        self._queues = ["cpu"]
        self._process = None

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="terraform-"))
        shutil.copy(Path(__file__).with_name("cluster.tf"), self._folder)
        mirror = json.dumps(str(self._prefix / "plugins"))
        (self._folder / ".terraformrc").write_text(
            f"provider_installation {{\n  filesystem_mirror {{\n    path = {mirror}\n  }}\n}}\n"
        )
        if self._like:
            for name in (".terraform", ".terraform.lock.hcl"):
                (self._folder / name).symlink_to(self._like._folder / name)
        else:
            self._succeed("init")
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._folder)

    def versions(self):
        found = json.loads(self._succeed("version", "-json"))
        (provider,) = found["provider_selections"].values()
        return f"Terraform {found['terraform_version']}, AWS provider {provider}"

    def create(self):
        self._succeed("apply", "-auto-approve")

    def try_create(self):
        return self._run("apply", "-auto-approve")[0] == 0

    def add_queues(self, names):
        self._queues += names
        self.create()

    def check_drift(self):
        # Exits with 2 if it would change anything.
        self._succeed("plan", "-detailed-exitcode")

    def delete(self):
        self._succeed("destroy", "-auto-approve")

    def known_ids(self):
        state = self._folder / "terraform.tfstate"
        resources = json.loads(state.read_text() or "{}") if state.exists() else {}
        instances = (one for each in resources.get("resources", []) for one in each["instances"])
        return {one["attributes"]["id"] for one in instances}

    def kill(self):
        """SIGKILL the running command and its provider."""
        if self._process and self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _succeed(self, *arguments):
        code, output = self._run(*arguments)
        if code:
            raise RuntimeError(f"terraform {arguments[0]} exited with {code}:\n{output[-4000:]}")
        return output

    def _run(self, *arguments):
        self._process = subprocess.Popen(
            [self._prefix / "bin" / "terraform", *arguments, "-no-color"],
            cwd=self._folder,
            env={
                "HOME": str(self._folder),
                "TMPDIR": str(self._folder),
                "CHECKPOINT_DISABLE": "1",
                "AWS_EC2_METADATA_DISABLED": "true",
                "AWS_ENDPOINT_URL": self.cloud.endpoint,
                "TF_VAR_endpoint": self.cloud.endpoint,
                "TF_VAR_queues": json.dumps(self._queues),
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        try:
            output, _ = self._process.communicate(timeout=PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self.kill()
            output = self._process.communicate()[0] + f"\nStopped after {PATIENCE_SECONDS} s."
        finally:
            self.kill()
        return self._process.returncode, output
