"""AWS, with the user's own profile."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError

from hpcplane.client.own_access import OwnAccess
from hpcplane.model.base import Json
from hpcplane.model.status import Cluster
from hpcplane.selftest.clouds.cloud import Cloud, HandChange, Listing, is_about_the_caller, refused
from hpcplane.selftest.report import SkippedError
from hpcplane.selftest.specs import SECOND

# Each service is asked itself, since the tagging API goes on listing what was deleted.
# By kind: the call, the field with an object's id, and a JMESPath of the objects that exist.
_LISTS = {
    "vpc": "ec2 describe_vpcs VpcId Vpcs",
    "subnet": "ec2 describe_subnets SubnetId Subnets",
    "security group": "ec2 describe_security_groups GroupId SecurityGroups",
    "route table": "ec2 describe_route_tables RouteTableId RouteTables",
    "internet gateway": "ec2 describe_internet_gateways InternetGatewayId InternetGateways",
    "nat gateway": "ec2 describe_nat_gateways NatGatewayId NatGateways[?State!='deleted']",
    "address": "ec2 describe_addresses AllocationId Addresses",
    # The model spells an endpoint's state with a capital, and the service's examples do not.
    "endpoint": "ec2 describe_vpc_endpoints VpcEndpointId "
    "VpcEndpoints[?State!='deleted'&&State!='Deleted']",
    "launch template": "ec2 describe_launch_templates LaunchTemplateId LaunchTemplates",
    "instance": "ec2 describe_instances InstanceId "
    "Reservations[].Instances[]|[?State.Name!='terminated']",
    "volume": "ec2 describe_volumes VolumeId Volumes[?State!='deleted']",
    "file system": "efs describe_file_systems FileSystemId FileSystems[?LifeCycleState!='deleted']",
    "role": "iam list_roles RoleName Roles",
    "instance profile": "iam list_instance_profiles InstanceProfileName InstanceProfiles",
}
_LISTS_OF = {
    "aws-batch": {
        "compute environment": "batch describe_compute_environments computeEnvironmentArn "
        "computeEnvironments[?status!='DELETED']",
        "job queue": "batch describe_job_queues jobQueueArn jobQueues[?status!='DELETED']",
        "job definition": "batch describe_job_definitions jobDefinitionArn jobDefinitions",
    },
    "aws-pcs": {
        "pcs cluster": "pcs list_clusters id clusters",
        "ssm document": "ssm list_documents Name DocumentIdentifiers",
    },
}
# Parts of the codes that can come with status 400.
_ABOUT_THE_CALLER = (
    *(
        "Denied",
        "Auth",
        "Unauthorized",
        "Expired",
        "Unrecognized",
        "InvalidClientToken",
        "Signature",
    ),
    *("Throttl", "RequestLimit"),
)


class Aws(Cloud):
    def __init__(self, access: OwnAccess, region: str | None) -> None:
        if (connect := access.aws) is None:
            raise SkippedError("The client has no AWS credentials of its own.")
        self._client = cache(lambda service: connect(service, region))

    def change_by_hand(self, cluster: Cluster) -> HandChange:
        with _own_call():
            account = self._client("sts").get_caller_identity()["Account"]
            if account != cluster.outputs["queues"][SECOND]["arn"].split(":")[4]:
                raise SkippedError("Your own credentials are for another account than the cluster.")
            how = break_queue(self._client, cluster, SECOND)
        is_undone = partial(self._takes_jobs, cluster)
        return HandChange(f"{how} queue {SECOND}", f"queues.{SECOND}.", is_undone)

    def _takes_jobs(self, cluster: Cluster) -> bool:
        queue = cluster.outputs["queues"][SECOND]
        if _is_batch(cluster):
            path = "jobQueues[?state=='ENABLED']"
            return any(self._read("batch", "describe_job_queues", path, jobQueues=[queue["arn"]]))
        which = {"clusterIdentifier": cluster.outputs["scheduler"]["cluster_id"]}
        active = self._read("pcs", "list_queues", "queues[?status=='ACTIVE'].name", **which)
        return queue["name"] in active

    def listings(self, backend: str, name: str, ids: Iterable[str]) -> Mapping[str, Listing]:
        def listing(service: str, operation: str, id_: str, path: str) -> list[tuple[str, Json]]:
            found = self._read(service, operation, path, **_narrowed(service, operation, name))
            return [(each[id_], each) for each in found]

        lists = _LISTS | _LISTS_OF[backend]
        return {kind: partial(listing, *how.split()) for kind, how in lists.items()}

    def _read(self, service: str, operation: str, path: str, **parameters: Any) -> list[Any]:
        with _own_call():
            client = self._client(service)
            if not client.can_paginate(operation):
                return list(getattr(client, operation)(**parameters)[path])
            pages = client.get_paginator(operation).paginate(**parameters)
            return list(filter(None, pages.search(path)))


def break_queue(client: Callable[[str], Any], cluster: Cluster, name: str) -> str:
    """Stops a queue with the plain SDK, as a person at the console might. Returns how."""
    arn = cluster.outputs["queues"][name]["arn"]
    if _is_batch(cluster):
        client("batch").update_job_queue(jobQueue=arn, state="DISABLED")
        return "disabled"
    # PCS cannot close a queue. The ARN ends in cluster/ID/queue/ID.
    _, cluster_id, _, queue_id = arn.split("/")
    client("pcs").delete_queue(clusterIdentifier=cluster_id, queueIdentifier=queue_id)
    return "deleted"


def _is_batch(cluster: Cluster) -> bool:
    return bool(cluster.spec["scheduler"]["type"] == "batch")


def _narrowed(service: str, operation: str, cluster: str) -> Json:
    """Parameters that keep a list short in a large account."""
    if service == "ec2":
        field = "Filter" if operation == "describe_nat_gateways" else "Filters"
        return {field: [{"Name": "tag:hpcplane:cluster", "Values": [cluster]}]}
    if service == "iam":
        return {"PathPrefix": "/hpcplane/"}
    if service == "ssm":
        return {"Filters": [{"Key": "tag:hpcplane:cluster", "Values": [cluster]}]}
    return {"status": "ACTIVE"} if operation == "describe_job_definitions" else {}


def _says_nothing_of_the_cluster(error: ClientError) -> bool:
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400)
    code = error.response.get("Error", {}).get("Code", "")
    return is_about_the_caller(status) or any(word in code for word in _ABOUT_THE_CALLER)


@contextmanager
def _own_call() -> Iterator[None]:
    try:
        yield
    except ParamValidationError:
        raise
    except (ClientError, BotoCoreError) as error:
        answer = f"{str(error).rstrip('.')}."
        if isinstance(error, ClientError) and not _says_nothing_of_the_cluster(error):
            raise refused(error.operation_name, answer) from error
        raise SkippedError(f"With your own credentials: {answer}") from error
