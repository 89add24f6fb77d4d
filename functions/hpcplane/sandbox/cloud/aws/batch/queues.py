"""Job queues and scheduling policies."""

import itertools
import re

from hpcplane.sandbox.cloud.aws.batch import common, compute, scheduler
from hpcplane.sandbox.cloud.aws.batch.common import check
from hpcplane.sandbox.cloud.calls import Json, omit, pick
from hpcplane.sandbox.cloud.registry import operation
from hpcplane.sandbox.cloud.world import BRIEF_SECONDS, Region, Resource

DELETE_SECONDS = 30  # [unconfirmed]
_QUEUE, _POLICY = "job_queue", "scheduling_policy"


def _order(region: Region, entries: list[Json], attached: list[Resource]) -> list[Json]:
    # [model], [cdk-preflight: pf-batch-queue-order-required]
    check(1 <= len(entries) <= 3, "A job queue takes from 1 to 3 compute environments.")
    found = [common.find(region, "compute_environment", e["computeEnvironment"]) for e in entries]
    # [cdk-preflight: pf-batch-jq-ce-order-duplicate-ce]
    check(len(set(found)) == len(found), "A compute environment is listed twice.")
    # [cdk-preflight: pf-batch-jq-ce-order-duplicate-order]
    check(len({each["order"] for each in entries}) == len(entries), "An order is listed twice.")
    for each in found:
        usable = each in attached or each.data["status"] == "VALID"
        # [model]
        check(usable, f"Compute Environment {each.id} is not valid. It must be valid to attach.")
    resources = [each.data.get("computeResources", {}) for each in found]
    # [model]
    check(len(set(map(compute.is_fargate, resources))) == 1, "EC2 and Fargate cannot be mixed.")
    kinds = {kind for each in resources for kind in compute.architectures(region, each)}
    check(len(kinds) <= 1, "A queue's compute environments must share an architecture.")  # [model]
    # [unconfirmed] Names come back as ARNs.
    return [e | {"computeEnvironment": each.id} for e, each in zip(entries, found, strict=True)]


def _settings(region: Region, params: Json, attached: list[Resource]) -> Json:
    common.check_state(params)
    data = omit(params, "tags", "jobQueue")
    if "computeEnvironmentOrder" in params:
        data["computeEnvironmentOrder"] = _order(region, data["computeEnvironmentOrder"], attached)
    if "schedulingPolicyArn" in params:  # [model]
        check(params["schedulingPolicyArn"].startswith("arn:"), "schedulingPolicyArn is no ARN.")
        common.find(region, _POLICY, params["schedulingPolicyArn"])
    for action in params.get("jobStateTimeLimitActions", []):
        # [model]
        check(600 <= action["maxTimeSeconds"] <= 86400, "maxTimeSeconds must be 600 to 86400.")
        # [model]
        check(action["state"] == "RUNNABLE", "A time limit applies to RUNNABLE jobs only.")
    return data


def _settle(region: Region, queue: Resource, status: str) -> Json:
    def finish() -> None:
        queue.data.update(status="VALID", statusReason="JobQueue Healthy")
        scheduler.wake(region)

    queue.data.update(status=status, statusReason=f"{status.capitalize()} the job queue")
    region.after(BRIEF_SECONDS, finish)
    return pick(queue.data, "jobQueueName", "jobQueueArn")


@operation("batch", "CreateJobQueue")
def create_job_queue(region: Region, params: Json) -> Json:
    arn = common.new_arn(region, _QUEUE, params["jobQueueName"])
    data = {"state": "ENABLED", "jobQueueArn": arn, "jobStateTimeLimitActions": []}
    data |= _settings(region, {"computeEnvironmentOrder": []} | params, [])
    error = common.refusal("Maximum number of job queues exceeded: limit reached.")
    # [Batch guide: service_limits]
    region.check_quota("job_queues", len(region.all(_QUEUE)), error)
    queue = region.add(Resource(_QUEUE, arn, data, common.tags_of(params)))
    return _settle(region, queue, "CREATING")


@operation("batch", "DescribeJobQueues")
def describe_job_queues(region: Region, params: Json) -> Json:
    return common.describe(region, _QUEUE, params, "jobQueues")


@operation("batch", "UpdateJobQueue")
def update_job_queue(region: Region, params: Json) -> Json:
    queue = common.find(region, _QUEUE, params["jobQueue"])
    common.check_settled(queue)
    if "schedulingPolicyArn" in params:
        # [model]
        check("schedulingPolicyArn" in queue.data, "A FIFO queue cannot take a scheduling policy.")
        # [model]
        check(params["schedulingPolicyArn"], "A scheduling policy can be replaced, not removed.")
    queue.data.update(_settings(region, params, scheduler.environments_of(region, queue)))
    return _settle(region, queue, "UPDATING")


@operation("batch", "DeleteJobQueue")
def delete_job_queue(region: Region, params: Json) -> Json:
    queue = common.find(region, _QUEUE, params["jobQueue"])
    common.check_settled(queue)
    check(queue.data["state"] == "DISABLED", "Cannot delete, resource is not DISABLED.")  # [model]

    def finish() -> None:
        queue.data.update(status="DELETED", statusReason="JobQueue deleted")
        region.retire(queue, common.LISTED_AFTER_DELETE_SECONDS)

    queue.data.update(status="DELETING", statusReason="Deleting the job queue")
    scheduler.fail_all(region, region.all("job", jobQueue=queue.id), "Job queue was deleted")
    region.after(DELETE_SECONDS, finish)
    return {}


def _overlap(one: str, other: str) -> bool:
    return one == other or (one.endswith("*") and other.startswith(one[:-1]))


def _fair_share(policy: Json) -> Json:
    defaults: Json = {"shareDecaySeconds": 0, "computeReservation": 0, "shareDistribution": []}
    policy = defaults | policy
    # [model]
    check(0 <= policy["shareDecaySeconds"] <= 604800, "shareDecaySeconds must be 0 to 604800.")
    check(0 <= policy["computeReservation"] <= 99, "computeReservation must be 0 to 99.")  # [model]
    shares = policy["shareDistribution"]
    # [cdk-preflight: pf-batch-sp-share-distribution-max]
    check(len(shares) <= 500, "A policy takes up to 500 shares.")
    for share in shares:
        name, weight = share["shareIdentifier"], share.get("weightFactor", 1.0)
        # [cdk-preflight: pf-batch-sp-share-identifier-pattern] A * needs a prefix, and counts.
        # The sources disagree: that rule allows - and _, and botocore does not. We are strict.
        legal = len(name) <= 255 and re.fullmatch(r"[A-Za-z0-9]+\*?", name)
        check(legal, f"Share identifier {name} must be alphanumeric, and may end in *.")  # [model]
        check(0.0001 <= weight <= 999.9999, "weightFactor must be 0.0001 to 999.9999.")  # [model]
        share["weightFactor"] = float(f"{weight:.7g}")  # a 32-bit float
    for one, other in itertools.permutations((each["shareIdentifier"] for each in shares), 2):
        if _overlap(one, other):
            raise common.refusal(f"Share identifiers {one} and {other} overlap.")  # [model]
    return policy


@operation("batch", "CreateSchedulingPolicy")
def create_scheduling_policy(region: Region, params: Json) -> Json:
    names = {"name": params["name"], "arn": common.new_arn(region, _POLICY, params["name"])}
    data = names | {"fairsharePolicy": _fair_share(params.get("fairsharePolicy", {}))}
    region.add(Resource(_POLICY, names["arn"], data, common.tags_of(params)))
    return names


@operation("batch", "UpdateSchedulingPolicy")
def update_scheduling_policy(region: Region, params: Json) -> Json:
    data = common.find(region, _POLICY, params["arn"]).data
    # [unconfirmed] What the update leaves out keeps its value.
    data["fairsharePolicy"] = _fair_share(
        data["fairsharePolicy"] | params.get("fairsharePolicy", {})
    )
    return {}


@operation("batch", "DescribeSchedulingPolicies")
def describe_scheduling_policies(region: Region, params: Json) -> Json:
    # [model]
    check(all(arn.startswith("arn:") for arn in params["arns"]), "Policies are named by ARN.")
    found = (region.get(_POLICY, arn) for arn in params["arns"])
    return {"schedulingPolicies": [common.shown(each) for each in found if each]}


@operation("batch", "ListSchedulingPolicies")
def list_scheduling_policies(region: Region, params: Json) -> Json:
    rows = [{"arn": each.id} for each in region.all(_POLICY)]
    return region.page(rows, params, "schedulingPolicies", common.PAGING)


@operation("batch", "DeleteSchedulingPolicy")
def delete_scheduling_policy(region: Region, params: Json) -> Json:
    policy = common.find(region, _POLICY, params["arn"])
    users = region.all(_QUEUE, schedulingPolicyArn=policy.id)
    check(not users, "Cannot delete, the scheduling policy is in use by a job queue.")  # [model]
    region.remove(policy)
    return {}
