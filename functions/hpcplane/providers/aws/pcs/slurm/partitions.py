"""Anyone's jobs in a partition, for callers that keep no notes between calls.

They find their earlier question again by its comment, among the node's recent commands.
"""

from contextlib import suppress
from datetime import datetime, timedelta

from hpcplane.engine.faults import DeniedError
from hpcplane.model.base import Json
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.pcs.slurm.commands import (
    LoginNode,
    NoLoginNodeError,
    UnansweredError,
    collect,
    login_node,
    waiting,
)

# Long enough to ask about each of a cluster's queues in turn, and then use all the answers.
FRESH_SECONDS = 45
# Longer than the time between two sweeps. An empty queue that takes no jobs stays empty.
CLOSED_SECONDS = 1800
RACE_SECONDS = 2


def comment(partition: str, verb: str) -> str:
    return f"hpcplane queue {partition} {verb}"


def active_jobs(
    aws: Aws, login_group_id: str, partition: str, *, closed_since: datetime | None = None
) -> int:
    """How many jobs have not ended. Raises NotYetError until the login node has answered.

    With no login machine at all the answer is 0, so that a delete gets through, unless a
    compute node may be at work: that is for the caller to see. `closed_since` is when the queue
    stopped taking jobs, if it has.
    """
    try:
        node = login_node(aws, login_group_id)
    except NoLoginNodeError as error:
        if error.running:
            raise
        return 0
    return int(_load(node, partition, closed_since)["jobs"])


def end_jobs(aws: Aws, login_group_id: str, partition: str) -> None:
    request = {"verb": "clear", "partition": partition}
    login_node(aws, login_group_id).send(request, comment(partition, "clear"))


def cpus_by_account(aws: Aws, login_group_id: str, partition: str) -> Json:
    return dict(_load(login_node(aws, login_group_id), partition, None)["cpus"])


def _load(node: LoginNode, partition: str, closed_since: datetime | None) -> Json:
    sent = node.sent(CLOSED_SECONDS if closed_since else FRESH_SECONDS, comment(partition, ""))
    asked = next((c for c in sent if c["Comment"] == comment(partition, "load")), None)
    if asked and not (closed_since and asked["RequestedDateTime"] <= closed_since):
        time = asked["RequestedDateTime"]
        fresh = (node.now - time).total_seconds() <= FRESH_SECONDS
        # One sent a moment earlier may have been overtaken.
        racing = time - timedelta(seconds=RACE_SECONDS)
        since = {c["Comment"].split()[3] for c in sent if c["RequestedDateTime"] >= racing}
        with suppress(UnansweredError, *(() if fresh else (DeniedError,))):
            answer = collect(node.aws, node.id, asked["CommandId"])
            if answer is None and fresh:
                raise waiting(node.id)
            if answer and _still_holds(answer["jobs"], fresh, since):
                return answer
    node.send({"verb": "load", "partition": partition}, comment(partition, "load"))
    raise waiting(node.id)


def _still_holds(jobs: int, fresh: bool, verbs_since: set[str]) -> bool:
    if jobs:
        return fresh and not verbs_since & {"cancel", "clear"}
    return "submit" not in verbs_since
