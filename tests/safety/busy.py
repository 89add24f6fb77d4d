"""A cluster with jobs on each back end that runs them, seen from the emulated cloud's side."""

import copy
from typing import ClassVar

from hpcplane.sandbox.cloud.alibaba.ehpc import base as ehpc
from hpcplane.sandbox.cloud.aws.batch import scheduler
from tests.support.plane import ACCOUNT, REGION, Plane

_STATES = {
    **dict.fromkeys(("SUBMITTED", "PENDING", "RUNNABLE"), "waiting"),
    **dict.fromkeys(("STARTING", "RUNNING"), "running"),
    **dict.fromkeys(("SUCCEEDED", "COMPLETED"), "succeeded"),
}
DATA = {"d": {"mounts": [{"path": "/d"}]}}


class Busy(Plane):
    """`small` has too few CPUs for a job of four threads, and `large` has enough."""

    def __init__(self, queue=(), **fields):
        super().__init__(page_size=None)
        cpu = {"instance_types": [self.large], "max_nodes": 2, **dict(queue)}
        self.spec = copy.deepcopy({**self.base, "queues": {"cpu": cpu}, **fields})
        # Making it is not what is tested, so the cloud's delays are off for that.
        scale, self.cloud.world.time_scale = self.cloud.world.time_scale, 0
        self.apply("c", self.spec)
        self.cloud.world.time_scale = scale
        self.pass_time(120)

    @property
    def region(self):
        return self.cloud.world.region(ACCOUNT, REGION)

    def jobs(self):
        return self.region.all(self.job_type)

    def send_job(self, **fields):
        self.succeed("submit_job", "c", job={"command": "true", "queue": "cpu", **fields})
        return self.jobs()[-1]

    def running_job(self, **fields):
        job = self.send_job(**fields)
        self.pass_time(120)
        assert self.state(job) == "running"
        return job

    def waiting_job(self, **fields):
        """It waits for a node until `let_start`."""
        self.hold_nodes(True)
        job = self.send_job(**fields)
        self.pass_time(120)
        assert self.state(job) == "waiting"
        return job

    def let_start(self):
        self.cloud.world.catch_up()
        self.hold_nodes(False)
        self.pass_time(120)

    def finish(self, *jobs):
        for job in jobs:
            self.cloud.end_job(job.id)
        self.pass_time(3600)

    def state(self, job):
        self.cloud.world.catch_up()
        return _STATES.get(job.data[self.state_field].upper(), "ended")

    def change(self, mode, queue=(), **fields):
        spec = copy.deepcopy(self.spec | fields)
        spec["queues"]["cpu"].update(queue)
        request = {"action": "apply_cluster", "cluster": "c", "spec": spec, "running_jobs": mode}
        return self.submit(request)

    def accepts(self, mode, queue=(), **fields):
        operation = self.change(mode, queue, **fields)
        assert operation.state == "SUCCEEDED", operation.error
        assert self.cluster("c").state != "FAILED"

    def refuses(self, queue=(), **fields):
        """The message of a refusal, which must come before any write."""
        calls, generation = len(self.cloud.calls), self.cluster("c").generation
        error = self.change("refuse", queue, **fields).error
        assert error
        assert error.reason == "JOBS_RUNNING", error
        written = {call.operation for call in self.cloud.calls[calls:] if call.writes}
        assert written <= {"SendCommand"}
        assert self.cluster("c").generation == generation
        return " ".join(each.message for each in error.all())

    def assert_settled(self):
        self.pass_time(3600)
        assert self.cluster("c").state == "READY"
        assert self.plan("c") == self.drift("c").findings == []


class Batch(Busy):
    job_type, state_field, small, large = "job", "status", "c5.large", "c5.2xlarge"
    base: ClassVar = {"network": {"zones": ["us-east-1a"], "internet": "nat"}}

    def environments(self):
        (queue,) = self.region.all("job_queue")
        used = (each["computeEnvironment"] for each in queue.data["computeEnvironmentOrder"])
        return [self.region.get("compute_environment", arn) for arn in used]

    def hold_nodes(self, held):
        self.region.notes["out_of_stock"] = held
        scheduler.wake(self.region)

    def types(self):
        return self.environments()[0].data["computeResources"]["instanceTypes"]

    def most_nodes(self):
        return self.environments()[0].data["computeResources"]["maxvCpus"] // 8

    def nodes_config(self):
        """What the nodes that new jobs get are made from."""
        return self.environments()[0].data["computeResources"]["launchTemplate"]

    def serves_storage(self):
        return bool(self.region.all("mount_target"))


class Pcs(Busy):
    job_type, state_field, small, large = "slurm_job", "state", "c5.large", "c5.2xlarge"
    base: ClassVar = Batch.base | {"scheduler": {"type": "slurm"}}

    def groups(self, name="cpu"):
        (queue,) = self.region.all("pcs_queue", name=name)
        used = (each["computeNodeGroupId"] for each in queue.data["computeNodeGroupConfigurations"])
        return [self.region.get("pcs_node_group", id_) for id_ in used]

    def hold_nodes(self, held):
        for group in self.groups():
            group.notes["drained"] = dict.fromkeys(range(1, 11) if held else (), "maintenance")

    def types(self):
        return [group.data["instanceConfigs"][0]["instanceType"] for group in self.groups()]

    def most_nodes(self):
        return self.groups()[0].data["scalingConfiguration"]["maxInstanceCount"]

    def nodes_config(self):
        return self.groups()[0].data["customLaunchTemplate"]

    def serves_storage(self):
        return bool(self.region.all("mount_target"))

    def state(self, job):
        lost_its_node = any(node.deleted for node in job.notes["nodes"])
        state = super().state(job)
        return "ended" if state == "running" and lost_its_node else state


class Ehpc(Busy):
    job_type, state_field, small, large = ehpc.JOB, "State", "ecs.c7.large", "ecs.c7.2xlarge"
    base: ClassVar = {
        "provider": "alibaba",
        "region": "cn-hangzhou",
        "network": {"internet": "none"},
    }

    @property
    def region(self):
        return next(each for each in self.cloud.world.regions.values() if each.all(ehpc.QUEUE))

    def queue(self):
        return self.region.all(ehpc.QUEUE)[0]

    def hold_nodes(self, held):
        self.region.notes["out_of_stock"] = held

    def types(self):
        return [node["InstanceType"] for node in self.queue().data["ComputeNodes"]]

    def most_nodes(self):
        return self.queue().data["MaxCount"]

    def nodes_config(self):
        return copy.deepcopy(self.region.all(ehpc.CLUSTER)[0].notes["mounts"])

    def serves_storage(self):
        return "/d" in str(self.nodes_config())
