"""An in-memory cloud, kinds, ledger and clock, and a driver that runs the engine on them."""

from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count
from typing import ClassVar

from hpcplane.engine.blueprint import Blueprint, Resource, Stage
from hpcplane.engine.converge import converge, prune
from hpcplane.engine.drift import inspect
from hpcplane.engine.inventory import Inventory
from hpcplane.engine.kind import Created, JobHolder, Kind, Observed, Owner, Ownership, Phase, Tagged
from hpcplane.engine.ledger import ContestedError, InUseError
from hpcplane.engine.plan import plan
from hpcplane.engine.survey import observe_all
from hpcplane.engine.work import Done, Run, Wait
from hpcplane.model.resources import ResourceRecord

OWNER = Owner("test", "demo", "0123456789ab")
GRACE_SECONDS = 120
FUNCTION_SECONDS = 60
CREATE_SECONDS = 10


class Crash(BaseException):
    """The worker's process dies. No handler in the engine catches this."""


@dataclass
class Clock:
    now: float = 1_000_000

    def __call__(self):
        return self.now


@dataclass
class CloudObject:
    kind: str
    properties: dict
    address: str = ""
    token: str = ""
    owner: Ownership = Ownership.OURS
    visible_time: float = 0
    ready_time: float = 0
    failed: bool = False
    jobs: int = 0
    draining: bool = False
    unreadable: dict = field(default_factory=dict)


class Cloud:
    """It accepts any write in any order, so that only the engine can keep the rules."""

    def __init__(self, clock):
        self.clock = clock
        self.objects = {}
        # Each write as (verb, id), and when it was last made.
        self.writes, self.write_times = [], {}
        # By verb: an error for every call, and errors raised once each after a write took effect.
        self.errors, self.lost_answers = {}, defaultdict(list)
        # How long reads and searches miss a new object.
        self.lag_seconds = 0
        self._numbers = count(1)

    def add(self, kind, properties, **fields):
        id_ = f"{kind}-{next(self._numbers)}"
        self.objects[id_] = CloudObject(kind, deepcopy(properties), **fields)
        return id_

    def visible(self, kind):
        now = self.clock()
        return {i: o for i, o in self.objects.items() if o.kind == kind and o.visible_time <= now}

    def check(self, verb):
        if verb in self.errors:
            raise self.errors[verb]

    def wrote(self, verb, id_):
        self.writes.append((verb, id_))
        self.write_times[verb, id_] = self.clock()
        if self.lost_answers[verb]:
            raise self.lost_answers[verb].pop(0)


class Server(Kind):
    """Its create takes no client token, so a second call makes a second object."""

    name = "server"
    replace_on = frozenset({"zone"})
    sets = frozenset({"ports"})
    write_only = frozenset({"password"})
    repeatable_create = False

    def observe(self, cloud, target):
        cloud.check("observe")
        if not (found := cloud.visible(self.name).get(target.id)):
            return None
        phase = Phase.PENDING if cloud.clock() < found.ready_time else Phase.READY
        hidden = self.write_only.union(found.unreadable)
        return Observed(
            target.id,
            Phase.FAILED if found.failed else phase,
            {name: deepcopy(v) for name, v in found.properties.items() if name not in hidden},
            raw=found.draining,
            owner=found.owner,
            unreadable=found.unreadable,
        )

    def find(self, cloud, target):
        cloud.check("find")
        return [id_ for id_, o in cloud.visible(self.name).items() if o.token == target.token]

    def list_tagged(self, cloud, owners):
        found = cloud.visible(self.name).items()
        return [Tagged(id_, OWNER.uid, o.address) for id_, o in found if o.address]

    def create(self, cloud, target):
        cloud.check("create")
        id_ = cloud.add(
            self.name,
            target.properties,
            address=target.address,
            token=target.token,
            visible_time=cloud.clock() + cloud.lag_seconds,
            ready_time=cloud.clock() + CREATE_SECONDS,
        )
        cloud.wrote("create", id_)
        return Created(id_)

    def update(self, cloud, target, observed, changed):
        cloud.check("update")
        for name in changed:
            cloud.objects[target.id].properties[name] = deepcopy(target.properties[name])
        cloud.wrote("update", target.id)

    def delete(self, cloud, target, observed):
        cloud.check("delete")
        del cloud.objects[target.id]
        cloud.wrote("delete", target.id)
        return True


class Alias(Server):
    name = "alias"
    exclusive = True


class Disk(Server):
    name = "disk"
    holds_data = True
    pins_what_it_uses = True
    one_way: ClassVar = {"size": "size_gib"}


class Queue(Server, JobHolder):
    name = "queue"
    takes_submissions = True

    def active_jobs(self, cloud, target, observed):
        cloud.check("active_jobs")
        return cloud.objects[target.id].jobs

    def is_draining(self, observed):
        return observed.raw

    def drain(self, cloud, target, observed):
        cloud.objects[target.id].draining = True
        cloud.wrote("drain", target.id)

    def end_jobs(self, cloud, target, observed):
        cloud.objects[target.id].jobs = 0
        cloud.wrote("end_jobs", target.id)


KINDS = {kind.name: kind() for kind in (Server, Alias, Disk, Queue)}


def resource(address, kind="server", *, after=(), existing_id=None, retain=False, **properties):
    return Resource(address, kind, Stage.CLUSTER, properties, after, existing_id, retain)


class Ledger:
    """Stores copies, and refuses a record that has changed since it was read."""

    def __init__(self):
        self.records = {}
        self.used_by_other_clusters = set()

    def blank(self, address):
        return ResourceRecord(region="here", address=address)

    def save(self, *records, fenced=True, deleting=None):
        if deleting and deleting.id in self.used_by_other_clusters:
            raise InUseError(deleting.id, "another cluster uses it")
        for record in records:
            stored = self.records.get(record.address)
            if stored and stored.revision != record.revision:
                raise ContestedError
            record.revision = str(int(record.revision or 0) + 1)
            self.records[record.address] = record.copied()


class Engine:
    """Runs operations on one cluster. Each turn starts from the ledger, as a new worker does."""

    def __init__(self):
        self.clock, self.ledger, self.ignore = Clock(), Ledger(), []
        self.cloud = Cloud(self.clock)
        self._operations = count(1)

    def inventory(self):
        records = {address: record.copied() for address, record in self.ledger.records.items()}
        return Inventory(OWNER, KINDS, self.cloud, records, self.ignore)

    def begin(self, *resources, **options):
        """Starts an operation towards these resources, and takes no turn."""
        self._blueprint, self._options = Blueprint.of(resources, {}), options
        self._operation = f"operation-{next(self._operations)}"

    def new_run(self):
        return Run(
            inventory=self.inventory(),
            blueprint=self._blueprint,
            ledger=self.ledger,
            operation=self._operation,
            scope=frozenset({*self._blueprint.resources, *self.ledger.records}),
            clock=self.clock,
            deadline=self.clock.now + FUNCTION_SECONDS,
            last_start_time=self.clock.now + FUNCTION_SECONDS / 2,
            grace_seconds=GRACE_SECONDS,
            workers=1,
            **self._options,
        )

    def turn(self, run=None, *, out_of_time=False):
        run = run or self.new_run()
        outcome = converge(run, run.blueprint.resources, out_of_time=out_of_time)
        if outcome != Done():
            return outcome
        return prune(run, lambda address: True, out_of_time=out_of_time)

    def finish(self):
        """Takes turns until the operation ends. It times out after half an hour."""
        end_time = self.clock.now + 1800
        while self.clock.now < end_time:
            if not isinstance(outcome := self.turn(), Wait):
                return outcome
            self.clock.now += outcome.seconds
        return self.turn(out_of_time=True)

    def attempt(self, *resources, **options):
        self.begin(*resources, **options)
        return self.finish()

    def apply(self, *resources, **options):
        """Runs an operation that must succeed, and gives the id at each of its addresses."""
        assert self.attempt(*resources, **options) == Done()
        return [self.id(each.address) for each in resources]

    def given(self, *resources):
        """Like `apply`, but the objects are then old, and their writes are forgotten."""
        ids = self.apply(*resources)
        self.clock.now += 2 * GRACE_SECONDS
        self.cloud.writes.clear()
        return ids

    def id(self, address):
        current = self.ledger.records[address].current
        return current and current.id

    def plan(self, *resources, observe=False):
        inventory = self.inventory()
        seen = observe_all(inventory, inventory.records) if observe else None
        planned = plan(inventory, Blueprint.of(resources, {}), seen)
        return {address: step.change for address, step in planned.items()}

    def drift(self):
        return inspect([self.inventory()], self.clock.now)[OWNER.uid]
