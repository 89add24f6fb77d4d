from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import yaml
from snakemake_interface_common.exceptions import WorkflowError

ACCESS = {"s3": [{"prefix": "s3://inputs/"}, {"prefix": "s3://lab/runs/", "mode": "write"}]}
AWKWARD = "/d/it's ${HOME} \\u0027"
BATCH = {
    "region": "eu-west-1",
    "access": ACCESS,
    "storage": {
        "data": {
            "mounts": [
                {"path": AWKWARD, "read_only": True},
                {"path": "/a:b"},
                {"path": "/fair", "queues": ["fair"]},
                {"path": "/plain", "queues": ["plain"]},
            ]
        }
    },
    "queues": {"fair": {"fair_share": {"shares": {"physics": 2, "lab*": 1}}}, "plain": {}},
}


def test_nextflow_gets_the_queue_role_share_mounts_and_cli(hpcplane, plane):
    outputs = plane.apply("demo", BATCH).result["outputs"]
    ran = hpcplane("connect", "demo", "--format", "nextflow", "--share", "lab7")
    escaped = r"/d/it\'s ${HOME} \\u0027"
    assert ran.out.splitlines() == [
        "process.executor = 'awsbatch'",
        "process.queue = 'demo_fair'",
        "workDir = 's3://lab/runs/work'",
        "aws.region = 'eu-west-1'",
        f"aws.batch.jobRole = '{outputs['roles']['job']}'",
        "aws.batch.shareIdentifier = 'lab7'",
        "aws.batch.cliPath = '/opt/aws-cli/bin/aws'",
        f"aws.batch.volumes = ['{escaped}:{escaped}:ro', '/fair:/fair:rw']",
    ]
    assert "cannot mount '/a:b'" in ran.err
    assert "charged to physics" in hpcplane("connect", "demo", "--format", "nextflow").err

    for arguments, code, words in [
        (["--format", "nextflow", "--share", "art"], 2, "takes physics, lab*"),
        (["--format", "nextflow", "--share", "lab'"], 2, "letters and digits"),
        (["--format", "nextflow", "--queue", "plain", "--share", "physics"], 2, "has no shares"),
        (["--format", "nextflow", "--queue", "gpu"], 1, "Use one of fair, plain"),
        (["--format", "snakemake", "--queue", "fair"], 1, "cannot name a share"),
        (["--queue", "fair"], 2, "goes with a format"),
    ]:
        ran = hpcplane("connect", "demo", *arguments)
        assert (ran.code, ran.out, words in ran.err) == (code, "", True), ran


def run_with_snakemakes_executor(profile):
    """The plugin's own settings class and `run_job`. Only the workflow around them is faked."""
    import snakemake_executor_plugin_aws_batch as plugin

    own = {
        name.removeprefix("aws-batch-").replace("-", "_"): value
        for name, value in profile.items()
        if name.startswith("aws-batch-")
    }
    executor = object.__new__(plugin.Executor)
    executor.workflow = SimpleNamespace(
        executor_settings=plugin.ExecutorSettings(**own),
        remote_execution_settings=SimpleNamespace(container_image="snakemake/snakemake"),
    )
    executor.logger, executor.report_job_submission = Mock(), Mock()
    executor.envvars, executor.format_job_exec = dict, lambda job: "snakemake --cores 1"
    executor.__post_init__()
    executor.run_job(SimpleNamespace(name="align", resources={"_cores": 1, "mem_mb": 2048}))
    return executor.report_job_submission.call_args.args[0].external_jobid


def test_snakemakes_own_executor_gets_a_job_accepted(hpcplane, plane, monkeypatch):
    outputs = plane.apply("demo", BATCH).result["outputs"]
    ran = hpcplane("connect", "demo", "--format", "snakemake")
    profile = yaml.safe_load(ran.out)
    assert (profile["executor"], "mounts nothing" in ran.err) == ("aws-batch", True)
    assert profile["default-storage-prefix"] == "s3://lab/runs/snakemake"

    monkeypatch.setattr("boto3.client", lambda name, region_name: plane.aws(name, region_name))
    job_id = run_with_snakemakes_executor(profile)
    plane.now += 400
    (job,) = plane.aws("batch", "eu-west-1").describe_jobs(jobs=[job_id])["jobs"]
    assert (job["jobQueue"], job["status"]) == (outputs["queues"]["plain"]["arn"], "RUNNING")
    assert job["container"]["jobRoleArn"] == outputs["roles"]["job"]
    assert job["timeout"]["attemptDurationSeconds"] > 24 * 3600
    # Why `connect` refuses a queue with fair share.
    with pytest.raises(WorkflowError, match="shareIdentifier is required"):
        run_with_snakemakes_executor(
            profile | {"aws-batch-job-queue": outputs["queues"]["fair"]["arn"]}
        )


def test_a_bare_batch_cluster_shows_commands_that_work_and_what_the_tools_lack(hpcplane, plane):
    plane.apply("demo", {"queues": {"cpu": {}}})
    submit, listing = hpcplane("connect", "demo", "--json").json["commands"].values()
    assert hpcplane(*submit.split()[1:]).code == 0
    assert listing.endswith("--region us-east-1 --job-queue demo_cpu")
    assert "cpu --stack prod -- hostname" in hpcplane("connect", "demo", "--stack", "prod").out
    assert "access.s3" in hpcplane("connect", "demo", "--format", "nextflow").err
    assert "needs a job role" in hpcplane("connect", "demo", "--format", "snakemake").err


def test_slurm_has_a_session_ssh_and_settings_for_both_tools(hpcplane, plane):
    login = {"services": [{"port": 22, "source_cidrs": ["10.0.0.0/8"]}]}
    queues = {"max": {"fair_share": {"shares": {"Physics": 1}}}}
    spec = {"scheduler": {"type": "slurm"}, "login": login, "queues": queues}
    login = plane.apply("demo", spec).result["outputs"]["login"]
    assert hpcplane("connect", "demo").out.splitlines()[1::2] == [login["command"], login["ssh"]]

    def settings(tool):
        return hpcplane("connect", "demo", "--format", tool, "--share", "Physics").out

    assert settings("nextflow") == (
        "process.executor = 'slurm'\nprocess.queue = 'max'\nexecutor.account = 'physics'\n"
    )
    resources = yaml.safe_load(settings("snakemake"))["default-resources"]
    assert resources == {"slurm_partition": "'max'", "slurm_account": "'physics'"}


def test_lingjun_names_a_node_and_has_no_settings(hpcplane, plane):
    from tests.providers.alibaba.lingjun import by_hand

    by_hand.Console(plane).store_secrets()
    queue = by_hand.queue(1, password_secret="hpcplane/login")
    plane.apply("demo", by_hand.spec({"gpu": queue}, vpd=by_hand.vpd()))
    assert f"ssh root@{by_hand.node(1)}" in hpcplane("connect", "demo").out
    assert "this is lingjun" in hpcplane("connect", "demo", "--format", "nextflow").err
