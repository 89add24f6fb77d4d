import subprocess

import pytest

from hpcplane.control.jobs.verification import probe_job
from hpcplane.model.spec import Spec
from hpcplane.store.views import job_item
from tests.control.jobs.bench import SPEC, Bench
from tests.providers.aws.pcs.site import Site, slurm


def verdicts(bench):
    return {queue: each.state for queue, each in bench.cluster("demo").verification.items()}


def test_each_new_queue_is_tried_once_and_repair_tries_a_failed_one_again():
    bench = Bench().create(verify=True)
    assert verdicts(bench) == {"cpu": "RUNNING"}
    bench.cloud.end_job(bench.submitted()[0]["jobId"])
    queue = {"fair_share": {"shares": {"lab*": 1}}}
    bench.succeed("add_queue", "demo", name="shared", queue=queue)
    bench.pass_time(300)
    bench.cloud.end_job(bench.submitted()[1]["jobId"], succeeded=False)
    bench.succeed("update_queue", "demo", name="cpu", queue={"max_nodes": 3})
    bench.pass_time(600)
    assert verdicts(bench) == {"cpu": "SUCCEEDED", "shared": "FAILED"}

    bench.succeed("repair_cluster", "demo")
    bench.run()
    assert verdicts(bench) == {"cpu": "SUCCEEDED", "shared": "RUNNING"}
    assert [job.get("shareIdentifier") for job in bench.submitted()] == [None, "lab", "lab"]


def test_trial_that_gets_no_node_is_given_up():
    bench = Bench().create()
    bench.start_job(job={"command": "sleep 1d", "threads": 16, "array": "1-2"})
    bench.apply("demo", SPEC | {"verify": True})
    bench.pass_time(4500)
    trial = bench.cluster("demo").verification["cpu"]
    assert (trial.state, trial.reason.startswith("No node took")) == ("CANCELLED", True)


@pytest.mark.parametrize("removal", [{}, {"name": "cpu"}], ids=["cluster", "queue"])
def test_a_drain_does_not_wait_for_a_trial(removal):
    bench = Bench().create(verify=True)
    request = {"action": "remove_queue" if removal else "delete_cluster", "cluster": "demo"}
    assert "verifies the queue" in bench.submit(request | removal).error.message
    bench.submit(request | removal | {"running_jobs": "drain"})
    bench.pass_time(900)
    assert [item for item in bench.cloud.inventory() if item.type == "job_queue"] == []
    assert (bench.cluster("demo") is None, bench.leftovers()) == (not removal, [])


def test_a_queue_that_is_being_replaced_is_tried_once_its_successor_is_there():
    bench = Bench().create(verify=True)
    bench.cloud.end_job(bench.submitted()[0]["jobId"])
    job_id = bench.start_job()
    bench.succeed(
        "update_queue", "demo", name="cpu", queue={"fair_share": {}}, running_jobs="drain"
    )
    bench.pass_time(600)
    assert verdicts(bench) == {"cpu": "SUCCEEDED"}
    bench.cloud.end_job(job_id)
    bench.pass_time(600)
    assert (verdicts(bench), len(bench.submitted())) == ({"cpu": "RUNNING"}, 3)


def test_on_slurm_a_trial_has_a_time_limit_and_a_share_that_slurm_knows():
    queues = {"any": {"fair_share": {}}, "cpu": {"fair_share": {"shares": {"lab": 1}}}}
    site = Site(time_scale=0)
    site.apply("demo", slurm(queues=queues, verify=True))
    site.pass_time(60)
    trial = site.cluster("demo").verification["any"]
    assert site.operation(trial.job).state == "SUCCEEDED"
    (stage,) = job_item(site.store, trial.job).stages
    assert (stage.job.share, stage.job.wall_time) == ("lab", "10m")


def test_probe_writes_to_each_mount_and_fails_on_a_missing_one(tmp_path):
    paths = [tmp_path / "it's $HOME", tmp_path / "second"]
    mounts = [{"path": str(path)} for path in paths]
    spec = Spec(queues={"q": {}}, storage={"s": {"mounts": mounts}})
    probe = ["sh", "-c", probe_job(spec, "q")["command"]]
    paths[0].mkdir()
    assert subprocess.run(probe, capture_output=True, check=False).returncode != 0
    paths[1].mkdir()
    assert f"{paths[0]} can be written" in subprocess.check_output(probe, text=True)
    assert sorted(tmp_path.rglob("*")) == paths
