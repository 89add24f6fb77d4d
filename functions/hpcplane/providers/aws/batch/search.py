"""What Batch holds, for `hpcplane find`: job queues as clusters, job definitions as templates."""

from collections.abc import Iterator

from hpcplane.model.search import Found, Search
from hpcplane.providers.aws import tags
from hpcplane.providers.aws.batch.compute_environment import ComputeEnvironment
from hpcplane.providers.aws.batch.job_queue import JobQueue, environments_of
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.network.subnet import Subnet
from hpcplane.providers.aws.search import search_ec2


def search_batch(cloud: Aws, search: Search) -> Iterator[Found]:
    if search.what == "clusters":
        return _job_queues(cloud)
    if search.what == "job_templates":
        return _job_definitions(cloud)
    return search_ec2(cloud, search)


def _job_queues(aws: Aws) -> Iterator[Found]:
    queues = [queue for queue in JobQueue().describe_all(aws) if queue["status"] != "DELETED"]
    resources = {
        found["computeEnvironmentArn"]: found.get("computeResources", {})
        for found in ComputeEnvironment().describe_all(aws)
    }
    ids = (id_ for each in resources.values() for id_ in each.get("subnets", []))
    subnets = Subnet().describe_ids(aws, ids)
    for queue in queues:
        used = [resources.get(arn, {}) for arn in environments_of(queue)]
        places = [
            subnets[id_] for each in used for id_ in each.get("subnets", []) if id_ in subnets
        ]
        labels = queue.get("tags", {})
        yield Found(
            id=queue["jobQueueArn"],
            name=queue["jobQueueName"],
            status=queue["status"],
            zones=sorted({subnet["AvailabilityZone"] for subnet in places}),
            network=places[0]["VpcId"] if places else None,
            details={
                "state": queue["state"],
                "priority": queue["priority"],
                "fair_share": bool(queue.get("schedulingPolicyArn")),
                "compute_environments": environments_of(queue),
                "instance_types": sorted(
                    {t for each in used for t in each.get("instanceTypes", [])}
                ),
                "cluster": labels.get(tags.CLUSTER),
                "labels": labels,
            },
        )


def _job_definitions(aws: Aws) -> Iterator[Found]:
    operation = "describe_job_definitions"
    for found in aws.pages("batch", operation, "jobDefinitions", status="ACTIVE"):
        container = found.get("containerProperties", {})
        # Commands and environments are left out: people put secrets there.
        yield Found(
            id=found["jobDefinitionArn"],
            name=found["jobDefinitionName"],
            status=found["status"],
            details={
                "revision": found["revision"],
                "type": found["type"],
                "image": container.get("image"),
                "resources": {
                    r["type"]: r["value"] for r in container.get("resourceRequirements", [])
                },
                "labels": found.get("tags", {}),
            },
        )
