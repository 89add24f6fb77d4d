"""Anyone's jobs in a partition, for callers that keep no notes between calls.

They find their earlier question again by its comment, among the node's recent commands.
"""

from contextlib import suppress
from datetime import timedelta

from hpcplane.model.base import Json
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.pcs.slurm.commands import (
    LoginNode,
    UnansweredError,
    collect,
    login_node,
    waiting,
)

# Long enough to ask about each of a cluster's queues in turn, and then use all the answers.
FRESH_SECONDS = 45
# A question may overtake a change that was sent this much earlier.
RACE_SECONDS = 2


def comment(partition: str, verb: str) -> str:
    return f"hpcplane queue {partition} {verb}"


def active_jobs(aws: Aws, login_group_id: str, partition: str) -> int:
    """How many jobs have not ended. Raises NotYetError until the login node has answered, and
    NoLoginNodeError, which is one, if there is none to ask."""
    return int(_load(login_node(aws, login_group_id), partition)["jobs"])


def end_jobs(aws: Aws, login_group_id: str, partition: str) -> None:
    request = {"verb": "clear", "partition": partition}
    login_node(aws, login_group_id).send(request, comment(partition, "clear"))


def cpus_by_account(aws: Aws, login_group_id: str, partition: str) -> Json:
    return dict(_load(login_node(aws, login_group_id), partition)["cpus"])


def _load(node: LoginNode, partition: str) -> Json:
    sent = node.sent(FRESH_SECONDS, comment(partition, ""))
    if asked := next((c for c in sent if c["Comment"] == comment(partition, "load")), None):
        racing = asked["RequestedDateTime"] - timedelta(seconds=RACE_SECONDS)
        since = {c["Comment"].split()[3] for c in sent if c["RequestedDateTime"] >= racing}
        with suppress(UnansweredError):
            answer = collect(node.aws, node.id, asked["CommandId"])
            if answer is None:
                raise waiting(node.id)
            # Only what could turn the answer round makes it stale, or a busy queue would get none.
            if not since & ({"cancel", "clear", "ended"} if answer["jobs"] else {"submit"}):
                return answer
    node.send({"verb": "load", "partition": partition}, comment(partition, "load"))
    raise waiting(node.id)
