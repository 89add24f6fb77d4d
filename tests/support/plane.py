"""The whole control plane in one process, on the strict cloud and a simulated clock.

plane = Plane()
operation = plane.apply("demo", {"queues": {"cpu": {}}})    # asserts that it succeeded
operation = plane.submit({"action": "remove_queue", "cluster": "demo", "name": "cpu"})
plane.cluster("demo"), plane.drift("demo"), plane.plan("demo"), plane.aws("ec2")
plane.pass_time(3600)                                       # with the sweep
"""

import heapq
import itertools
import json
from dataclasses import dataclass

from hpcplane.control.intake import receive
from hpcplane.control.queries.dispatch import answer
from hpcplane.control.services import Services
from hpcplane.control.sweep.run import sweep
from hpcplane.engine.backoff import Backoff
from hpcplane.engine.provider import Deployment
from hpcplane.handlers.rules import EventRules
from hpcplane.model.base import snake_case
from hpcplane.model.status import Change, Drift
from hpcplane.sandbox.cloud import StrictCloud
from hpcplane.sandbox.local import IDENTITIES
from hpcplane.store import views
from hpcplane.store.store import Store
from tests.support.memory_table import MemoryTable
from tests.support.vendor_wire import endpoint_of
from tests.support.workflows import MACHINES, InjectedError, Killed, TaskFailedError

ACCOUNT = "123456789012"
REGION = "us-east-1"
STEP_ROLE_ARN = f"arn:aws:iam::{ACCOUNT}:role/test-step"
JOB_FUNCTION_ARN = f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:test-job"
START_TIME = 1_800_000_000.0
FUNCTION_TIMEOUT = 60
GRACE_SECONDS = 300
STAND_IN_IDENTITIES = {snake_case(name).upper(): value for name, value in IDENTITIES.items()}


@dataclass(frozen=True)
class Made:
    """A call that a function made. `operation` is the API's name, such as CreateVpc."""

    function: str
    service: str
    operation: str
    params: object
    writes: bool


class WatchedTable:
    def __init__(self, plane, table):
        self._plane, self._table = plane, table

    def get(self, key):
        return self._plane.through("dynamodb", "GetItem", key, lambda: self._table.get(key))

    def query(self, *where, **options):
        return self._plane.through(
            "dynamodb", "Query", where, lambda: self._table.query(*where, **options)
        )

    def listed(self, *where, **options):
        return self._plane.through(
            "dynamodb", "QueryIndex", where, lambda: self._table.listed(*where, **options)
        )

    def commit(self, writes):
        name = "PutItem" if len(writes) == 1 and writes[0].row else "TransactWriteItems"
        self._plane.through("dynamodb", name, writes, lambda: self._table.commit(writes), True)


class Plane:
    def __init__(self, *, table=None, workers=1, settings=None, **cloud_options):
        self.now = START_TIME
        self.cloud = StrictCloud(clock=self.clock, **cloud_options)
        self.cloud.interceptors.append(self._cloud_call)
        self.table = table or MemoryTable()
        self.store = Store(self.table)
        self.workers = workers
        boundary = f"arn:aws:iam::{ACCOUNT}:policy/test-node-boundary"
        self.settings = {"NODE_BOUNDARY_ARN": boundary, "STEP_ROLE_ARN": STEP_ROLE_ARN}
        self.settings |= {"CLOUD_ENDPOINT": endpoint_of(self.cloud), **STAND_IN_IDENTITIES}
        self.settings["EVENT_DEAD_LETTER_ARN"] = f"arn:aws:sqs:{REGION}:{ACCOUNT}:test-dead-events"
        # As in the sandbox, the usual sender is an administrator.
        self.settings |= {"ADMINISTRATORS": "tester", **(settings or {})}
        # Every call that a function made, to the cloud or to the control plane's own services.
        self.calls = []
        # `(made, proceed) -> result`, put around each of those calls.
        self.interceptors = []
        self.events = []
        self.metrics = []
        # The name of each state that an execution has entered, in order.
        self.states = []
        # By name: True while running.
        self.executions = {}
        self.invocation = None
        self._agenda = []
        self._numbers = itertools.count(1)

    # What users do

    def send(self, request, sender="tester"):
        """Deliver a request, or any text, until intake takes it. Nothing else runs."""
        if isinstance(request, dict):
            request = json.dumps({"idempotency_key": f"key-{next(self._numbers)}", **request})
        for _ in range(5):
            try:
                return self.invoke("intake", lambda s, body: receive(s, body, sender), request)
            except (Killed, InjectedError):
                continue
        raise AssertionError("The message went to the dead-letter queue")

    def submit(self, request, sender="tester"):
        """Send a request and return its operation once that has ended."""
        sent = self.send(request, sender)
        return sent if sent.ended else self.wait(sent.idempotency_key)

    def succeed(self, action, cluster, **fields):
        operation = self.submit({"action": action, "cluster": cluster, **fields})
        assert operation.state == "SUCCEEDED", operation.error
        return operation

    def apply(self, cluster, spec, **fields):
        return self.succeed("apply_cluster", cluster, spec=spec, **fields)

    def wait(self, key):
        for _ in range(5):
            self.run(until=lambda: self.operation(key).ended)
            if self.operation(key).ended:
                return self.operation(key)
            self.now += 60
            self.sweep()
        raise AssertionError(f"Stuck: {self.operation(key)}")

    def operation(self, key):
        return views.read_operation(self.store, key)

    def cluster(self, name):
        return views.read_cluster(self.store, name)

    def job(self, key):
        return views.read_job(self.store, key)

    def query(self, question):
        return self.invoke("query", answer, question)

    def ids(self, name):
        """The id of each address's current resource."""
        records = self.store.records(name, self.store.cluster(name).uid)
        return {address: r.current.id for address, r in records.items() if r.current}

    def drift(self, name):
        return Drift(**self.succeed("check_drift", name).result["drift"])

    def plan(self, name, spec=None):
        """The changes that applying a spec would make; by default the cluster's own."""
        operation = self.apply(name, spec or self.cluster(name).spec, dry_run=True)
        return [Change(**change) for change in operation.result["changes"]]

    def aws(self, service, region=REGION):
        """A plain client, for changes behind the control plane's back."""
        return self.cloud.client(service, region, ACCOUNT)

    # Time

    def clock(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def run(self, until=lambda: False, latest=float("inf")):
        """Let executions run, until none is left, `until()` holds or the time is `latest`."""
        while self._agenda and self._agenda[0][0] <= latest and not until():
            time, _, resume = heapq.heappop(self._agenda)
            self.now = max(self.now, time)
            resume()

    def pass_time(self, seconds, sweep_every=300):
        end = self.now + seconds
        while self.now < end:
            next_sweep = min(self.now + sweep_every, end)
            self.run(latest=next_sweep)
            self.now = max(self.now, next_sweep)
            self.sweep()
        self.run(latest=self.now)

    def sweep(self):
        try:
            self.invoke("sweep", lambda services, _: sweep(services), None)
        except (Killed, InjectedError):
            return

    def scheduled_drift(self):
        self._launch("drift", f"schedule-{next(self._numbers)}", {"task": "fleet"})
        self.run()

    def stop_executions(self):
        self.executions = dict.fromkeys(self.executions, False)

    # What the functions see

    def invoke(self, function, work, event):
        outer, self.invocation = self.invocation, (function, work, event)
        try:
            # Through JSON, as on AWS.
            return work(self.services(), json.loads(json.dumps(event)))
        finally:
            self.invocation = outer

    def services(self):
        deadline = self.now + FUNCTION_TIMEOUT
        backoff = Backoff(deadline, self.clock, self.sleep)
        deployment = Deployment(
            "test", ACCOUNT, REGION, "aws", self.cloud.client, self.settings, self.clock, backoff
        )
        return Services(
            store=Store(WatchedTable(self, self.table)),
            deployment=deployment,
            executions=self,
            bus=self,
            rules=EventRules(deployment, JOB_FUNCTION_ARN),
            clock=self.clock,
            deadline=deadline,
            record_metric=lambda name, value: self.metrics.append((name, value)),
            grace_seconds=GRACE_SECONDS,
            debounce_seconds=10,
            workers=self.workers,
        )

    def start(self, machine, name, state):
        def start():
            if name not in self.executions:
                self._launch(machine, name, state)
            return self.executions[name]

        return self.through("states", "StartExecution", machine, start, True)

    def publish(self, events):
        def publish():
            self.events += [{"detail-type": e.detail_type, "detail": e.detail} for e in events]
            return [True] * len(events)

        return self.through("events", "PutEvents", events, publish, True)

    def through(self, service, operation, params, proceed, writes=False):
        """Record a function's call and pass it through the interceptors."""
        if self.invocation is None:
            return proceed()
        made = Made(self.invocation[0], service, operation, params, writes)
        self.calls.append(made)
        for interceptor in reversed(self.interceptors):
            proceed = _around(interceptor, made, proceed)
        return proceed()

    def _cloud_call(self, call, proceed):
        return self.through(call.service, call.operation, call.params, proceed, call.writes)

    # Executions

    def _launch(self, machine, name, state):
        self.executions[name] = True
        self._spawn(name, MACHINES[machine](self, state), lambda _: self._close(name))

    def _close(self, name):
        self.executions[name] = False

    def _later(self, seconds, resume):
        heapq.heappush(self._agenda, (self.now + seconds, next(self._numbers), resume))

    def _spawn(self, name, generator, on_end):
        def resume(value=None):
            if not self.executions[name]:
                return
            try:
                asked = generator.send(value)
            except StopIteration as end:
                on_end(end.value)
            except TaskFailedError:
                self._close(name)
            else:
                if isinstance(asked, list):
                    self._side_by_side(name, asked, resume)
                else:
                    self._later(asked, resume)

        self._later(0, resume)

    def _side_by_side(self, name, generators, resume):
        results = []

        def collect(result):
            results.append(result)
            if len(results) == len(generators):
                resume(results)

        for generator in generators:
            self._spawn(name, generator, collect)
        if not generators:
            self._later(0, lambda: resume([]))


def _around(interceptor, made, proceed):
    return lambda: interceptor(made, proceed)
