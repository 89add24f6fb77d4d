"""Commands to a login node through SSM: sent in one call, and collected in a later one."""

import binascii
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

from hpcplane.engine.faults import CloudError, DeniedError, NotYetError
from hpcplane.model.base import Json
from hpcplane.model.errors import Reason
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.pcs import api
from hpcplane.providers.aws.pcs.slurm import programs
from hpcplane.providers.aws.pcs.slurm.node.reading import QUESTIONS, pack, unpack
from hpcplane.providers.aws.tags import tag_map

CLUSTER_TAG = "aws:pcs:cluster-id"
# SSM's minimum. A command that has not started by then never does.
DELIVERY_SECONDS = 30
_BOOT = timedelta(minutes=5)
_UNDER_WAY = ("Pending", "InProgress", "Delayed", "Cancelling")


class NoLoginNodeError(NotYetError):
    def __init__(self, group_id: str, *, starting: bool = False) -> None:
        # One has just been launched, and will answer soon.
        self.starting = starting
        super().__init__(
            f"No login node of {group_id} answers Systems Manager. If this lasts, see that one "
            "runs and can reach the SSM endpoints, or send repair_cluster."
        )


class UnansweredError(NotYetError):
    """A command ended without an answer. It may have done some or all of its work."""


@dataclass(frozen=True)
class LoginNode:
    aws: Aws
    id: str
    cluster_id: str
    # By SSM's own clock, which dates its commands.
    now: datetime

    def send(self, request: Json, comment: str) -> str:
        if request["verb"] not in QUESTIONS:
            return self.send_shell(request, comment, changes=True)
        document = programs.document_name(self.cluster_id)
        try:
            return self._send(document, {"request": [pack(request)]}, comment)
        except DeniedError as error:
            if error.code != "InvalidDocument":
                raise
        try:  # A delete must work without the document. Only the write role may do this.
            return self.send_shell(request, comment, changes=False)
        except DeniedError as error:
            if error.reason != Reason.ACCESS_DENIED:
                raise
            message = f"The SSM document {document} is missing. Send repair_cluster to make it."
            raise DeniedError(message, reason=Reason.NOT_FOUND) from error

    def sent(self, seconds: float, prefix: str) -> list[Json]:
        """Its recent commands whose comment starts so, newest first."""
        after = f"{(self.now - timedelta(seconds=seconds)).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        commands = self.aws.pages(
            "ssm",
            "list_commands",
            "Commands",
            InstanceId=self.id,
            Filters=[{"key": "InvokedAfter", "value": after}],
            retry_on=("InvalidInstanceId",),
        )
        ours = (command for command in commands if command.get("Comment", "").startswith(prefix))
        return sorted(ours, key=lambda command: command["RequestedDateTime"], reverse=True)

    def send_shell(self, request: Json, comment: str, *, changes: bool) -> str:
        parameters = programs.shell_parameters(request, changes=changes)
        return self._send(programs.SHELL_DOCUMENT, parameters, comment)

    def _send(self, document: str, parameters: Json, comment: str) -> str:
        sent = self.aws.call(
            "ssm",
            "send_command",
            retry_on=("InvalidInstanceId",),
            InstanceIds=[self.id],
            DocumentName=document,
            Parameters=parameters,
            Comment=comment[:100],
            TimeoutSeconds=DELIVERY_SECONDS,
        )
        return str(sent["Command"]["CommandId"])


def login_node(aws: Aws, group_id: str) -> LoginNode:
    """The same node for every caller, for as long as it answers."""
    instances = {each["InstanceId"]: each for each in api.instances_of(aws, [group_id])}
    if not instances:
        raise NoLoginNodeError(group_id)
    asked: Json = {"Filters": [{"Key": "InstanceIds", "Values": sorted(instances)}]}
    online: list[str] = []
    while True:
        page = aws.call("ssm", "describe_instance_information", **asked)
        listed = page["InstanceInformationList"]
        online += [each["InstanceId"] for each in listed if each["PingStatus"] == "Online"]
        if not page.get("NextToken"):
            break
        asked["NextToken"] = page["NextToken"]
    now = parsedate_to_datetime(page["ResponseMetadata"]["HTTPHeaders"]["date"])
    if not online:
        newest = max(each["LaunchTime"] for each in instances.values())
        raise NoLoginNodeError(group_id, starting=now - newest < _BOOT)
    oldest = min(online, key=lambda id_: (instances[id_]["LaunchTime"], id_))
    return LoginNode(aws, oldest, tag_map(instances[oldest]["Tags"])[CLUSTER_TAG], now)


def collect(aws: Aws, node_id: str, command_id: str) -> Json | None:
    """A command's answer, or None while it is under way. Raises DeniedError if Slurm refused."""
    result = aws.call(
        "ssm",
        "get_command_invocation",
        ignore=("InvocationDoesNotExist", "InvalidInstanceId"),
        CommandId=command_id,
        InstanceId=node_id,
    )
    if not result or result["Status"] in _UNDER_WAY:
        return None
    if result["Status"] != "Success":
        said = result.get("StandardErrorContent", "").strip().rpartition("\n")[2]
        # Not a timeout or a lost node, but the program itself: it would fail again.
        broken = result.get("StatusDetails") == "Failed" and 0 < result["ResponseCode"] < 128
        error: type[CloudError] = DeniedError if broken else UnansweredError
        raise error(
            f"A command on {node_id} ended as {result.get('StatusDetails')}. {said}".strip()
        )
    try:
        answer: Json = unpack(result["StandardOutputContent"].strip())
    except (binascii.Error, zlib.error) as cut:
        raise DeniedError(f"The answer of {node_id} is longer than SSM returns.") from cut
    if "busy" in answer:
        raise UnansweredError(f"Slurm is not ready: {answer['busy']}")
    if "refused" in answer:
        raise DeniedError(f"Slurm refused: {answer['refused']}", code="Refused")
    return answer


def waiting(node_id: str) -> NotYetError:
    return NotYetError(f"an answer from the login node {node_id}")
