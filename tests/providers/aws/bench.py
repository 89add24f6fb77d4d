"""A cluster of only a network and storage, driven by the engine on the strict cloud."""

from dataclasses import replace

from hpcplane.engine.blueprint import Blueprint
from hpcplane.engine.converge import converge, prune
from hpcplane.engine.design import Design
from hpcplane.engine.drift import inspect
from hpcplane.engine.inventory import Inventory
from hpcplane.engine.kind import Owner
from hpcplane.engine.provider import Deployment
from hpcplane.engine.work import Done, Run, Wait
from hpcplane.model.resources import ResourceRecord
from hpcplane.model.spec import Spec
from hpcplane.providers.aws import network, storage
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.stored import AwsChoices
from hpcplane.sandbox.cloud import StrictCloud

REGION, ACCOUNT = "us-east-1", "123456789012"
A, B, C = (REGION + letter for letter in "abc")
OWNER = Owner("test", "lab", "0123456789ab")


class Bench:
    """`time_scale` 1 gives AWS's delays and stale reads; 0 gives none."""

    def __init__(self, time_scale=0):
        self.now = 1_800_000_000.0
        self.cloud = StrictCloud(lambda: self.now, time_scale=time_scale, throttling=False)
        self.ec2, self.efs = self.cloud.client("ec2"), self.cloud.client("efs")
        self.aws = Aws(
            Deployment("test", ACCOUNT, REGION, "aws", self.cloud.client), REGION, ACCOUNT
        )
        kinds = {kind.name: kind for kind in network.KINDS + storage.KINDS}
        self.inventory = Inventory(OWNER, kinds, self.aws, {})
        self.design = None

    def blank(self, address):
        return ResourceRecord(region=REGION, address=address)

    def save(self, *records, fenced=True, deleting=None):
        """The engine's own copy of the records is all the ledger that one process needs."""

    def choose(self, **fields):
        spec = Spec.model_validate({"region": REGION, **fields})
        net = network.choose_network(self.aws, spec, self.design, [B, A])
        stored = storage.choose_storage(self.aws, OWNER, spec, net, self.design)
        choices = AwsChoices(node_boundary="", network=net, storage=stored)
        self.design = Design(OWNER, spec, choices.as_json())
        return self.design

    def apply(self, *, pruning=True, **fields):
        design = self.choose(**fields)
        parts = network.network_parts(design, endpoints=["ecs", "ecr.api"])
        resources = parts.resources + storage.storage_parts(design, parts).resources
        self._carry_out(Blueprint.of(resources, {}), pruning)

    def delete(self):
        self._carry_out(Blueprint(), pruning=True)

    def _carry_out(self, blueprint, pruning):
        scope = frozenset({*blueprint.resources, *self.inventory.records})
        run = Run(
            self.inventory, blueprint, self, str(self.now), scope, lambda: self.now, 0, 0, 300
        )
        self._until_done(run, lambda turn: converge(turn, blueprint.resources))
        if pruning:
            self._until_done(run, lambda turn: prune(turn, lambda address: True))
        self.now += 600

    def _until_done(self, run, step):
        for _ in range(200):
            outcome = step(
                replace(run, deadline=self.now + 60, last_start_time=self.now, workers=1)
            )
            if not isinstance(outcome, Wait):
                break
            self.now += max(outcome.seconds, 10)
        assert outcome == Done()

    def drift(self):
        found = inspect([self.inventory], self.now)[OWNER.uid]
        assert not found.unread
        findings = found.drifted + found.manual
        return {(finding.address, finding.field) for finding in findings}

    def id(self, address):
        return self.inventory.current(address).id

    def ids(self):
        return {item.id for item in self.cloud.inventory()}

    def hand_made_network(self):
        """The `network` field for a VPC that is not ours, with a subnet in two zones."""
        vpc = self.ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
        self.ec2.modify_vpc_attribute(VpcId=vpc, EnableDnsHostnames={"Value": True})
        subnets = [
            self.ec2.create_subnet(VpcId=vpc, AvailabilityZone=zone, CidrBlock=f"10.9.{n}.0/24")
            for n, zone in enumerate([A, B])
        ]
        ids = [subnet["Subnet"]["SubnetId"] for subnet in subnets]
        return {"existing": {"vpc_id": vpc, "subnet_ids": ids}}
