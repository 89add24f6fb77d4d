import json

import pytest

from hpcplane.sandbox.cloud.calls import ApiError


def request(action, cluster="demo", **fields):
    return {"action": action, "cluster": cluster, **fields}


def spec(shares, reservation=0):
    policy = {"shares": shares, "compute_reservation": reservation}
    return {"queues": {"cpu": {"max_nodes": 50, "fair_share": policy}, "plain": {}}}


@pytest.fixture
def file(tmp_path):
    def write(*requests):
        (path := tmp_path / "requests.json").write_text(json.dumps(requests))
        return path

    return write


@pytest.mark.parametrize(
    ("reservation", "figures"), [(50, ["50%", "25%", "12.5%"]), (25, ["25%", "6.25%", "1.56%"])]
)
def test_the_reserve_for_one_two_and_three_shares(hpcplane, file, reservation, figures):
    path = file(request("create_cluster", spec=spec({"a": 3, "b": 1}, reservation)))
    rows = [line.split() for line in hpcplane("shares", path, "cpu").out.splitlines()]
    assert rows[-3:] == [[str(count), figure] for count, figure in enumerate(figures, 1)]
    assert rows[2:4] == [["a", "3", "75%"], ["b", "1", "25%"]]


def test_a_file_is_read_with_its_later_changes(hpcplane, file):
    patch = {"fair_share": {"shares": {"b": None, "c": 7}}}
    path = file(
        request("create_cluster", spec=spec({"a": 1, "b": 1})),
        request("update_queue", name="cpu", queue=patch),
        request("add_queue", "other", name="q", queue={}),
    )
    shares = hpcplane("shares", path, "--cluster", "demo", "--json").json["shares"]
    assert {each["name"]: each["entitlement"] for each in shares} == {"a": 0.125, "c": 0.875}
    for arguments, code, words in [
        ([], 2, "Name one: demo, other"),
        (["--cluster", "none"], 1, "No request describes a queue of none"),
        (["plain", "--cluster", "demo"], 1, "These have fair share: cpu"),
        (["gpu", "--cluster", "demo"], 1, "no queue gpu"),
    ]:
        ran = hpcplane("shares", path, *arguments)
        assert (ran.code, words in ran.err) == (code, True), ran


def run_others_jobs(plane, *jobs):
    """Straight through Batch, and for as long as the test looks."""
    batch = plane.aws("batch")
    needs = [{"type": "VCPU", "value": "2"}, {"type": "MEMORY", "value": "512"}]
    container = {"image": "busybox", "resourceRequirements": needs}
    batch.register_job_definition(
        jobDefinitionName="d", type="container", containerProperties=container, schedulingPriority=0
    )
    for job in jobs:
        batch.submit_job(jobName="j", jobQueue="demo_cpu", jobDefinition="d", **job)
    while not batch.list_jobs(jobQueue="demo_cpu")["jobSummaryList"]:
        plane.now += 1


def test_use_on_batch_counts_anyones_jobs_and_each_name_under_a_prefix(hpcplane, plane):
    plane.apply("demo", spec({"lab*": 3, "idle": 4}, 50))
    idle = hpcplane("shares", "demo", "cpu", "--json").json
    assert (idle["cpus"], idle["reserve_now"]) == (0, None)
    array = {"shareIdentifier": "lab1", "arrayProperties": {"size": 3}}
    run_others_jobs(plane, array, {"shareIdentifier": "guest"})
    rows = [line.split() for line in hpcplane("shares", "demo", "cpu").out.splitlines()]
    assert rows[2:5] == [
        ["lab1", "3", "37.5%", "56.25%", "6", "75%"],
        ["idle", "4", "50%", "-", "0", "0%"],
        ["guest", "1", "12.5%", "18.75%", "2", "25%"],
    ]
    assert ["2", "25%", "now"] in rows

    def deny(made, proceed):
        if made.service == "batch":
            raise ApiError("AccessDeniedException", "Not for you", 403)
        return proceed()

    plane.interceptors.append(deny)
    ran = hpcplane("shares", "demo")
    assert (ran.code, "42.86%" in ran.out, "ACCESS_DENIED" in ran.err) == (1, True, True)


def test_a_share_that_batch_does_not_name_is_unknown_and_not_idle(hpcplane, plane):
    plane.apply("demo", spec({"s20": 1}, 99))
    run_others_jobs(plane, *({"shareIdentifier": f"s{n}"} for n in range(21)))
    report = hpcplane("shares", "demo", "--json").json
    assert (report["cpus"], report["shares"][0]["cpus"], report["reserve_now"]) == (42, None, None)


def test_use_on_slurm_comes_from_the_login_node(hpcplane, plane):
    users = {"ada": {"share": "Physics"}}
    queues = {"cpu": {"instance_types": ["c5.4xlarge"]}}
    queues["cpu"]["fair_share"] = {"shares": {"Physics": 2, "biology": 1}}
    home = {"home": {"mounts": [{"path": "/home"}]}}
    plane.apply(
        "demo", {"scheduler": {"type": "slurm"}, "queues": queues, "users": users, "storage": home}
    )
    job = {"command": "sleep 1000", "user": "ada", "threads": 4}
    key = plane.succeed("submit_job", "demo", job=job).idempotency_key
    plane.run(until=lambda: plane.job(key).state == "RUNNING")
    plane.run = lambda: None  # Or the client's first pause would last until the job's end.
    shares = hpcplane("shares", "demo", "--json").json["shares"]
    assert {each["name"]: each["cpus"] for each in shares} == {"Physics": 4, "biology": 0}
