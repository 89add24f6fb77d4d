import base64
from functools import cache
from typing import ClassVar

from hpcplane.providers.aws.nodes.boot import unpacked
from hpcplane.sandbox.cloud.aws.pcs import instances
from hpcplane.sandbox.cloud.aws.ssm.cluster import IMAGE_USER, users_on
from tests.providers.aws.batch import hand_made as batch
from tests.providers.aws.pcs import hand_made as pcs
from tests.trust.model.sites.site import FINISHED, KILLED, RUNNING, WAITING, Job, Site

NETWORK = {"zones": ["us-east-1a"], "internet": "public"}


@cache
def _decoded(user_data):
    return unpacked(base64.b64decode(user_data).decode())


class Aws(Site):
    storage_types = ("nfs", "lustre")
    instance_types = ("c5.large", "c5.2xlarge")
    data_types: ClassVar = {"file_system": "nfs", "lustre": "lustre"}

    def queue(self, draw):
        shares = {"shares": {"a": draw.randint(1, 2)}, "default_share": "a"}
        return super().queue(draw) | {"fair_share": draw.choice([None, None, None, shares])}

    def deletions(self):
        return {
            "file_system": self._call("efs", "delete_file_system", "FileSystemId"),
            "lustre": self._call("fsx", "delete_file_system", "FileSystemId"),
            "mount_target": self._call("efs", "delete_mount_target", "MountTargetId"),
            "launch_template": self._call("ec2", "delete_launch_template", "LaunchTemplateId"),
            "nat_gateway": self._call("ec2", "delete_nat_gateway", "NatGatewayId"),
            "security_group": self._call("ec2", "delete_security_group", "GroupId"),
            "subnet": self._call("ec2", "delete_subnet", "SubnetId"),
            "route_table": self._delete_route_table,
        }

    def _call(self, service, method, parameter):
        return lambda it: getattr(self.plane.aws(service), method)(**{parameter: it.id})

    def _delete_route_table(self, table):
        ec2 = self.plane.aws("ec2")
        (found,) = ec2.describe_route_tables(RouteTableIds=[table.id])["RouteTables"]
        for association in found["Associations"]:
            ec2.disassociate_route_table(AssociationId=association["RouteTableAssociationId"])
        ec2.delete_route_table(RouteTableId=table.id)

    def _make_file_system(self):
        tags = [{"Key": "hpcplane:allow", "Value": "true"}]
        self.plane.aws("efs").create_file_system(CreationToken="theirs", Tags=tags)

    def _mounts(self, template):
        """What a node that booted from this launch template's data can reach."""
        if template is None:
            return None
        targets = self.all("mount_target")
        served = {each.data["FileSystemId"] for each in targets}
        served |= {each.id for each in self.all("lustre")}
        return frozenset(id_ for id_ in served if id_ in _decoded(template.get("UserData", "")))


class Batch(Aws):
    base: ClassVar = {"network": NETWORK}
    _STATES: ClassVar = {
        "STARTING": RUNNING,
        "RUNNING": RUNNING,
        "SUCCEEDED": FINISHED,
        "FAILED": KILLED,
    }

    def furnish(self):
        self._make_file_system()
        made = batch.HandMade(self.plane.cloud, lambda: self.plane.pass_time(300))
        return [{"ids": [made.queue(name)]} for name in ("theirs", "others")]

    def deletions(self):
        return super().deletions() | {
            "job_queue": self._delete_queue,
            "scheduling_policy": self._call("batch", "delete_scheduling_policy", "arn"),
        }

    def _delete_queue(self, queue):
        if queue.data["state"] == "ENABLED":  # Batch deletes only one that has been disabled.
            self.plane.aws("batch").update_job_queue(jobQueue=queue.id, state="DISABLED")
            self.plane.now += 30
        self.plane.aws("batch").delete_job_queue(jobQueue=queue.id)

    def jobs(self):
        for job in self.all("job"):
            state, queue = self._STATES.get(job.data["status"], WAITING), job.notes["queue"]
            mounts = self._mounts(self._template(job)) if state in (WAITING, RUNNING) else None
            yield Job(job.id, queue.id, state, mounts)

    def _template(self, job):
        order = job.notes["queue"].data["computeEnvironmentOrder"]
        first = min(order, key=lambda entry: entry["order"])["computeEnvironment"]
        environment = job.notes.get("environment") or self.get("compute_environment", first)
        named = environment.data["computeResources"].get("launchTemplate") if environment else None
        template = named and self.get("launch_template", named.get("launchTemplateId"))
        return template.notes["versions"]["1"]["LaunchTemplateData"] if template else None


class Pcs(Aws):
    base: ClassVar = {
        "network": NETWORK,
        "scheduler": {"type": "slurm"},
        "storage": {"home": {"mounts": [{"path": "/home"}]}},  # Users need it.
    }

    def __init__(self, plane):
        super().__init__(plane)
        # By job id. PCS keeps neither a deleted queue nor what an old node booted from.
        self._queues, self._templates = {}, {}

    def furnish(self):
        self._make_file_system()
        made = pcs.HandMade(self.plane.aws, lambda _: self.plane.pass_time(60))
        made.cluster()
        self.plane.pass_time(1200)
        made.group("login", 1, 1)
        group = made.group("work", 0, 4)
        self.plane.pass_time(600)
        made.queue("work", group)
        return [{"ids": ["Theirs"]}]

    def extras(self, draw):
        return {"users": {name: {} for name in ("ann", "bob") if draw.random() < 0.7}}

    def deletions(self):
        return super().deletions() | {"pcs_queue": self._delete_queue}

    def _delete_queue(self, queue):
        names = {"clusterIdentifier": queue.data["clusterId"], "queueIdentifier": queue.id}
        self.plane.aws("pcs").delete_queue(**names)

    def jobs(self):
        for job in self.all("slurm_job"):
            if job.id not in self._queues:
                place = (job.data["cluster"], job.data["partition"])
                queues = self.all("pcs_queue")
                found = [q for q in queues if (q.data["clusterId"], q.data["name"]) == place]
                if not found:  # Deleted by hand: before any write of ours, jobs are looked at.
                    continue
                (self._queues[job.id],) = found
            queue = self._queues[job.id]
            state = self._state(job, queue)
            mounts = (
                self._mounts(self._template(job, queue)) if state in (WAITING, RUNNING) else None
            )
            user = None if job.data["user"] == IMAGE_USER else job.data["user"]
            orphaned = bool(user) and state in (WAITING, RUNNING) and self._lacks_user(job)
            yield Job(job.id, queue.id, state, mounts, user, orphaned)

    def _lacks_user(self, job):
        known = [
            users_on(region, node).knows(job.data["user"])
            for region in self.plane.cloud.world.regions.values()
            for group in region.all("pcs_node_group", clusterId=job.data["cluster"])
            if group.data["name"].startswith("login")
            for node in instances.of_group(region, group)
        ]
        return bool(known) and not any(known)

    def _state(self, job, queue):
        match job.data["state"]:
            case "COMPLETED":
                return FINISHED
            case "PENDING" if not queue.deleted:
                return WAITING
            case "RUNNING" if not any(node.deleted for node in job.notes["nodes"]):
                return RUNNING
        return KILLED

    def _template(self, job, queue):
        if job.id in self._templates:
            return self._templates[job.id]
        ids = [each["computeNodeGroupId"] for each in queue.data["computeNodeGroupConfigurations"]]
        group = self.get("pcs_node_group", ids[0]) if ids else None
        template = group and group.notes["template"]
        if job.notes["nodes"]:
            self._templates[job.id] = template
        return template
