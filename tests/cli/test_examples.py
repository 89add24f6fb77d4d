"""The examples and the manual, through the commands and the whole control plane."""

import re
from pathlib import Path

# In an order in which each can follow the last, with the reason of those that must fail here.
EXAMPLES = {
    "create-cluster.json": None,
    "put-job-template.json": None,
    "submit-job.json": None,
    "cancel-job.json": None,
    "remove-job-template.json": None,
    "add-queue.json": None,
    "update-queue.json": None,
    "mount-nas.json": None,
    "check-drift.json": None,
    "cancel-operation.json": "ALREADY_ENDED",
    "unmount-nas.json": None,
    "remove-queue.json": None,
    "apply-cluster.yaml": None,
    "repair-cluster.json": None,
    "update-defaults.json": None,
    "refresh-nodes.json": None,
    "clean-up.json": None,
    "delete-cluster.json": None,
    "minimal.json": None,
    "import-cluster.json": "NOT_FOUND",  # A fresh sandbox has no hand-made queue.
}


def test_every_example_is_carried_out(hpcplane, plane):
    files = [f"events/{name}" for name in EXAMPLES]
    operations = hpcplane("submit", *files, "--json").json
    reasons = [operation["error"] and operation["error"]["reason"] for operation in operations]
    assert dict(zip(EXAMPLES, reasons, strict=True)) == EXAMPLES
    assert [cluster["name"] for cluster in hpcplane("list", "--json").json] == ["tiny"]
    (kept,) = hpcplane("retained", "--json").json
    assert kept["id"] in hpcplane("retained").out
    assert kept["id"] in hpcplane("status", "genomics-delete-1").out
    assert "tiny apply_cluster SUCCEEDED" in hpcplane("events").out


def test_plan_builds_each_file_on_those_before_it_and_makes_nothing(hpcplane, plane):
    ran = hpcplane("plan", "events/create-cluster.json", "events/add-queue.json", "--json")
    addresses = [change["address"] for change in ran.json["changes"]]
    assert addresses.count("network.vpc") == addresses.count("queues.gpu.job_queue") == 1
    assert hpcplane("list", "--json").json == []


def test_the_manuals_python_example_runs(plane):
    page = Path("docs/how-to/integrate.md").read_text()
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(code, {})
    assert set(plane.cluster("genomics").outputs["queues"]) == {"cpu", "small"}
