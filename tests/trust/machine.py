"""A state machine that mixes requests, duplicates, faults and hand deletions over three clusters.

The storage `home` is always retained and `scratch` never, so the rules for each are simple.
Every run ends by deleting all clusters and counting, from the cloud's side, what is left.
"""

import logging
import sys
from contextlib import suppress

from botocore.exceptions import ClientError
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from hpcplane.engine.faults import CloudError
from hpcplane.providers.aws.tags import ADDRESS, INCARNATION, UID
from hpcplane.sandbox.cloud.faults import Faults
from hpcplane.store import views
from hpcplane.store.items import DUE
from tests.providers.aws.batch.hand_made import HandMade
from tests.support.plane import Plane
from tests.support.workflows import InjectedError, Killed
from tests.trust import machine_moves as moves

# Three clusters and their predecessors' leftovers need more than the default quotas.
ROOMY = dict.fromkeys(("vpcs", "internet_gateways", "addresses", "nat_gateways_per_zone"), 50)
# An index into whatever there is by then, so that what is drawn never depends on the state.
picks = st.integers(0, 200)


class Swallowed(logging.Handler):
    """The exceptions that the sweep and the checks log and carry on from."""

    def __init__(self):
        super().__init__()
        self.errors = []

    def emit(self, record):
        if record.exc_info and not isinstance(record.exc_info[1], InjectedError | CloudError):
            self.errors.append(record.exc_info[1])


class Fleet(RuleBasedStateMachine):
    def __init__(self, tally):
        super().__init__()
        self.tally = tally
        # By key, in the order of their first delivery.
        self.sent = {}
        # Every file system that has existed and that nobody deleted by hand.
        self.file_systems = {}
        self.calls_until_death = self.dies_after_call = None
        self.swallowed = Swallowed()
        self.plane = None

    @initialize(cloud_seed=st.integers(0, 999), first=moves.specs, mishap=moves.mishaps)
    def start(self, cloud_seed, first, mishap):
        logging.getLogger("hpcplane").addHandler(self.swallowed)
        self.plane = plane = Plane(seed=cloud_seed, jitter=0.3)
        plane.interceptors.append(self._maybe_die)
        self._heal()
        HandMade(plane.cloud, lambda: plane.pass_time(300)).queue("theirs")
        plane.aws("efs").create_file_system(CreationToken="theirs")
        plane.aws("batch").register_job_definition(**moves.JOB_DEFINITION)
        plane.pass_time(300)
        self.foreign = plane.cloud.inventory()
        create = {"action": "create_cluster", "cluster": moves.CLUSTERS[0], "spec": first}
        self.send_a_request_into_trouble(create, mishap, 300)

    # What users do

    @rule(requests=st.lists(moves.requests, min_size=1, max_size=4), seconds=moves.pauses)
    def send_requests(self, requests, seconds):
        for request in requests:
            self._send(request)
        self.plane.pass_time(seconds)

    @rule(request=moves.requests, mishap=moves.mishaps, seconds=moves.pauses)
    def send_a_request_into_trouble(self, request, mishap, seconds):
        self.misbehave(mishap)
        self.send_requests([request], seconds)

    @rule(pick=picks)
    def deliver_again(self, pick):
        request = _picked(self.sent.values(), pick)
        before = self.plane.operation(request["idempotency_key"])
        again = self.plane.send(request)
        assert (again.request_hash, again.create_time) == (before.request_hash, before.create_time)
        self.tally["duplicates"] += 1

    @rule(pick=picks, request=moves.requests)
    def reuse_a_key(self, pick, request):
        other = {**request, "idempotency_key": _picked(self.sent, pick), "context": {"a": "b"}}
        assert self.plane.send(other).error.reason == "KEY_REUSED"

    @rule(pick=picks)
    def cancel(self, pick):
        if key := _picked((k for k in self.sent if not self.plane.operation(k).ended), pick):
            cluster = self.sent[key]["cluster"]
            self._send({"action": "cancel_operation", "cluster": cluster, "target": key})

    @rule(pick=picks, seconds=moves.pauses)
    def submit_a_job(self, pick, seconds):
        if queue := _picked(self._ours("job_queue"), pick):
            with suppress(ClientError):
                moves.submit_job(self.plane, queue)
            self.plane.pass_time(seconds)

    @rule()
    def end_the_jobs(self):
        for job in self._unfinished_jobs():
            with suppress(ValueError):
                self.plane.cloud.end_job(job)

    @rule(chosen=st.lists(picks, min_size=2, max_size=5))
    def delete_by_hand(self, chosen):
        candidates = [item for item in self._ours() if item.type in moves.DELETIONS]
        for item in filter(None, (_picked(candidates, pick) for pick in chosen)):
            with suppress(ClientError):  # It may be in use, or the cloud may be misbehaving.
                moves.DELETIONS[item.type](self.plane.aws, item)
                self.tally["hand deletions"] += 1
            if item.type == "file_system":
                self.file_systems.pop(item.id, None)
                self.file_systems |= {i.id: i for i in self._ours(item.type) if _is_usable(i)}

    @rule(cluster=moves.clusters, spec=moves.specs)
    def apply_in_calm(self, cluster, spec):
        """Whatever went before, one request brings a cluster to its spec."""
        self._calm_down()
        whole = {"action": "apply_cluster", "cluster": cluster, "spec": spec, "delete_data": True}
        operation = self.plane.wait(self._send(whole))
        if operation.error and operation.error.reason in ("STORAGE_LOST", "IMMUTABLE_FIELD"):
            return
        assert operation.state == "SUCCEEDED", operation.error
        self._calm_down()
        assert self.plane.cluster(cluster).state == "READY"
        assert self.plane.plan(cluster) == []
        assert self.plane.drift(cluster).findings == []

    # What goes wrong

    @rule(mishap=moves.mishaps)
    def misbehave(self, mishap):
        self.tally["faults"] += 1
        if "calls_until_death" in mishap:
            self.calls_until_death = mishap["calls_until_death"]
            self.dies_after_call = mishap["after"]
        else:
            quotas = ROOMY | mishap.get("quotas", {})
            self.plane.cloud.set_faults(Faults(**mishap | {"page_size": 2, "quotas": quotas}))

    @rule()
    def stop_the_executions(self):
        self.tally["faults"] += 1
        self.plane.stop_executions()

    @rule(seconds=moves.pauses, check=st.booleans())
    def wait(self, seconds, check):
        self.plane.pass_time(seconds)
        if check:
            self.plane.scheduled_drift()

    def _maybe_die(self, made, proceed):
        if self.calls_until_death is None or not made.writes:
            return proceed()
        self.calls_until_death -= 1
        if self.calls_until_death >= 0:
            return proceed()
        self.calls_until_death = None
        if self.dies_after_call:
            with suppress(Exception):
                proceed()
        raise Killed

    # What must hold

    @invariant()
    def promises_hold(self):
        self.each_key_takes_effect_once_and_in_lane_order()
        self.nothing_is_made_twice()
        self.data_goes_only_when_that_was_asked_for()
        self.foreign_resources_are_untouched()
        self.nothing_crashed_unseen()

    def each_key_takes_effect_once_and_in_lane_order(self):
        for cluster in moves.CLUSTERS:
            lane = list(views.read_history(self.plane.store, cluster))[::-1]
            asked = [o for o in lane if o.requested_by != "hpcplane"]
            assert [o.idempotency_key for o in asked] == [
                key
                for key, request in self.sent.items()
                if request["cluster"] == cluster and request["action"] != "cancel_operation"
            ]
            # Each ends before the next begins, and each has each state once.
            begun = [o for o in lane if o.cluster_uid]
            keys = [o.idempotency_key for o in begun]
            turns = [
                (keys.index(detail["idempotency_key"]), detail["state"] != "RUNNING")
                for _, detail in sorted(self._announced(cluster).items())
                if detail["idempotency_key"] in keys and detail["cluster_uid"]
            ]
            assert turns == sorted(set(turns))
            if stored := self.plane.cluster(cluster):
                edits = [self.sent[o.idempotency_key] for o in asked if o.cluster_uid == stored.uid]
                assert moves.outline(stored.spec) == moves.replayed(edits)
                assert stored.generation <= len(edits)

    def nothing_is_made_twice(self):
        made = [
            (item.type, item.tags[UID], item.tags[ADDRESS], item.tags[INCARNATION])
            for item in self._ours()
            if INCARNATION in item.tags
        ]
        assert sorted(made) == sorted(set(made))

    def data_goes_only_when_that_was_asked_for(self):
        present = {item.id: item for item in self._ours("file_system") if _is_usable(item)}
        for item in (self.file_systems[id_] for id_ in self.file_systems.keys() - present.keys()):
            assert item.tags[ADDRESS] == "storage.scratch.file_system"
            assert any(
                self.plane.operation(key).cluster_uid == item.tags[UID]
                for key, request in self.sent.items()
                if moves.gives_up_scratch(request)
            )
        self.file_systems = present

    def foreign_resources_are_untouched(self):
        inventory = self.plane.cloud.inventory()
        assert [item for item in self.foreign if item not in inventory] == []

    def nothing_crashed_unseen(self):
        if self.swallowed.errors:
            raise self.swallowed.errors[0]

    def teardown(self):
        try:
            if self.plane and sys.exception() is None:
                self._delete_everything()
        finally:
            logging.getLogger("hpcplane").removeHandler(self.swallowed)

    def _delete_everything(self):
        plane = self.plane
        self._heal()
        keys = [
            self._send({"action": "delete_cluster", "cluster": cluster, "running_jobs": "end"})
            for cluster in moves.CLUSTERS
        ]
        plane.sweep()
        for operation in map(plane.wait, keys):
            assert not operation.error or operation.error.reason == "NOT_FOUND", operation.error
        assert views.list_clusters(plane.store) == []
        plane.pass_time(4 * 86_400, sweep_every=12 * 3600)

        left = [item for item in plane.cloud.inventory() if item not in self.foreign]
        # Batch keeps its record of the jobs that have ended.
        left = [item for item in left if item.data.get("status") not in ("SUCCEEDED", "FAILED")]
        assert {item.tags.get(ADDRESS, item.type) for item in left} <= {"storage.home.file_system"}
        assert {item.id for item in left} <= {kept.id for kept in views.list_retained(plane.store)}
        assert [row.key for row in plane.table.listed(DUE)] == []
        for cluster in moves.CLUSTERS:
            numbers = {e["detail"]["sequence"] for e in plane.events if _is_about(e, cluster)}
            assert numbers == set(range(1, len(numbers) + 1))
        self.promises_hold()
        self.tally["runs"] += 1
        self.tally["operations"] += len(self.sent)
        self.tally.update(plane.operation(key).state.lower() for key in self.sent)

    def _send(self, request):
        key = f"request-{len(self.sent)}"
        self.sent[key] = {**request, "idempotency_key": key}
        assert self.plane.send(self.sent[key]).state != "REJECTED"
        return key

    def _unfinished_jobs(self):
        """From the cloud's side, since a submission whose answer was lost made a job too."""
        jobs = self._ours("job")
        return [job.id for job in jobs if job.data["status"] not in ("SUCCEEDED", "FAILED")]

    def _heal(self):
        self.calls_until_death = None
        self.plane.cloud.set_faults(Faults(page_size=2, quotas=ROOMY))

    def _calm_down(self):
        """Until every lane is empty, no job is left and all that drained is gone."""
        self._heal()
        for job in self._unfinished_jobs():
            self.plane.aws("batch").terminate_job(jobId=job, reason="Enough")
        for _ in range(4):
            self.plane.pass_time(360, sweep_every=360)
            self.plane.run()

    def _ours(self, type_=None):
        foreign = {item.id for item in self.foreign}
        inventory = self.plane.cloud.inventory()
        return [item for item in inventory if item.id not in foreign and type_ in (None, item.type)]

    def _announced(self, cluster):
        return {
            event["detail"]["sequence"]: event["detail"]
            for event in self.plane.events
            if event["detail-type"] == "Operation State Change" and _is_about(event, cluster)
        }


def _picked(choices, pick):
    choices = list(choices)
    return choices[pick % len(choices)] if choices else None


def _is_usable(file_system):
    return file_system.data["LifeCycleState"] in ("creating", "available")


def _is_about(event, cluster):
    return event["detail"]["cluster"] == cluster


def run(tally, *, seed_value, runs, steps):
    """Adds to `tally`, a Counter. A failure prints its steps, unshrunk: each replay is slow."""
    chosen = settings(
        max_examples=runs,
        stateful_step_count=steps,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(seed_value)(lambda: Fleet(tally)), settings=chosen)
