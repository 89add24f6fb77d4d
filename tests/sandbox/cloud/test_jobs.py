import pytest

from tests.sandbox.cloud.helpers import Account, container, order, refused


def with_queue(aws):
    aws.profile().environment()
    aws.queue()
    aws.define()
    return aws


@pytest.fixture
def aws(aws):
    return with_queue(aws)


def running_tasks(aws):
    (cluster,) = aws.ecs.describe_clusters(clusters=[aws.described()["ecsClusterArn"]])["clusters"]
    return cluster["runningTasksCount"]


def listed(aws, **query):
    pages = aws.batch.get_paginator("list_jobs").paginate(**query)
    return list(pages.search("jobSummaryList[].jobId"))


def test_job_runs_until_it_is_ended(aws):
    job = aws.submit(0)
    states = [aws.settled(aws, seconds).status(job) for seconds in (0, 1, 1, 2, 7 * 86400)]
    assert states == ["SUBMITTED", "RUNNABLE", "STARTING", "RUNNING", "RUNNING"]
    assert (running_tasks(aws), aws.described()["computeResources"]["desiredvCpus"]) == (1, 1)
    aws.cloud.end_job(job, succeeded=False)
    assert (aws.status(job), aws.job(job)["container"]["exitCode"]) == ("FAILED", 1)
    assert running_tasks(aws) == 0


def test_job_ends_by_itself_with_job_seconds_or_a_timeout():
    aws = with_queue(Account(job_seconds=100).network())
    jobs = aws.submit(), aws.submit(200, timeout={"attemptDurationSeconds": 60})
    assert [aws.status(job) for job in jobs] == ["SUCCEEDED", "FAILED"]


def test_running_job_stays_on_a_retired_environment_until_that_is_deleted(aws):
    job = aws.submit()
    aws.change(state="DISABLED")
    later = aws.submit()
    assert aws.status(later) == "RUNNABLE"
    aws.environment("new")
    aws.settled(aws.batch.update_job_queue(jobQueue="queue", **order("new")))
    assert (aws.status(job), aws.status(later), running_tasks(aws)) == ("RUNNING", "RUNNING", 1)
    aws.batch.delete_compute_environment(computeEnvironment="env")
    assert (aws.status(job), aws.status(later)) == ("FAILED", "RUNNING")


def test_disabled_queue_takes_no_jobs_and_deleting_it_kills_those_it_has(aws):
    job = aws.submit()
    aws.settled(aws.batch.update_job_queue(jobQueue="queue", state="DISABLED"))
    with refused(saying="ENABLED"):
        aws.submit()
    assert aws.status(job) == "RUNNING"
    aws.batch.delete_job_queue(jobQueue="queue")
    assert aws.status(job) == "FAILED"


def test_scaling_spares_jobs_and_an_infrastructure_update_ends_them(aws):
    job = aws.submit()
    aws.settled(aws.change(computeResources={"maxvCpus": 32}), 86400)
    aws.change(computeResources={"instanceTypes": ["m6i"]})
    assert aws.status(job) == "RUNNING"
    assert aws.settled(aws, 1800).status(job) == "FAILED"


def test_full_environment_leaves_a_job_waiting(aws):
    aws.change(computeResources={"maxvCpus": 1})
    first, second = aws.submit(), aws.submit()
    assert aws.status(second) == "RUNNABLE"
    aws.cloud.end_job(first)
    assert aws.settled(aws).status(second) == "RUNNING"


def test_job_asking_for_all_the_memory_is_stuck_until_the_queues_limit(aws):
    reason = "MISCONFIGURATION:JOB_RESOURCE_REQUIREMENT"
    limit = {"reason": reason, "state": "RUNNABLE", "maxTimeSeconds": 600, "action": "CANCEL"}
    aws.batch.update_job_queue(jobQueue="queue", jobStateTimeLimitActions=[limit])
    aws.define(properties=container(memory=32768))
    job = aws.submit(500)
    assert aws.status(job) == "RUNNABLE"
    assert aws.job(job)["statusReason"].startswith(reason)
    assert aws.settled(aws, 200).status(job) == "FAILED"


def test_repeated_submit_is_a_second_job_that_only_a_filter_finds_at_once(aws):
    jobs = [aws.submit(0), aws.submit(0), aws.submit(0, jobName="other")]
    assert listed(aws, jobQueue="queue") == []
    by_name = [{"name": "JOB_NAME", "values": ["WORK"]}]
    assert listed(aws, jobQueue="queue", filters=by_name) == [jobs[1], jobs[0]]
    assert listed(aws.settled(aws), jobQueue="queue") == jobs


def test_cancel_skips_a_started_job_and_terminate_does_not(aws):
    started, waiting = aws.submit(), aws.submit(0)
    for job in (started, waiting):
        aws.batch.cancel_job(jobId=job, reason="stop")
    assert [aws.settled(aws).status(job) for job in (started, waiting)] == ["RUNNING", "FAILED"]
    aws.batch.terminate_job(jobId=started, reason="stop")
    assert (aws.status(started), aws.job(started)["statusReason"]) == ("FAILED", "stop")


def test_array_parent_stays_pending_until_its_children_end(aws):
    with refused(saying="Array size"):
        aws.submit(arrayProperties={"size": 1})
    job = aws.submit(arrayProperties={"size": 3})
    assert (aws.status(job), listed(aws, jobQueue="queue")) == ("PENDING", [])
    assert listed(aws, arrayJobId=job) == [f"{job}:{index}" for index in range(3)]
    aws.cloud.end_job(f"{job}:1", succeeded=False)
    assert aws.job(job)["arrayProperties"]["statusSummary"]["RUNNING"] == 2
    aws.cloud.end_job(job)
    assert aws.status(job) == "FAILED"


def test_dependent_job_waits_and_a_failure_passes_down_the_chain(aws):
    chain = [aws.submit()]
    for _ in range(3):
        chain.append(aws.submit(dependsOn=[{"jobId": chain[-1]}]))
    with refused(saying="20"):
        aws.submit(dependsOn=[{"jobId": chain[0]}] * 21)
    aws.settled(aws.cloud.end_job(chain[0]))
    assert [aws.status(job) for job in chain] == ["SUCCEEDED", "RUNNING", "PENDING", "PENDING"]
    aws.settled(aws.cloud.end_job(chain[1], succeeded=False))
    assert aws.job(chain[3])["statusReason"] == "Dependent Job failed"


def test_array_dependencies_go_index_by_index(aws):
    pair = {"arrayProperties": {"size": 2}}
    first = aws.submit(**pair, dependsOn=[{"type": "SEQUENTIAL"}])
    second = aws.submit(**pair, dependsOn=[{"type": "N_TO_N", "jobId": first}])
    assert aws.status(f"{first}:1") == aws.status(f"{second}:0") == "PENDING"
    aws.settled(aws.cloud.end_job(f"{first}:0"))
    assert aws.status(f"{first}:1") == aws.status(f"{second}:0") == "RUNNING"
    assert aws.status(f"{second}:1") == "PENDING"


def test_share_is_needed_on_a_fair_queue_and_refused_on_a_fifo_one(aws):
    aws.queue("fair", schedulingPolicyArn=aws.batch.create_scheduling_policy(name="p")["arn"])
    with refused(saying="FIFO"):
        aws.submit(shareIdentifier="a")
    with refused(saying="shareIdentifier is required"):
        aws.submit(jobQueue="fair")
    with refused(saying="priority"):
        aws.submit(jobQueue="fair", shareIdentifier="a")
    job = aws.job(aws.submit(jobQueue="fair", shareIdentifier="a", schedulingPriorityOverride=0))
    assert (job["shareIdentifier"], job["tags"]) == ("a", {"resourceArn": job["jobArn"]})


def test_multi_node_job_needs_covered_nodes_and_never_starts_on_spot(aws):
    def define(target):
        ranges = [{"targetNodes": target, "container": container()}]
        nodes = {"numNodes": 2, "mainNode": 0, "nodeRangeProperties": ranges}
        aws.batch.register_job_definition(
            jobDefinitionName="job", type="multinode", nodeProperties=nodes
        )

    with refused(saying="cover"):
        define("0")
    define("0:")
    job = aws.submit(nodeOverrides={"numNodes": 3})
    assert len(listed(aws, multiNodeJobId=job)) == 3
    assert aws.job(f"{job}#0")["nodeDetails"]["isMainNode"]
    aws.environment("spot", type="SPOT")
    assert aws.status(aws.submit(jobQueue=aws.queue("spot", ["spot"]))) == "RUNNABLE"


def test_submissions_are_limited_to_fifty_a_second(local):
    aws = with_queue(local.network())
    for _ in range(50):
        aws.submit(0)
    with refused("TooManyRequestsException"):
        aws.submit(0)


def test_cancelled_job_stays_pending_until_its_dependency_ends(aws):
    first = aws.submit()
    second = aws.submit(dependsOn=[{"jobId": first}])
    aws.settled(aws.batch.cancel_job(jobId=second, reason="stop"))
    assert aws.status(second) == "PENDING"
    aws.settled(aws.cloud.end_job(first))
    assert (aws.status(second), aws.job(second)["statusReason"]) == ("FAILED", "stop")
