"""A later release's boot programs and images reach a cluster only through refresh_nodes."""

import base64
import random
import re
import textwrap
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml

from hpcplane import providers
from hpcplane.control.operations import steps
from hpcplane.providers.aws.nodes.boot import program_text
from hpcplane.providers.google.startup import _functions
from tests.control.scene import failure, refusal, request
from tests.providers.aws.nodes.machine import cloud_config, content_of
from tests.safety.busy import DATA, Batch, Ehpc, Pcs
from tests.safety.clouds import GOOGLE, PCS, at, cancelled, dry_run
from tests.safety.test_old_defaults import released

PROVIDERS = Path(providers.__file__).parent
PROGRAMS = sorted(str(path.relative_to(PROVIDERS)) for path in PROVIDERS.rglob("*.sh"))
FIX = "echo the-fix"
on_aws = pytest.mark.parametrize("backend", [Batch, Pcs])


@contextmanager
def later_release(program="aws/nodes/programs/boot.sh", fix=FIX):
    read = Path.read_text

    def with_fix(path, *args, **options):
        return read(path, *args, **options) + (f"{fix}\n" if path == PROVIDERS / program else "")

    def forget():
        program_text.cache_clear()
        _functions.cache_clear()
        steps._contexts.clear()

    try:
        with patch.object(Path, "read_text", with_fix):
            forget()
            yield
    finally:
        forget()


def writes(plane, since):
    return [call for call in plane.cloud.calls[since:] if call.writes and "ssm" not in call.service]


def unpacked(text):
    return text + "".join(map(content_of, yaml.safe_load(cloud_config(text))["write_files"]))


def filler(size):
    """Text that takes about this many bytes once it is compressed and encoded."""
    return base64.b64encode(random.Random(0).randbytes(size * 3 // 4)).decode()


def noise(count):
    """Long words that do not compress."""
    return textwrap.wrap(re.sub(r"\W", "x", filler(900 * count)), 900)


def boot_texts(calls):
    """The user data and startup scripts that these calls gave the cloud."""
    made = (call.params.get("LaunchTemplateData") for call in calls)
    texts = [unpacked(base64.b64decode(data["UserData"]).decode()) for data in made if data]
    return texts or [repr(call.params) for call in calls]


def outdated(plane, name):
    plane.scheduled_drift()
    return plane.cluster(name).outdated


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_changed_program_waits_for_refresh_nodes_in_a_cluster_of_the_first_release(program):
    backend = "google" if "google" in program else "pcs" if "pcs" in program else "batch"
    plane = released(f"boot-{backend}", touched=False)
    assert outdated(plane, "lab")  # The programs have changed since.
    if program.endswith("guard.sh"):  # Only the new defaults use it.
        plane.succeed("update_defaults", "lab")
        plane.pass_time(1800)
    with later_release(program):
        calls = len(plane.cloud.calls)
        assert plane.plan("lab") == plane.drift("lab").findings == []
        plane.apply("lab", plane.cluster("lab").spec)
        plane.succeed("repair_cluster", "lab")
        assert (writes(plane, calls), outdated(plane, "lab")) == ([], True)

        assert dry_run(plane, "refresh_nodes")["changes"]
        plane.succeed("refresh_nodes", "lab")
        assert FIX in "".join(boot_texts(writes(plane, calls)))
        assert not plane.cluster("lab").outdated
        plane.pass_time(1800)
        assert (outdated(plane, "lab"), plane.plan("lab")) == (False, [])
        assert dry_run(plane, "refresh_nodes")["changes"] == []
    with later_release(program, "echo the-next-fix"):  # Now only this program differs.
        assert (outdated(plane, "lab"), plane.cluster("lab").drift.status) == (True, "in_sync")


@pytest.mark.parametrize("backend", ["batch", "pcs"])
def test_one_queue_can_be_refreshed_alone(backend):
    plane = released(f"boot-{backend}", touched=False)
    with later_release():
        before = plane.ids("lab")
        plane.succeed("refresh_nodes", "lab", queues=["mpi"])
        changed = {a for a, id_ in plane.ids("lab").items() if id_ != before[a]}
        assert {address.split(".")[1] for address in changed} == {"mpi"}
        assert outdated(plane, "lab")
    error = refusal(plane, "refresh_nodes", queues=["cpu", "mpj"])
    assert (error.path, "Did you mean mpi?" in error.message) == ("queues.1", True)


@on_aws
def test_the_old_program_stays_until_its_own_inputs_change(backend):
    site = backend(storage=DATA)
    with later_release():
        calls = len(site.cloud.calls)
        site.accepts("refuse", {"max_nodes": 5}, labels={"new": "template"})
        assert {FIX in text for text in boot_texts(writes(site, calls))} == {False}
        calls = len(site.cloud.calls)
        site.succeed("mount_nas", "c", name="e", storage=at("/e"))
        assert {(FIX in t, "/e" in t) for t in boot_texts(writes(site, calls))} == {(True, True)}
        assert not outdated(site, "c")


@on_aws
def test_a_mount_that_was_cancelled_before_the_upgrade_still_arrives(backend):
    site = backend()
    cancelled(site, "mount_nas", "c", name="e", storage=at("/e"))
    with later_release():
        calls = len(site.cloud.calls)
        site.succeed("repair_cluster", "c")
        assert {"/e" in text for text in boot_texts(writes(site, calls))} == {True}
        site.assert_settled()


@on_aws
def test_undoing_a_cancelled_change_keeps_the_old_program(backend):
    site = backend()
    before = site.nodes_config()
    with later_release():
        cancelled(site, "mount_nas", "c", name="e", storage=at("/e"))
        site.apply("c", site.spec)
        assert (site.nodes_config(), outdated(site, "c")) == (before, True)


@pytest.mark.parametrize("backend", ["batch", "pcs", "google"])
@pytest.mark.parametrize("cancel", [False, True])
def test_an_upgrade_during_or_after_an_unfinished_operation_changes_no_node(backend, cancel):
    plane = released(f"boot-{backend}", touched=False)
    spec, calls = plane.cluster("lab").spec | {"description": "new"}, len(plane.cloud.calls)
    key = plane.send(request("apply_cluster", spec=spec)).idempotency_key
    plane.run(until=lambda: plane.operation(key).state == "RUNNING")
    if cancel:
        plane.succeed("cancel_operation", "lab", target=key)
    with later_release(
        "google/startup.sh" if backend == "google" else "aws/nodes/programs/boot.sh"
    ):
        plane.run()
        plane.succeed("repair_cluster", "lab")
        assert FIX not in "".join(boot_texts(writes(plane, calls)))
        assert (plane.plan("lab"), outdated(plane, "lab")) == ([], True)


@on_aws
def test_a_longer_program_refuses_only_what_would_take_it(backend):
    site = backend(storage=DATA)
    with later_release(fix=filler(16_000)):
        site.accepts("refuse", {"max_nodes": 3})
        assert "bytes of user data" in refusal(site, "refresh_nodes", "c").message
        assert "bytes of user data" in refusal(site, "unmount_nas", "c", name="d").message


def test_a_new_cluster_with_too_many_keys_is_refused_with_the_remedy(plane):
    data = (b"\0\0\0\7ssh-rsa" + random.Random(number).randbytes(400) for number in range(30))
    keys = [f"ssh-rsa {base64.b64encode(each).decode()}" for each in data]
    users = {f"user{number}": {"ssh_keys": [key]} for number, key in enumerate(keys)}
    spec = PCS | {"storage": {"home": at("/home")}, "users": users}
    assert "use a directory" in refusal(plane, "create_cluster", spec=spec).message


def test_a_queue_with_too_many_mounts_is_refused():
    mounts = [{"path": f"/{word}", "queues": ["cpu"]} for word in noise(20)]
    error = refusal(Batch(), "mount_nas", "c", name="many", storage={"mounts": mounts})
    assert (error.path, error.reason) == ("spec.queues.cpu", "INVALID_REQUEST")


def test_a_queue_that_is_too_long_does_not_stop_the_refresh_of_another():
    site, script = Batch(), {"url": "https://example.com/a.sh", "arguments": noise(6)}
    site.succeed("add_queue", "c", name="big", queue={"post_install": [script]})
    with later_release(fix=filler(8500)):
        site.succeed("refresh_nodes", "c", queues=["cpu"])
        assert refusal(site, "refresh_nodes", "c", queues=["big"]).path == "spec.queues.big"


def test_nor_does_one_whose_creation_was_cancelled():
    site, script = Batch(), {"url": "https://example.com/a.sh", "arguments": noise(6)}
    cancelled(site, "add_queue", "c", name="big", queue={"post_install": [script]})
    with later_release(fix=filler(8500)):
        site.succeed("update_queue", "c", name="cpu", queue={"max_nodes": 3})
        site.succeed("refresh_nodes", "c", queues=["cpu"])
        assert refusal(site, "update_queue", "c", name="big", queue={}).path == "spec.queues.big"


@pytest.mark.parametrize(
    ("action", "fields"),
    [("refresh_nodes", {}), ("mount_nas", {"name": "d", "storage": at("/d")})],
)
def test_a_longer_program_is_refused_after_a_cancel_too(action, fields):
    site = Batch()
    cancelled(site, "mount_nas", "c", name="d", storage=at("/d"))
    with later_release(fix=filler(16_000)):
        assert "bytes of user data" in refusal(site, action, "c", **fields).message


def test_a_repair_after_a_cancelled_refresh_mends_the_rest_and_sends_no_long_program():
    site = Batch()
    cancelled(site, "refresh_nodes", "c")
    vpc = site.ids("c")["network.vpc"]
    site.aws("ec2").delete_tags(Resources=[vpc], Tags=[{"Key": "Name"}])
    with later_release(fix=filler(16_000)):
        calls = len(site.cloud.calls)
        assert "bytes of user data" in failure(site, "repair_cluster", "c").message
    assert [call.operation for call in writes(site, calls)] == ["CreateTags"]


def test_a_mount_for_one_queue_is_not_refused_for_another_whose_creation_was_cancelled():
    site, script = Batch(), {"url": "https://example.com/a.sh", "arguments": noise(6)}
    cancelled(site, "add_queue", "c", name="big", queue={"post_install": [script]})
    with later_release(fix=filler(8500)):
        mounts = [{"path": "/d", "queues": ["cpu"]}]
        site.succeed("mount_nas", "c", name="d", storage={"mounts": mounts})


def test_on_google_too_a_longer_program_refuses_only_what_would_take_it(plane):
    plane.apply("c", GOOGLE | {"post_install": [{"url": "https://example.com/a.sh"}]})
    with later_release("google/startup.sh", fix="x" * 65_536):
        plane.succeed("update_queue", "c", name="cpu", queue={"max_nodes": 3})
        assert "startup script" in refusal(plane, "refresh_nodes", "c").message


def test_storage_that_is_put_back_does_not_undo_a_refresh():
    site = Pcs(storage=DATA)

    def images():
        return {group.data["amiId"] for group in site.region.all("pcs_node_group")}

    old = images()
    cancelled(site, "unmount_nas", "c", name="d")
    site.region.notes |= {"pcs_image_release": 2}
    site.succeed("refresh_nodes", "c")
    site.succeed("mount_nas", "c", name="d", storage=at("/d"))
    assert images().isdisjoint(old)


def test_a_queue_that_is_gone_or_waits_for_its_jobs_is_not_outdated():
    site = Pcs(storage=DATA)
    site.succeed("add_queue", "c", name="b", queue={"instance_types": [site.large]})
    with later_release():
        assert outdated(site, "c")
        site.succeed("remove_queue", "c", name="b")
        site.succeed("refresh_nodes", "c")
        assert not site.cluster("c").outdated
        site.running_job()
        site.succeed("unmount_nas", "c", name="d", running_jobs="drain")
        site.succeed("refresh_nodes", "c", running_jobs="drain")
        assert not outdated(site, "c")


@on_aws
def test_a_cancelled_refresh_leaves_outdated_as_it_was(backend):
    site = backend()
    cancelled(site, "refresh_nodes", "c")
    assert not outdated(site, "c")
    site.succeed("repair_cluster", "c")
    with later_release():
        assert outdated(site, "c")
        cancelled(site, "refresh_nodes", "c")
        assert site.cluster("c").outdated


@on_aws
@pytest.mark.parametrize("running_jobs", ["refuse", "end"])
def test_a_refresh_takes_the_newest_image_and_ends_no_job(backend, running_jobs):
    def images():
        if backend is Batch:
            return [each.id for each in site.environments()]
        return [each.data["amiId"] for each in site.region.all("pcs_node_group")]

    site = backend()
    job, before = site.running_job(), images()
    assert not outdated(site, "c")
    site.region.notes |= {"batch_image_release": 2, "pcs_image_release": 2}
    assert (outdated(site, "c"), site.plan("c"), site.drift("c").findings) == (True, [], [])
    site.succeed("repair_cluster", "c")
    assert images() == before

    changes = dry_run(site, "refresh_nodes", "c", running_jobs=running_jobs)["changes"]
    effects = {effect for change in changes for effect in change["effects"]}
    assert effects - {"ends_sessions"} == {"replaces_nodes"}
    site.succeed("refresh_nodes", "c", running_jobs=running_jobs)
    site.pass_time(900)
    assert ({*images()} & {*before}, site.state(job)) == (set(), "running")
    site.finish(job)
    site.assert_settled()
    assert (site.state(job), outdated(site, "c")) == ("succeeded", False)


@on_aws
def test_a_cancelled_refresh_is_finished_by_the_next(backend):
    site = backend()
    before = site.nodes_config()
    with later_release():
        cancelled(site, "refresh_nodes", "c")
        assert outdated(site, "c")
        site.succeed("refresh_nodes", "c")
        site.assert_settled()
        assert (site.nodes_config() != before, outdated(site, "c")) == (True, False)


def test_where_nothing_is_newer_a_refresh_changes_nothing():
    site = Ehpc()
    calls = len(site.cloud.calls)
    site.succeed("refresh_nodes", "c")
    assert (writes(site, calls), outdated(site, "c"), site.cluster("c").generation) == (
        [],
        False,
        1,
    )


@on_aws
@pytest.mark.parametrize("how", ["cancel", "drain"])
def test_a_queue_that_returns_before_it_is_gone_keeps_its_image(backend, how):
    queue = {"instance_types": [backend.large], "max_nodes": 2}
    site = backend(queues={"cpu": queue, "other": queue})
    job, before = site.running_job(queue="other"), site.ids("c")
    chosen = site.store.cluster("c").choices["queues"]["other"]
    site.region.notes |= {"batch_image_release": 2, "pcs_image_release": 2}
    if how == "cancel":
        cancelled(site, "remove_queue", "c", name="other", running_jobs="drain")
    else:
        site.succeed("remove_queue", "c", name="other", running_jobs="drain")
    site.succeed("update_queue", "c", name="cpu", queue={"max_nodes": 3})
    site.succeed("add_queue", "c", name="other", queue=queue)
    assert (site.ids("c"), site.state(job)) == (before, "running")
    assert site.store.cluster("c").choices["queues"]["other"] == chosen


def test_a_queue_that_returns_to_another_network_is_chosen_afresh():
    queue = {"instance_types": [Batch.large], "max_nodes": 2}
    site = Batch(queues={"cpu": queue, "other": queue}, network={"zones": ["us-east-1a"]})
    site.running_job(queue="other")
    site.succeed("remove_queue", "c", name="other", running_jobs="drain")
    site.accepts("drain", queues={"cpu": queue}, network={"zones": ["us-east-1a", "us-east-1b"]})
    site.succeed("add_queue", "c", name="other", queue=queue, running_jobs="drain")
    chosen = site.store.cluster("c").choices["queues"]
    assert chosen["other"] == chosen["cpu"]


def test_on_google_a_long_login_script_names_its_field(plane):
    scripts = [{"url": "https://example.com/a.sh", "arguments": ["x" * 1000] * 10}] * 8
    error = refusal(plane, "apply_cluster", spec=GOOGLE | {"post_install": scripts})
    assert [each.path for each in error.all()] == ["spec.post_install", "spec.queues.cpu"]
