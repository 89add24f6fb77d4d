"""A Slurm cluster in a `Plane`, over the simulated scheduler or a real Slurm."""

import copy
import secrets
from contextlib import contextmanager

import pytest

from hpcplane.control.clusters import design_of
from hpcplane.engine.faults import NotYetError
from hpcplane.engine.jobs import Submission
from hpcplane.model.jobs import Job
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.pcs.slurm.commands import login_node
from hpcplane.sandbox.slurm import obstacle
from hpcplane.sandbox.slurm.machines import RealSlurm
from tests.end_to_end.site import eventually
from tests.support.plane import ACCOUNT, REGION, Plane

_OBSTACLE = obstacle()
NEEDS_SLURM = [
    pytest.mark.skipif(bool(_OBSTACLE), reason=str(_OBSTACLE)),
    pytest.mark.xdist_group("slurm"),
    pytest.mark.slow,
]

SPEC = {
    "scheduler": {"type": "slurm"},
    "network": {"zones": ["us-east-1a"], "internet": "public"},
    "storage": {
        "shared": {
            "retain": False,
            "mounts": [
                {"path": "/home", "remote_path": "/home"},
                {"path": "/data", "remote_path": "/data"},
            ],
        }
    },
    "users": {"user1": {"share": "physics"}, "user2": {"share": "biology"}},
    "queues": {
        "gpu": {
            "instance_types": ["g4dn.12xlarge"],
            "max_nodes": 2,
            "fair_share": {"shares": {"physics": 3, "biology": 1}, "decay_seconds": 3600},
        },
        "cpu": {"instance_types": ["c5.2xlarge"], "max_nodes": 2},
    },
}
PHYSICS = {"queue": "gpu", "share": "physics"}


class Lab:
    def __init__(self, *, real=False, spec=SPEC):
        self.plane = Plane(throttling=False)
        self.slurm = RealSlurm(self.plane.cloud.world, patience=120) if real else None
        self.spec = copy.deepcopy(spec)
        self.plane.apply("lab", self.spec)
        self.plane.now += 60  # For the login node's agent.
        self.aws = Aws(self.plane.services().deployment, REGION, ACCOUNT)
        self.region = self.plane.cloud.world.region(ACCOUNT, REGION)

    def close(self):
        if self.slurm:
            self.slurm.close()

    @property
    def login_group(self):
        return self.plane.ids("lab")["cluster.login_group"]

    def shell(self, script):
        """As root on the real login node."""
        (machine,) = self.slurm.machines.values()
        code, output, errors = machine.execute(script)
        assert code == 0, errors
        return output

    def submit(self, **fields):
        """The key of a job that Slurm has accepted."""
        return self.plane.succeed("submit_job", "lab", **fields).idempotency_key

    def submit_in_vain(self, **fields):
        return self.plane.submit({"action": "submit_job", "cluster": "lab", **fields})

    @contextmanager
    def silent_after_a_submission(self):
        node = self.region.get("instance", login_node(self.aws, self.login_group).id)

        def fall_silent(call, proceed):
            answer = proceed()
            if call.operation == "GetCommandInvocation":
                node.notes["agent_lost"] = True
            return answer

        self.plane.cloud.interceptors.append(fall_silent)
        try:
            yield
        finally:
            self.plane.cloud.interceptors.remove(fall_silent)
            node.notes["agent_lost"] = False

    def follow(self, key, until=lambda job: job.ended):
        def look():
            self.plane.pass_time(30)
            return until(self.plane.job(key))

        eventually(look, seconds=60, pause=0.02 if self.slurm else 0)
        return self.plane.job(key)

    def submission(self, token=None, **job):
        cluster = self.plane.store.cluster("lab")
        return Submission(
            design=design_of(self.plane.services().deployment, cluster),
            outputs=cluster.outputs,
            resource_ids=self.plane.ids("lab"),
            job=Job(**job),
            token=token or secrets.token_hex(16),
            name="job",
        )

    def answer(self, verb, *arguments):
        """Call a verb until it stops saying "not yet"."""
        for _ in range(100):
            try:
                return verb(self.aws, *arguments)
            except NotYetError:
                self.plane.now += 2
        raise AssertionError("It never answered")

    def logs(self, key, **options):
        question = {"query": "job_logs", "arguments": {"key": key, **options}}
        for _ in range(10):
            answer = self.plane.query(question)
            if not answer.get("waiting_for"):
                assert not answer.get("error"), answer
                return answer["result"]["text"]
            question["notes"] = answer["notes"]
            self.plane.now += 2
        raise AssertionError("It never answered")
