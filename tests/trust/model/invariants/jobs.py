"""No job is ended, loses a mount or its user, or waits for ever unless a request said so."""

from dataclasses import dataclass

from tests.trust.model.invariants.invariant import Invariant, has_effect
from tests.trust.model.sites.site import FINISHED, KILLED, WAITING


@dataclass
class _Protected:
    cluster: str
    uid: str
    queue: str
    # What it could reach at first, of the storage in the spec.
    mounts: frozenset[str]
    # The number of the first turn that can have ended it.
    since: int
    waited: bool = False


class Jobs(Invariant):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.seen, self.protected, self.finished = set(), {}, set()
        # By cluster uid and job id: the storage that it reached, and the ids at each address then.
        self.handed_over = {}
        # Ids of what was deleted by hand, and of the storage that lost a mount target so.
        self.broken = set()

    def looked(self):
        for job in self.site.jobs():
            if job.id not in self.seen:
                self.seen.add(job.id)
                self._protect(job)
            if not (known := self.protected.get(job.id)):
                continue
            lost = known.mounts - job.mounts - self.broken if job.mounts is not None else None
            if job.state == FINISHED:
                self.finished.add((known.uid, job.id))
                del self.protected[job.id]
            elif job.state == KILLED:
                self._judge(job, "a job was ended", "")
            elif lost:
                self._judge(job, f"a {job.state} job lost its mount", min(lost))
            elif job.orphaned and not self._may_be_locked_out(known):
                self._judge(job, f"a {job.state} job lost its user", job.user)

    def _may_be_locked_out(self, known):
        """As documented, a drain keeps a removed user on the compute nodes only."""
        turns = (t for t in self.watch.turns.values() if t.uid == known.uid)
        drains = (t for t in turns if t.request.get("running_jobs") == "drain")
        specs = ((t.before.spec, t.stored.spec) for t in drains if t.before and t.stored)
        return any({*old.get("users", ())} - {*new.get("users", ())} for old, new in specs)

    def _protect(self, job):
        for name in self.watch.clusters:
            cluster = self.watch.cluster(name)
            for listed in cluster.resources if cluster else ():
                if listed.id == job.queue_id and not self.broken & _ids(cluster):
                    entries = tuple(f"storage.{entry}." for entry in cluster.spec["storage"])
                    wanted = {r.id for r in cluster.resources if r.address.startswith(entries)}
                    mounts = frozenset(wanted & (job.mounts or set()))
                    queue = listed.address.split(".")[1]
                    turns = self.watch.turns.values()
                    since = min((t.number for t in turns if not t.operation), default=len(turns))
                    self.protected[job.id] = _Protected(name, cluster.uid, queue, mounts, since)
                    if job.mounts is not None:
                        self.handed_over[cluster.uid, job.id] = job.mounts, cluster.resources

    def deleted_by_hand(self, thing):
        """Whoever deletes a part of a cluster answers for that cluster's jobs."""
        self.broken |= {thing.id, thing.resource.data.get("FileSystemId")}
        self.broken |= {thing.resource.notes.get("file_system")}
        self.broken.discard(None)
        self.protected = {i: j for i, j in self.protected.items() if j.uid not in thing.addresses}

    def calm(self):
        for job in self.site.jobs():
            if job.state == WAITING and job.id in self.protected:
                self._judge(job, "a job waits for ever", "")

    def _judge(self, job, what, detail):
        known = self.protected.pop(job.id)
        about = f"job {job.id[:8]} of {known.cluster}'s queue {known.queue} {detail}"
        if self._cancelled(job, known):
            return
        turns = [turn for turn in self.watch.turns.values() if _ends_jobs(turn, known)]
        if not turns:
            self.violated(f"{what}, and no request said so", about)
        elif job.state == KILLED and not any(_warned(turn, known) for turn in turns):
            self.violated(f"{what}, and no plan said ends_jobs", about)
        elif job.state == KILLED and self._is_bystander(job, known):
            self.violated(f"{what}, and no change concerned it", about)

    def _is_bystander(self, job, known):
        """Since its cluster was last at rest before it came, only what others use has changed."""
        turns = [turn for turn in self.watch.turns.values() if turn.uid == known.uid]
        rests = (t.number for t in turns if t.number <= known.since and _is_at_rest(t.before))
        start = max(rests, default=0)
        turns = [turn for turn in turns if turn.number >= start]
        if self.broken or any(t.disturbed or t.action == "delete_cluster" for t in turns):
            return False
        specs = [each.spec for turn in turns for each in (turn.before, turn.stored) if each]
        parts = [_relied_on(spec, known.queue, job.user) for spec in specs]
        return all(part == parts[0] for part in parts)

    def _cancelled(self, job, known):
        for request in self.watch.sent.values():
            if request["cluster"] == known.cluster and "target" in request:
                status = self.watch.job(request["target"])
                # It has no id yet if the answer to its submission was lost.
                if status and status.job_id in (None, job.id):
                    return True
        return False

    def _check_promised(self, key, status):
        """A job has the mounts of the spec that it was accepted under."""
        if self.broken or not (found := self.handed_over.get((status.cluster_uid, status.job_id))):
            return
        if self.watch.operation(key).state == "CANCELLED":  # It was never accepted.
            return
        (reached, resources), then = (
            found,
            (status.cluster_uid, self.watch.operation(key).generation),
        )
        stored = (turn.stored for turn in self.watch.turns.values() if turn.stored)
        spec = next(each.spec for each in stored if (each.uid, each.generation) == then)
        for name, entry in spec["storage"].items():
            own = {r.id for r in resources if r.address == f"storage.{name}.file_system"}
            ids = {entry["existing_id"]} if entry.get("existing_id") else own
            if entry.get("mounts") and not ids & reached:
                self.violated("a job lacks a mount that its spec promised", f"{key}: {name}")

    def emptied(self):
        cancelled = {request.get("target") for request in self.watch.sent.values()}
        for key in self.watch.sent:
            if status := self.watch.job(key):
                self._check_promised(key, status)
                if not status.ended:
                    self.violated("a job's record never ends", key)
                elif (
                    (status.cluster_uid, status.job_id) in self.finished
                    and status.state != "SUCCEEDED"
                    and key not in cancelled
                    and not self.broken
                ):
                    self.violated(
                        "a job that succeeded is recorded otherwise", f"{key} {status.state}"
                    )


def _is_at_rest(cluster):
    return cluster is not None and cluster.state == "READY" and not cluster.reconciling


def _relied_on(spec, queue, user):
    own = {"queues": spec["queues"].get(queue), "users": spec.get("users", {}).get(user)}
    if spec["scheduler"]["type"] == "slurm":  # Its shares serve every queue.
        own["shares"] = {
            n
            for q in spec["queues"].values()
            for n in (q.get("fair_share") or {}).get("shares", ())
        }
    return spec | own | {"labels": None}


def _ids(cluster):
    return {listed.id for listed in cluster.resources}


def _ends_jobs(turn, job):
    asked = turn.request.get("running_jobs") == "end"
    return asked and turn.uid == job.uid and turn.number >= job.since


def _warned(turn, job):
    """A warning about another queue is none."""
    relevant = [
        change
        for change in turn.changes or ()
        if change["address"].startswith(f"queues.{job.queue}.")
        or not change["address"].startswith("queues.")
    ]
    return turn.disturbed or has_effect(relevant, "ends_jobs")
