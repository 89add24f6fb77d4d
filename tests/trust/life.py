"""A scenario's life, phase by phase, and what must hold after each whatever went wrong in it."""

import copy
import json
from collections import Counter

from hpcplane.control.clusters import blueprint_of
from tests.support.plane import GRACE_SECONDS, Plane

CLUSTER = "demo"
# Long enough for a job to end, and for the sweep to look for late arrivals.
SETTLE_SECONDS = 2 * GRACE_SECONDS + 60


class Life:
    def __init__(self, scenario):
        self.scenario = scenario
        self.plane = Plane(settings=scenario.settings, job_seconds=30)
        self.spec = scenario.spec(self.plane)
        self.foreign = {_identity(item) for item in self.plane.cloud.inventory()}

    @classmethod
    def rehearsed(cls, scenario):
        """After one life that loads the SDKs and their models, which each fork would do again."""
        rehearsal = cls(scenario)
        for phase in rehearsal.phases:
            rehearsal.live_through(phase)
        return cls(scenario)

    @property
    def phases(self):
        return ("create", "update", *(["job"] if self.scenario.job else []), "delete")

    def request(self, phase):
        if phase == "create":
            fields = {"action": "create_cluster", "spec": self.spec}
        elif phase == "update":
            updated = self.scenario.updated(copy.deepcopy(self.spec))
            fields = {"action": "apply_cluster", "spec": updated, "delete_data": True}
            if self.scenario.backend == "alibaba-lingjun":  # The work on its nodes does not show.
                fields["running_jobs"] = "end"
        elif phase == "job":
            fields = {"action": "submit_job", **self.scenario.job}
        else:
            fields = {"action": "delete_cluster", "running_jobs": "end"}
        return {"idempotency_key": phase, "cluster": CLUSTER, **fields}

    def live_through(self, phase):
        operation = self.plane.submit(self.request(phase))
        assert operation.state == "SUCCEEDED", operation.error
        self.settle()

    def settle(self):
        self.plane.pass_time(SETTLE_SECONDS, sweep_every=SETTLE_SECONDS / 2)
        self.plane.run()

    def made(self):
        """What the cloud holds that the user did not make, seen by reads or not."""
        inventory = self.plane.cloud.inventory()
        assert self.foreign <= set(map(_identity, inventory)), "something of the user's is gone"
        return [item for item in inventory if _identity(item) not in self.foreign]

    def census(self):
        return Counter(item.type for item in self.made() if not _is_job(item))

    def jobs(self):
        return [item for item in self.made() if _is_job(item)]

    def records(self):
        store = self.plane.store
        return store.records(CLUSTER, store.cluster(CLUSTER).uid)

    def check(self, phase):
        """The table, the blueprint and the cloud agree."""
        plane = self.plane
        if phase == "delete":
            assert plane.cluster(CLUSTER) is None
            return
        assert plane.cluster(CLUSTER).state == "READY"
        blueprint = blueprint_of(plane.services().deployment, plane.store.cluster(CLUSTER))
        live = {address: len(list(record.live())) for address, record in self.records().items()}
        assert +Counter(live) == Counter(blueprint.resources.keys())
        assert plane.plan(CLUSTER) == []

    def check_undisturbed(self, phase):
        """Makes this census fit to judge others by: a record accounts for everything in it."""
        self.check(phase)
        rows = [row for row in self.plane.table.rows() if row.key[1].startswith("RESOURCE#")]
        records = [json.loads(row.body)["record"] for row in rows]
        kept = [old for record in records for old in record["former"] if old["retain"]]
        held = [record["current"] for record in records if record["current"]]
        named = json.dumps([(one["id"], one["attributes"], one["applied"]) for one in held + kept])
        orphans = [
            (item.type, item.id)
            for item in self.made()
            if not _is_job(item) and item.id.rpartition("/")[2] not in named
        ]
        assert orphans == []
        assert phase != "delete" or held == []


def _identity(item):
    return item.type, item.id


def _is_job(item):
    return item.type.endswith("job")
