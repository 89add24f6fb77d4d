"""A real Slurm judges what it was sent."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial

import pytest

from hpcplane.control import polling
from hpcplane.model.backends.aws.pcs.jobs import FIELDS
from hpcplane.providers.aws.pcs.slurm import programs, sbatch
from hpcplane.providers.aws.pcs.slurm.node.reading import unpack
from hpcplane.providers.aws.pcs.slurm.runner import RUNNER
from tests.end_to_end.site import eventually
from tests.providers.aws.pcs.slurm.lab import NEEDS_SLURM, SPEC, Lab

pytestmark = NEEDS_SLURM

AWKWARD = "a b,c='\"$(touch /tmp/ran)`touch /tmp/ran`\\n\r\n#SBATCH --hold\n{{ssm:secret}} é%j"
# No network reaches the machine, so this stands in for the download alone.
AWS_CLI = """mkdir -p /opt/bin /etc/profile.d /tmp/package && echo unpacked >/tmp/package/input
printf '#!/bin/sh\necho "$4" >>fetched; tar -C /tmp/package -czf "$5" input\n' >/opt/bin/aws
chmod +x /opt/bin/aws && echo 'PATH=/opt/bin:$PATH' >/etc/profile.d/aws.sh"""
FAILS_TO_RELEASE = (" _release(name, ", " raise BusyError(name, ")
EVERY_FIELD = {
    "command": 'srun printenv SLURM_PROCID | wc -l; echo "$OMP_NUM_THREADS $NOTE"; cat input; '
    "id -un; echo warning >&2",
    "queue": "gpu",
    "array": "2-4:2",
    "wall_time": "1h29m30s",
    "nodes": 2,
    "tasks": 3,
    "threads": 2,
    "gpus": 2,
    "memory": "1.5GiB",
    "priority": 70,
    "rerunnable": True,
    "user": "user2",
    "working_directory": "/data/it's work",
    "stdout": "/data/100%%/%j-%a-%x.out",
    "stderr": "/data/errors/%j-%a.err",
    "environment": {"NOTE": AWKWARD},
    "share": "physics",
    "package": "s3://bucket/in put.tar.gz",
}


def shown(lab, job):
    text = lab.shell(f"scontrol show job {job}")
    return dict(re.findall(r"([\w/:]+)=(.*?)(?= [\w/:]+=|\s*$)", text, re.MULTILINE))


def test_scontrol_confirms_every_template_field(real_lab):
    lab = real_lab
    assert {f"job_templates.*.{field}" for field in EVERY_FIELD} == {f for f in FIELDS if "." in f}
    lab.shell(AWS_CLI)
    lab.plane.succeed("put_job_template", "lab", name="everything", job=EVERY_FIELD)
    key = lab.submit(template="everything")
    job = lab.follow(key)
    lab.plane.succeed("remove_job_template", "lab", name="everything")
    assert (job.state, job.counts) == ("SUCCEEDED", {"SUCCEEDED": 2}), job.reason

    id_ = job.job_id
    expected = {
        "Partition": "gpu",
        "ArrayTaskId": "4",
        "TimeLimit": "01:30:00",
        "NumNodes": "2",
        "NumTasks": "6",
        "NtasksPerN:B:S:C": "3:0:*:*",
        "CPUs/Task": "2",
        "TresPerNode": "gres:gpu:2",
        "MinMemoryNode": "1.50G",
        "Nice": "-70",
        "Requeue": "1",
        "Account": "physics",
        "WorkDir": "/data/it's work",
        "StdErr": f"/data/errors/{id_}-4.err",
    }
    fields = shown(lab, f"{id_}_4")
    fields["TresPerNode"] = fields["TresPerNode"].replace("/", ":")
    assert {name: fields[name] for name in expected} == expected
    assert fields["UserId"].startswith("user2(")
    assert fields["GroupId"].startswith("user2(")
    assert fields["StdOut"].startswith("/data/100%")
    assert lab.logs(key, index=4) == (
        f"==> /data/100%/{id_}-4-%x.out <==\n6\n2 {AWKWARD}\nunpacked\nuser2\n\n"
        f"==> /data/errors/{id_}-4.err <==\nwarning\n"
    )
    assert lab.shell("cat /data/*work/fetched; ! ls /tmp/ran") == EVERY_FIELD["package"] + "\n"


def test_a_plain_job_is_not_roots_and_its_arguments_stay_text(real_lab):
    program = ["sh", "-c", 'printf "%s|" "$(id -un)" "$PWD" "$@"; exit 7', "-", AWKWARD, ""]
    key = real_lab.submit(job={"queue": "cpu", "command": program})
    job = real_lab.follow(key)
    assert (job.state, job.exit_code, job.reason) == ("FAILED", 7, "It exited with code 7.")
    assert real_lab.logs(key) == f"ubuntu|/home/ubuntu|{AWKWARD}||"
    fields = shown(real_lab, job.job_id)
    assert (fields["Requeue"], fields["Nice"], fields["Account"]) == ("0", "0", "root")


def test_sshare_confirms_the_shares(real_lab):
    rows = [
        line.strip() for line in real_lab.shell("sshare -anP -o account,user,rawshares").split()
    ]
    assert {"physics||3", "biology||1", "physics|user1|1", "biology|user2|1"} <= set(rows)
    assert re.search(r"PriorityDecayHalfLife += 01:00:00", real_lab.shell("scontrol show config"))


def test_a_pipeline_runs_in_order_and_stops_at_a_failed_stage(real_lab):
    lab, names = real_lab, ("first", "second", "third")
    step = {"queue": "cpu", "command": 'echo "$NAME" >>/data/order; [ "$NAME" != "$FAIL" ]'}

    def pipeline(fail):
        settings = [{"NAME": name, "FAIL": fail} for name in names]
        return {
            "stages": [{"name": s["NAME"], "workload": "step", "settings": s} for s in settings]
        }

    pipelines = {"good": pipeline(""), "bad": pipeline("second")}
    lab.plane.apply("lab", lab.spec | {"job_templates": {"step": step}, "pipelines": pipelines})
    good = lab.follow(lab.submit(pipeline="good"))
    bad = lab.follow(lab.submit(pipeline="bad"))
    lab.plane.apply("lab", lab.spec)
    assert (good.state, bad.state) == ("SUCCEEDED", "FAILED")
    assert [stage.job_id is not None for stage in bad.stages] == [True, True, False]
    assert lab.shell("cat /data/order").split() == [*names, "first", "second"]


def test_a_waiting_job_says_why(real_lab):
    whole_queue = {"command": "sleep 600", "nodes": 2, "threads": 4, "queue": "cpu"}
    keys = [real_lab.submit(job=whole_queue | more) for more in ({}, {"array": "1-199:2"})]
    waiting = real_lab.follow(keys[1], lambda job: "Slurm: " in (job.reason or ""))
    for key in reversed(keys):
        real_lab.plane.succeed("cancel_job", "lab", target=key)
    assert (waiting.state, "max_nodes" in waiting.reason) == ("PENDING", True)
    assert real_lab.follow(keys[0]).state == "CANCELLED"
    assert real_lab.follow(keys[1]).counts == {"CANCELLED": 100}


def test_login_nodes_that_share_no_lock_still_run_a_job_once(real_lab):
    lab = real_lab
    job = lab.submission(command="echo ran >>/data/once", queue="gpu", user="user1")
    request = sbatch.submit_request(job.design, job.job, f"job-{job.token}", "gpu")
    script = programs.shell_parameters(request | {"asked_elsewhere": True}, changes=True)

    def submit_from(node):
        return lab.shell("\n".join(script["commands"]).replace("/hpcplane/jobs", f"/node{node}"))

    with ThreadPoolExecutor(6) as pool:
        (id_,) = {unpack(answer)["id"] for answer in pool.map(submit_from, range(6))}
    known = replace(job, id=id_)
    eventually(lambda: lab.answer(RUNNER.observe, known).phase == "SUCCEEDED", 60)
    assert lab.shell("squeue -h; cat /data/once") == "ran\n"
    # The cluster's own login node has no receipt, and asks the accounting where the output is.
    eventually(lambda: id_ in lab.shell("sacct -anX -o jobid").split(), 60)
    assert lab.answer(RUNNER.logs, known, None) == ""


def test_logs_are_read_with_the_users_rights_and_fit_what_ssm_returns(real_lab):
    lab = real_lab
    noisy = {"command": "head -c 200000 /dev/urandom; echo the end", "stdout": "/data/noise"}
    key = lab.submit(job=noisy | {"queue": "cpu"})
    lab.follow(key)
    assert lab.logs(key).endswith("the end\n")
    lab.shell("echo private >/root/notes; chmod 600 /root/notes; ln -sf /root/notes /data/noise")
    assert "cannot be read" in lab.logs(key)
    again = lab.follow(lab.submit(job=noisy | {"queue": "cpu"}))
    assert (again.state, "can write its output" in again.reason) == ("FAILED", True)


def test_a_job_that_was_left_parked_is_found_and_runs_once_it_is_sent_again(real_lab):
    lab = real_lab
    lab.answer(RUNNER.find, lab.submission())
    for cancelled in (False, True):
        job = lab.submission(command="true", queue="gpu", user="user1", array="1-2")
        request = sbatch.submit_request(job.design, job.job, f"job-{job.token}", "gpu")
        script = programs.shell_parameters(request | {"asked_elsewhere": False}, changes=True)
        lab.shell("\n".join(script["commands"]).replace(*FAILS_TO_RELEASE))
        id_ = lab.shell(f"squeue -h -t PENDING -n job-{job.token} -o %F").strip()
        assert lab.answer(RUNNER.find, job) == id_
        if cancelled:
            lab.answer(RUNNER.cancel, job)
            search = f"sacct -anXP -S now-30days -E now -s CA --name=job-{job.token} -o jobid"
            eventually(partial(lab.shell, search), 60)
        known = replace(job, id=lab.answer(RUNNER.submit, job))
        assert known.id == id_
        ended = "CANCELLED" if cancelled else "SUCCEEDED"
        eventually(
            lambda known=known, ended=ended: lab.answer(RUNNER.observe, known).phase == ended, 60
        )


@pytest.fixture
def no_submission_releases(monkeypatch):
    whole = programs.shell_parameters

    def cut_short(request, *, changes):
        parameters = whole(request, changes=changes)
        if request["verb"] == "submit":
            lines = [each.replace(*FAILS_TO_RELEASE) for each in parameters["commands"]]
            return parameters | {"commands": lines}
        return parameters

    monkeypatch.setattr(programs, "shell_parameters", cut_short)
    monkeypatch.setattr(polling, "READ_TIMEOUT_SECONDS", 120)


def test_a_job_runs_even_if_no_submission_lived_to_release_it(real_lab, no_submission_releases):
    lab = real_lab
    key = lab.submit(job={"command": "echo once", "queue": "cpu"})
    assert (lab.follow(key).state, lab.logs(key)) == ("SUCCEEDED", "once\n")


def test_a_parked_job_that_was_given_up_is_cancelled(real_lab, no_submission_releases):
    lab = real_lab
    lab.answer(RUNNER.find, lab.submission())
    with lab.silent_after_a_submission():
        operation = lab.submit_in_vain(job={"command": "true", "queue": "gpu", "user": "user1"})
    assert operation.error.reason == "OUTCOME_UNKNOWN"
    assert lab.shell("squeue -h -o %S").startswith("2099")
    lab.follow(operation.idempotency_key, lambda _: not lab.shell("squeue -h"))


def test_a_job_that_was_given_up_after_its_release_is_left_to_run(real_lab):
    lab = real_lab
    job = lab.submission(command="sleep 300", queue="cpu")
    id_ = lab.answer(RUNNER.submit, job)
    lab.answer(RUNNER.release, job)
    assert lab.answer(RUNNER.observe, replace(job, id=id_)).phase in ("PENDING", "RUNNING")
    lab.answer(RUNNER.cancel, job)
    eventually(lambda: not lab.shell("squeue -h"), 60)


def test_without_shared_homes_only_its_user_reads_a_jobs_output():
    storage = {"shared": {"mounts": [{"path": "/data"}]}}
    spec = SPEC | {"users": {}, "storage": storage, "queues": {"cpu": SPEC["queues"]["cpu"]}}
    with closing(Lab(real=True, spec=spec)) as lab:
        lab.answer(RUNNER.find, lab.submission())
        other = "setpriv --reuid=nobody --regid=nogroup --clear-groups"
        lab.shell(f"{other} mkdir -m 777 /data/hpcplane-jobs-ubuntu")
        key = lab.submit(job={"command": "echo private"})
        assert (lab.follow(key).state, lab.logs(key)) == ("SUCCEEDED", "private\n")
        (file,) = lab.shell("find /data -type f").split()
        assert file.startswith("/data/hpcplane-jobs-ubuntu.")
        assert "Permission denied" in lab.shell(f"! {other} cat {file} 2>&1")


def test_without_accounting_an_array_is_followed_and_slurm_follows_the_queues():
    spec = SPEC | {"users": {}, "queues": {"cpu": {"instance_types": ["c5.xlarge"]}}}
    with closing(Lab(real=True, spec=spec)) as lab:
        key = lab.submit(job={"array": "1,5,9", "command": "exit $((HPCPLANE_ARRAY_INDEX == 5))"})
        job = lab.follow(key)
        assert job.counts == {"SUCCEEDED": 2, "FAILED": 1}
        assert job.reason == "1 of 3 indexes failed. Index 5: It exited with code 1."
        assert "accounting_storage/none" in lab.shell("scontrol show config")

        queue = {"instance_types": ["m5.large"], "max_nodes": 1, "priority": 7}
        lab.plane.succeed("add_queue", "lab", name="extra", queue=queue)
        assert lab.follow(lab.submit(job={"queue": "extra", "command": "true"})).exit_code == 0
        assert "PriorityTier=7" in lab.shell("scontrol show partition extra")
        lab.plane.succeed("delete_cluster", "lab")
        lab.plane.now += 60
        lab.plane.cloud.inventory()
        assert lab.slurm.machines == {}
