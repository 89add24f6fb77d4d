"""A Slurm cluster called demo on the in-process control plane."""

from hpcplane.sandbox.cloud.aws.ssm.cluster import boot_files
from tests.backends.aws.drift import items
from tests.support.plane import ACCOUNT, REGION, Plane

SMALL = {"instance_types": ["c5.large"], "max_nodes": 2}
HOME = {"home": {"mounts": [{"path": "/home"}]}}
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43


def slurm(**fields):
    network = {"zones": ["us-east-1a"], "internet": "public"}
    return {"scheduler": {"type": "slurm"}, "network": network, "queues": {"cpu": SMALL}} | fields


class Site(Plane):
    def __init__(self, **options):
        super().__init__(page_size=None, **options)
        self.region = self.cloud.world.region(ACCOUNT, REGION)

    def attempt(self, spec, **fields):
        return self.submit({"action": "apply_cluster", "cluster": "demo", "spec": spec, **fields})

    def refusals(self, spec, **fields):
        """The reason at each path. A refusal writes nothing to the cloud."""
        before = len(self.cloud.calls)
        error = self.attempt(spec, **fields).error
        assert not [call for call in self.cloud.calls[before:] if call.writes]
        return {each.path.removeprefix("spec."): each.reason for each in error.all()}

    def held(self, type_, address):
        return self.region.get(type_, self.ids("demo")[address])

    def groups(self):
        """The minimum and maximum of each node group, by instance type."""
        return {
            group.data["instanceConfigs"][0]["instanceType"]: (
                group.data["scalingConfiguration"]["minInstanceCount"],
                group.data["scalingConfiguration"]["maxInstanceCount"],
            )
            for group in items(self, "pcs_node_group")
        }

    def partitions(self):
        return {queue.data["name"]: settings(queue) for queue in items(self, "pcs_queue")}

    def login_nodes(self):
        group = self.ids("demo")["cluster.login_group"]
        return [each for each in self.region.all("instance") if group in each.tags.values()]

    def login_files(self):
        return boot_files(self.region, self.login_nodes()[0])

    def start_job(self, queue="cpu"):
        self.succeed("submit_job", "demo", job={"command": "sleep infinity", "queue": queue})
        self.pass_time(60)
        return self.region.all("slurm_job", state="RUNNING")[-1]

    def interrupted(self):
        return self.region.notes.get("pcs_interrupted", [])


def settings(item):
    pairs = item.data["slurmConfiguration"]["slurmCustomSettings"]
    return {pair["parameterName"]: pair["parameterValue"] for pair in pairs}
