"""Jobs on a PCS cluster, through sbatch and its relatives on a login node."""

from collections.abc import Iterator
from contextlib import suppress

from hpcplane.engine.design import Design
from hpcplane.engine.faults import CloudError, DeniedError, NotYetError
from hpcplane.engine.jobs import JobReport, JobRunner, Submission
from hpcplane.model.arrays import parse_array
from hpcplane.model.backends.aws.pcs.jobs import check_job
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Reason, invalid
from hpcplane.model.jobs import Job
from hpcplane.model.sizes import parse_mib
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.pcs.capacity import check_array, usable_shapes
from hpcplane.providers.aws.pcs.slurm import partitions, programs, reports, sbatch
from hpcplane.providers.aws.pcs.slurm.commands import (
    LoginNode,
    UnansweredError,
    collect,
    login_node,
    waiting,
)
from hpcplane.providers.aws.pcs.slurm.node.reading import pack
from hpcplane.providers.aws.pcs.stored import PcsChoices, PcsQueue

LOGIN_GROUP = "cluster.login_group"
_CLUSTER = "cluster.pcs_cluster"
# After this many polls a command counts as lost, for example if SSM has forgotten its node.
_MOST_LOOKS = 90


class SlurmRunner(JobRunner[Aws]):
    # The node submits nothing if Slurm knows a job of that name: see node/writing.py.
    repeatable_submit = True

    def check(self, design: Design, job: Job) -> Iterator[Error]:
        errors = list(check_job(design.spec, job))
        yield from errors
        if chosen := design.chosen(PcsChoices).queues.get(job.queue or ""):
            yield from _check_fit(job, chosen)
        if job.array:
            yield from check_array(design, job.array)
        request = {} if errors else sbatch.submit_request(design, job, "job-0", "queue")
        if len(pack(request)) > programs.LONGEST_REQUEST:
            yield invalid(
                "environment",
                "The command and environment are too large for SSM. Move some into a file.",
            )

    def probe(self, design: Design, queue: str) -> Json:
        # Without a limit, a mount that hangs would hold the node and the queue for ever.
        return {"wall_time": "10m"}

    def submit(self, cloud: Aws, submission: Submission) -> str:
        request = sbatch.submit_request(
            submission.design, submission.job, _name(submission), _partition(submission)
        )
        if (id_ := _ask(cloud, submission, request)["id"]) is None:
            raise DeniedError(
                "The login node was lost during the submission, and without accounting Slurm "
                "cannot say whether the job ran. Look at its output before you send it again.",
                reason=Reason.OUTCOME_UNKNOWN,
            )
        return str(id_)

    def find(self, cloud: Aws, submission: Submission) -> str | None:
        _settle(cloud, submission, "submit")
        id_: str | None = _ask(cloud, submission, {"verb": "find"})["id"]
        # It is not released here, since the search may be for a job to cancel.
        submission.notes["maybe_parked"] = id_ is not None
        return id_

    def observe(self, cloud: Aws, submission: Submission) -> JobReport | None:
        if submission.notes.get("maybe_parked"):
            priority = submission.job.priority or 0
            _ask(cloud, submission, {"verb": "release", "id": submission.id, "priority": priority})
            del submission.notes["maybe_parked"]
        answer = _ask(cloud, submission, {"verb": "status", "id": submission.id})
        report = reports.report(submission.job, answer, submission.notes)
        if report and report.phase not in ("PENDING", "RUNNING"):
            # Tells `partitions` that a count from before now is stale.
            with suppress(CloudError):
                comment = partitions.comment(_partition(submission), "ended")
                _login_node(cloud, submission).send({"verb": "nothing"}, comment)
        return report

    def cancel(self, cloud: Aws, submission: Submission) -> None:
        _settle(cloud, submission, "submit")
        _ask(cloud, submission, {"verb": "cancel"})
        for stale in ("status", "maybe_parked", "release"):
            submission.notes.pop(stale, None)

    def logs(self, cloud: Aws, submission: Submission, index: int | None) -> str:
        if index is None:
            index = parse_array(submission.job.array or "0")[0][0]
        request = {"verb": "logs", "id": submission.id, "index": index}
        files = _ask(cloud, submission, request, f"logs {index}")["files"]
        if not files:
            raise DeniedError(
                f"Slurm no longer knows where job {submission.id} wrote. By default that is "
                f"~/{sbatch.FOLDER}, or {sbatch.FOLDER}-USER on a mount if homes are not shared.",
                reason=Reason.NOT_FOUND,
            )
        texts = [
            f"[{path} cannot be read on the login node: the job has not started, or that "
            "folder is not on shared storage.]\n"
            if problem
            else text
            for path, text, problem in files
        ]
        if len(files) == 1:
            return str(texts[0])
        return "\n".join(f"==> {f[0]} <==\n{text}" for f, text in zip(files, texts, strict=True))

    def release(self, cloud: Aws, submission: Submission) -> None:
        """A submission that was sent and never accepted may have left its job parked."""
        sent = "first_node" in submission.notes
        if submission.id or not (sent and _CLUSTER in submission.resource_ids):
            return
        try:
            _settle(cloud, submission, "submit")
            _ask(cloud, submission, {"verb": "discard"})
        except DeniedError as denial:  # A repair may bring a login node back.
            raise NotYetError(str(denial)) from denial

    def share_use(self, cloud: Aws, design: Design, outputs: Json, queue: str) -> Json | None:
        fair_share = design.spec.queues[queue].fair_share
        group_id = outputs.get("login", {}).get("node_group_id")
        partition = outputs.get("queues", {}).get(queue, {}).get("name")
        if not (fair_share and group_id and partition):
            return None
        cpus = partitions.cpus_by_account(cloud, group_id, partition)
        return {share: cpus.get(share.lower(), 0) for share in fair_share.shares}


def _check_fit(job: Job, queue: PcsQueue) -> Iterator[Error]:
    if job.nodes > queue.max_nodes:
        yield invalid(
            "nodes",
            f"Queue {job.queue} has at most {queue.max_nodes} nodes. "
            "Ask for fewer, or raise its max_nodes.",
        )
    shapes = usable_shapes(queue)
    for path, field, asked, unit in (
        ("gpus", "gpus", job.gpus, "GPUs"),
        ("threads" if job.threads > 1 else "tasks", "vcpus", job.tasks * job.threads, "CPUs"),
        ("memory", "memory_mib", parse_mib(job.memory) if job.memory else 0, "MiB"),
    ):
        if asked > (most := max(getattr(shape, field) for shape in shapes)):
            yield invalid(
                path,
                f"The job needs {asked} {unit} on a node, and those of queue {job.queue} that "
                f"could run it have at most {most}. Ask for less, or use larger instance types.",
            )
        else:
            shapes = [shape for shape in shapes if getattr(shape, field) >= asked]


def _name(submission: Submission) -> str:
    return f"{submission.name}-{submission.token}"


def _partition(submission: Submission) -> str:
    """Remembered, since a job may outlast its queue's place in the outputs."""
    if queue := submission.outputs.get("queues", {}).get(submission.job.queue):
        submission.notes["partition"] = queue["name"]
    return str(submission.notes.get("partition", submission.job.queue))


def _login_node(cloud: Aws, submission: Submission) -> LoginNode:
    if LOGIN_GROUP not in submission.resource_ids:
        message = "The cluster has no login node. Send repair_cluster."
        raise DeniedError(message, reason=Reason.NOT_FOUND)
    return login_node(cloud, submission.resource_ids[LOGIN_GROUP])


def _ask(cloud: Aws, submission: Submission, request: Json, slot: str = "") -> Json:
    """Send the request, or collect the answer to the one that `notes` says was sent."""
    notes, verb = submission.notes, request["verb"]
    slot = slot or verb
    if sent := notes.get(slot):
        try:
            answer = collect(cloud, sent["node"], sent["command"])
        except (UnansweredError, DeniedError):
            del notes[slot]
            raise
        sent["looks"] += 1
        if answer is not None or sent["looks"] > _MOST_LOOKS:
            del notes[slot]
        if answer is None:
            raise waiting(sent["node"])
        return answer
    node = _login_node(cloud, submission)
    request = {**request, "name": _name(submission)}
    if verb == "submit":
        request["asked_elsewhere"] = notes.setdefault("first_node", node.id) != node.id
    comment = partitions.comment(_partition(submission), f"{verb} {submission.token}")
    notes[slot] = {"node": node.id, "command": node.send(request, comment), "looks": 0}
    raise waiting(node.id)


def _settle(cloud: Aws, submission: Submission, slot: str) -> None:
    """Wait for a command that the next would otherwise overtake."""
    if slot in submission.notes:
        with suppress(UnansweredError, DeniedError):
            _ask(cloud, submission, {"verb": slot})


RUNNER = SlurmRunner()
