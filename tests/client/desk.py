"""The far side of the queue, with scripted answers, for testing how a client waits and reports."""

from hpcplane.client import Client
from hpcplane.model.base import timestamp
from hpcplane.model.parsing import decode_message, parse_request
from hpcplane.model.resources import Incarnation, ResourceRecord
from hpcplane.model.spec import Spec
from hpcplane.model.status import Operation, OperationState
from hpcplane.store.items import (
    ClusterItem,
    OperationItem,
    Place,
    RejectionItem,
    RequestItem,
    ResourceItem,
)
from hpcplane.store.store import Store
from tests.support.memory_table import MemoryTable


class Desk:
    """Each time the client sleeps, running operations end and the messages sent since start."""

    def __init__(self):
        self.store = Store(MemoryTable())
        self.now = 1_800_000_000.0
        self.queue, self.running, self.taken = [], [], []
        # For each action, the fields that its next operations end with.
        self.endings = {}

    def client(self, **settings):
        settings = {"sleep": self.sleep, **settings}
        return Client(parts=(self.store, self.send), clock=lambda: self.now, **settings)

    def send(self, body, group):
        request = parse_request(decode_message(body), require_key=True)
        assert group == request.cluster
        self.queue.append(request)

    def idle(self, seconds):
        self.now += seconds

    def sleep(self, seconds):
        self.idle(seconds)
        while self.running:
            item = self.running.pop()
            ending = (self.endings.get(item.operation.action) or [{}]).pop(0)
            ended = {"state": "SUCCEEDED", "waiting_for": None, "end_time": timestamp(self.now)}
            item.operation = Operation(**item.operation.model_dump() | ended | ending)
            self.put(item)
        while self.queue:
            self._take(self.queue.pop(0))

    def put(self, *items):
        for item in items:
            self.store.transaction().put(item, overwrite=True).commit()

    def cluster(self, name, resources):
        time = timestamp(self.now)
        spec = Spec(region="us-east-1", queues={"cpu": {}})
        facts = {"uid": "u1", "backend": "aws-batch", "generation": 1, "state": "READY"}
        times = {"create_time": time, "update_time": time}
        self.put(ClusterItem(cluster=name, spec=spec, choices={}, **facts, **times))
        for address, (state, identifier) in resources.items():
            current = Incarnation(number=1, kind="k", id=identifier, state=state, created_by="k")
            record = ResourceRecord(region="us-east-1", address=address, current=current)
            self.put(ResourceItem(cluster=name, uid="u1", record=record))

    def _take(self, request):
        key, cluster = request.idempotency_key, request.cluster
        operation = Operation(
            idempotency_key=key,
            request_hash=request.digest(),
            action=request.action,
            cluster=cluster,
            state=OperationState.RUNNING,
            waiting_for="network.vpc",
            create_time=timestamp(self.now),
        )
        if (earlier := self.store.operation(key)) is None:
            self.taken.append(request)
            self.running.append(OperationItem(operation=operation, machine="provision"))
            self.put(
                self.running[-1],
                RequestItem(idempotency_key=key, document=request.as_sent()),
                Place(cluster=cluster, place=len(self.taken), idempotency_key=key),
            )
        elif earlier.operation.request_hash != operation.request_hash:
            refusal = failure("KEY_REUSED") | {"state": OperationState.REJECTED}
            self.put(RejectionItem(operation=Operation(**operation.model_dump() | refusal)))


def failure(reason, **fields):
    return {"state": "FAILED", "error": {"reason": reason, "message": "The cause."}, **fields}


def drift(*addresses):
    findings = [{"address": address, "kind": "missing"} for address in addresses]
    found = {"drifted": bool(findings), "check_time": timestamp(0), "findings": findings}
    return {"result": {"drift": found}}
