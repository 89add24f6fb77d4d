"""AWS Batch's scenarios. The meddling with every shared AWS kind is in `aws_meddling`."""

from tests.backends import DriftInjection, Scenario
from tests.backends.aws.drift import CHANGED_TAG, PAUSE, SHARED, items

BUCKET = "hpcplane-test-inputs"
KEY = "alias/hpcplane-sample"
PROXY = {
    "proxy": "http://proxy.example.com:3128",
    "proxy_service": "com.amazonaws.vpce.us-east-1.vpce-svc-0123456789abcdef0",
}
POLICY = "arn:aws:iam::aws:policy/CloudWatchAgentServerPolicy"
ONE_ZONE = ["us-east-1a"]
SMALL = {"instance_types": ["c5.large"], "max_nodes": 2}


def allowed_bucket(s3, name=BUCKET):
    s3.create_bucket(Bucket=name)
    tags = {"TagSet": [{"Key": "hpcplane:allow", "Value": "true"}]}
    s3.put_bucket_tagging(Bucket=name, Tagging=tags)


def _plain(plane):
    fair_share = {"shares": {"physics": 2, "biology": 1}, "decay_seconds": 3600}
    return {
        "network": {"zones": ONE_ZONE},
        "storage": {"home": {"retain": False, "mounts": [{"path": "/home"}]}},
        "queues": {"cpu": SMALL | {"fair_share": fair_share}, "old": SMALL},
    }


def _plain_updated(spec):
    cpu = spec["queues"]["cpu"]
    cpu["fair_share"]["shares"]["physics"] = 3
    spot = {"capacity": {"type": "spot"}}
    spec["queues"] = {"cpu": cpu | {"instance_types": ["m5.large"]}, "new": SMALL | spot}
    return spec | {"labels": {"team": "physics"}}


def _hpc(plane):
    allowed_bucket(plane.aws("s3"))
    work = {"type": "lustre", "retain": False, "s3_link": f"s3://{BUCKET}/in/"}
    return {
        "network": {"zones": ONE_ZONE},
        "kms_key": KEY,
        "iam": {"policies": [POLICY]},
        "storage": {"work": work | {"mounts": [{"path": "/work"}]}},
        "access": {"s3": [{"prefix": f"s3://{BUCKET}/out/", "mode": "write"}]},
        "queues": {"mpi": {"instance_types": ["c5n.18xlarge"], "interconnect": "rdma"}},
    }


def _hpc_updated(spec):
    spec["storage"]["work"]["size_gib"] = 2400
    spec["access"]["submit_jobs"] = True
    del spec["iam"]
    spec["queues"]["mpi"] |= {"hyper_threading": False, "priority": 5}
    return spec


def _closed(plane):
    capacity = {"type": "spot", "on_demand_fallback": True}
    network = {"zones": ONE_ZONE, "internet": "none", **PROXY}
    return {"network": network, "queues": {"cpu": SMALL | {"capacity": capacity}}}


def _closed_updated(spec):
    spec["network"]["zones"] = [*ONE_ZONE, "us-east-1b"]
    spec["queues"]["cpu"] = SMALL | {"max_nodes": 4}
    return spec


SCENARIOS = [
    Scenario(
        "batch",
        "aws-batch",
        _plain,
        _plain_updated,
        job={"job": {"command": "true", "queue": "cpu", "share": "physics"}},
    ),
    Scenario(
        "batch-hpc",
        "aws-batch",
        _hpc,
        _hpc_updated,
        job={"job": {"command": "true", "nodes": 2}},
        settings={"ALLOWED_POLICIES": POLICY},
    ),
    Scenario("batch-closed", "aws-batch", _closed, _closed_updated),
]


def _tag(plane, held):
    plane.aws("batch").tag_resource(resourceArn=held.id, tags=CHANGED_TAG)


def _change_queue(**fields):
    return lambda plane, held: plane.aws("batch").update_job_queue(jobQueue=held.id, **fields)


def _delete_queue(plane, held):
    batch = plane.aws("batch")
    batch.update_job_queue(jobQueue=held.id, state="DISABLED")
    plane.now += PAUSE
    batch.delete_job_queue(jobQueue=held.id)
    plane.now += PAUSE


def _delete_queues_of(plane, held):
    for queue in items(plane, "job_queue"):
        if held.id in str(queue.data):
            _delete_queue(plane, queue)


def _swap_environments(plane, held):
    arns = held.applied["environments"][::-1]
    order = [{"order": n, "computeEnvironment": arn} for n, arn in enumerate(arns)]
    return len(arns) > 1 and _change_queue(computeEnvironmentOrder=order)(plane, held)


def _swap_policy(plane, held):
    if not held.applied["scheduling_policy"]:
        return False
    other = plane.aws("batch").create_scheduling_policy(name="theirs")["arn"]
    return _change_queue(schedulingPolicyArn=other)(plane, held)


def _change_environment(**fields):
    def change(plane, held):
        plane.aws("batch").update_compute_environment(computeEnvironment=held.id, **fields)

    return change


def _change_resources(**fields):
    return _change_environment(computeResources=fields)


def _delete_environment(plane, held):
    _delete_queues_of(plane, held)
    _change_environment(state="DISABLED")(plane, held)
    plane.now += PAUSE
    plane.aws("batch").delete_compute_environment(computeEnvironment=held.id)


def _change_policy(**fields):
    def change(plane, held):
        plane.aws("batch").update_scheduling_policy(arn=held.id, fairsharePolicy=fields)

    return change


def _delete_policy(plane, held):
    _delete_queues_of(plane, held)
    plane.aws("batch").delete_scheduling_policy(arn=held.id)


DRIFT_INJECTIONS = SHARED | {
    "aws.job_queue": DriftInjection(
        _delete_queue,
        {
            "state": _change_queue(state="DISABLED"),
            "priority": _change_queue(priority=77),
            "environments": _swap_environments,
            "scheduling_policy": _swap_policy,
            "tags": _tag,
        },
    ),
    "aws.compute_environment": DriftInjection(
        _delete_environment,
        {
            "state": _change_environment(state="DISABLED"),
            "min_vcpus": _change_resources(minvCpus=2),
            "max_vcpus": _change_resources(maxvCpus=999),
            "instance_types": _change_resources(instanceTypes=["r5.large"]),
            "key_pair": _change_resources(ec2KeyPair="theirs"),
            "scale_down_minutes": _change_resources(scalingPolicy={"minScaleDownDelayMinutes": 60}),
            "tags": _tag,
        },
    ),
    "aws.scheduling_policy": DriftInjection(
        _delete_policy,
        {
            "decay_seconds": _change_policy(shareDecaySeconds=7200),
            "compute_reservation": _change_policy(computeReservation=10),
            "weights": _change_policy(shareDistribution=[{"shareIdentifier": "theirs"}]),
            "tags": _tag,
        },
    ),
}
