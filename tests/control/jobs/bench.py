"""A small cluster that takes jobs, and what the tests ask of it."""

import json

from hpcplane.control.jobs.tasks import run_job_task
from hpcplane.sandbox.cloud import ApiError
from tests.support.plane import Plane

SPEC = {
    "network": {"zones": ["us-east-1a"]},
    "queues": {"cpu": {"instance_types": ["c5.4xlarge"], "max_nodes": 2}},
    "job_templates": {"hello": {"command": "echo hello", "environment": {"A": "1", "B": "2"}}},
}


class Bench(Plane):
    def create(self, **changes):
        self.apply("demo", SPEC | changes)
        self.run()
        return self

    def request(self, key="job", **fields):
        fields = fields or {"template": "hello"}
        return {"idempotency_key": key, "action": "submit_job", "cluster": "demo", **fields}

    def start_job(self, key="job", **fields):
        operation = self.submit(self.request(key, **fields))
        assert operation.state == "SUCCEEDED", operation.error
        return operation.result["job_id"]

    def cancel(self, key="job"):
        return self.submit({"action": "cancel_job", "cluster": "demo", "target": key})

    def submitted(self):
        """What Batch holds of each job that it has taken, oldest first."""
        regions = self.cloud.world.regions.values()
        self.cloud.inventory()  # Brings the cloud up to the clock.
        return [job.data for r in regions for job in r.all("job") if "parent" not in job.notes]

    def environment(self, described):
        return {each["name"]: each["value"] for each in described["container"]["environment"]}

    def leftovers(self):
        """Job definitions, and whatever would make the sweep come back to a job."""
        watches = [row.key for row in self.table.rows() if row.key[1].startswith("WATCH#")]
        return watches + [i.id for i in self.cloud.inventory() if i.type == "job_definition"]

    def job_states(self, key="job"):
        details = (e["detail"] for e in self.events if e["detail-type"] == "Job State Change")
        return [detail["state"] for detail in details if detail["idempotency_key"] == key]

    def fail_once(self, operation, *, after, error=None):
        """The next such call fails, before or after it has taken effect."""
        struck = []

        def strike(made, proceed):
            if made.operation != operation or struck:
                return proceed()
            struck.append(made)
            if after:
                proceed()
            raise error or ApiError("InternalError", "The answer was lost.", 500)

        self.interceptors.append(strike)
        return struck

    def rules(self):
        """Each trigger's rule, by bus and name."""
        events = self.aws("events")
        buses = [bus["Name"] for bus in events.list_event_buses()["EventBuses"]]
        return {
            (b, r["Name"]): r for b in buses for r in events.list_rules(EventBusName=b)["Rules"]
        }

    def deliver(self, rule, event):
        """Hand the job function an event as the rule's target would."""
        bus, name = rule
        (target,) = self.aws("events").list_targets_by_rule(Rule=name, EventBusName=bus)["Targets"]
        template = target["InputTransformer"]["InputTemplate"]
        message = json.loads(template.replace("<aws.events.event.json>", json.dumps(event)))
        self.invoke("job", run_job_task, message)
        self.run()
        return message
