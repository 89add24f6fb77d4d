"""Each fault fails its own check and no other, and the cluster is still deleted."""

import pytest

from hpcplane.sandbox.cloud.calls import ApiError
from hpcplane.sandbox.cloud.faults import Faults
from hpcplane.selftest.report import hidden

DENIAL = (
    "User: arn:aws:sts::123456789012:assumed-role/step/jo@example.com is not authorized. "
    "Encoded authorization failure message: c2VjcmV0-x"
)


def fails_only(account, check, backend="aws-batch"):
    ran = account.selftest(backend)
    assert (ran.code, ran.json["passed"], ran.named("failed")) == (1, False, [check])
    assert (ran.json["leftovers"], account.left(), account.clusters()) == ([], [], [])
    for part in ("call", "answer", "assumption"):
        assert f"{part.title()}: {ran[check][part]}" in ran[check]["detail"]
    return ran


def test_a_full_quota_fails_the_plan_and_nothing_is_made(account):
    account.plane.cloud.set_faults(Faults(quotas={"vpcs": 0}))
    ran = fails_only(account, "plan")
    assert "quotas have room" in ran["plan"]["assumption"]
    assert (len(ran.named("skipped")), ran.named("passed")) == (11, [])


def test_a_denied_call_fails_the_create_and_is_quoted_without_the_account(account):
    account.refuse("CreateNatGateway", "UnauthorizedOperation", DENIAL)
    ran = fails_only(account, "create")
    assert ran["create"]["call"] == "ec2:CreateNatGateway, for the create_cluster request"
    assert "UnauthorizedOperation: User: arn:aws:sts::<account>:" in ran["create"]["answer"]
    assert "role may make this call" in ran["create"]["assumption"]
    assert not any(text in ran.out + ran.err for text in ("123456789012", "jo@", "c2Vj"))
    assert ran.named("passed") == ["plan", "delete", "leftovers"]
    assert ran["repair"]["detail"] == "The check create failed."


def test_an_invalid_compute_environment_fails_the_create(account):
    account.plane.cloud.set_faults(Faults(invalid_environments=99))
    assert "compute_environment" in fails_only(account, "create")["create"]["answer"]


@pytest.mark.slow
def test_a_cloud_that_changes_what_it_was_given_fails_the_repeat(account):
    def other_priority(call, proceed):
        answer = proceed()
        for queue in answer["jobQueues"] if created() else ():
            queue["priority"] += 1
        return answer

    def created():
        return any(cluster.state == "READY" for cluster in account.client().list())

    account.answer("DescribeJobQueues", other_priority)
    ran = account.selftest()
    assert ran.named("failed")[0] == "repeat"
    assert "update queues.first.job_queue" in ran["repeat"]["answer"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "operation"), [("aws-batch", "CreateJobQueue"), ("aws-pcs", "CreateQueue")]
)
def test_a_refused_second_queue_fails_add_queue(account, backend, operation):
    def only_one(call, proceed):
        if "second" in str(call.params):
            raise ApiError("AccessDeniedException", "No more queues.", 403)
        return proceed()

    account.answer(operation, only_one)
    assert operation in fails_only(account, "add_queue", backend)["add_queue"]["call"]


def test_a_refused_mount_target_fails_mount_storage_and_the_file_system_goes(account):
    account.refuse("CreateMountTarget", "UnsupportedAvailabilityZone", "Not in this zone.")
    ran = fails_only(account, "mount_storage")
    assert "Not in this zone" in ran["mount_storage"]["answer"]


def test_a_refused_job_fails_write_job_and_drift_is_still_checked(account):
    account.refuse("SubmitJob", "ClientException", "No jobs today.")
    ran = fails_only(account, "write_job")
    assert ran["write_job"]["call"].startswith("batch:SubmitJob")
    assert (ran.named("skipped"), ran["repair"]["state"]) == (["read_job"], "passed")


@pytest.mark.slow
def test_a_resource_that_changes_by_itself_fails_no_drift(account):
    def retag():
        tags = [{"Key": "selftest", "Value": "other"}]
        account.plane.aws("ec2").create_tags(Resources=[account.holds("vpc")[0].id], Tags=tags)

    account.once(lambda: account.holds("job"), retag)
    ran = fails_only(account, "no_drift")
    assert "network.vpc.tags" in ran["no_drift"]["answer"]


@pytest.mark.slow
def test_a_resource_that_the_stack_cannot_read_fails_no_drift(account):
    def deny_until_the_delete():
        account.once(
            account.is_deleting, account.refuse("DescribeAddresses", "UnauthorizedOperation")
        )

    account.once(lambda: account.holds("job"), deny_until_the_delete)
    check = account.selftest()["no_drift"]
    assert (check["state"], check["assumption"]) == ("failed", "The stack can read every resource.")
    assert "ec2:DescribeAddresses answered UnauthorizedOperation" in check["answer"]


def test_a_change_that_the_stack_is_not_shown_fails_drift(account):
    def as_before(call, proceed):
        answer = proceed()
        for queue in answer["jobQueues"]:
            if queue["jobQueueName"].endswith("second") and account.holds("job"):
                queue["state"] = "ENABLED"
        return answer

    restore = account.answer("DescribeJobQueues", as_before)
    account.once(account.is_deleting, restore)
    ran = fails_only(account, "drift")
    assert ran["drift"]["answer"] == "The status is in_sync."


@pytest.mark.slow
def test_a_refused_repair_fails_repair(account):
    account.once(
        lambda: account.holds("slurm_job"),
        lambda: account.refuse("CreateQueue", "AccessDeniedException"),
    )
    assert fails_only(account, "repair", "aws-pcs")["repair"]["call"].startswith("pcs:CreateQueue")


@pytest.mark.slow
def test_a_repair_that_the_user_cannot_see_fails_repair(account):
    account.answer("DescribeJobQueues", lambda *_: {"jobQueues": []}, to_user=True)
    assert "still shows" in fails_only(account, "repair")["repair"]["answer"]


@pytest.mark.slow
def test_a_refused_delete_is_reported_with_what_is_left_and_can_be_finished(account):
    allow = account.refuse("DeleteFileSystem", "AccessDeniedException")
    ran = account.selftest()
    assert ran.named("failed") == ["delete", "leftovers"]
    assert ran["delete"]["call"].startswith("efs:DeleteFileSystem")
    left = {each["id"] for each in ran.json["leftovers"]}
    assert {account.holds("file_system")[0].id, *account.clusters()} <= left
    allow()
    again = account.enter("--clean-up", "--yes", "--json")
    assert (again.code, again.named("passed")) == (0, ["clean_up", "clean_up_leftovers"])
    assert account.left() == []


@pytest.mark.slow
def test_a_delete_that_fails_once_fails_its_check_and_leaves_nothing(account):
    def has_failed():
        history = (o for name in account.clusters() for o in account.client().history(name))
        return any(operation.state == "FAILED" for operation in history)

    account.once(has_failed, account.refuse("DeleteVpc", "UnauthorizedOperation"))
    assert fails_only(account, "delete")["delete"]["answer"].endswith("deleted the cluster.")


def stray_volume(account):
    tags = [{"Key": "hpcplane:cluster", "Value": account.clusters()[0]}]
    where = {"AvailabilityZone": "us-east-1a", "Size": 1}
    tagged = [{"ResourceType": "volume", "Tags": tags}]
    return account.plane.aws("ec2").create_volume(**where, TagSpecifications=tagged)


def test_an_object_that_the_stack_does_not_know_fails_leftovers(account):
    made = []
    account.plane.aws("ec2").create_vpc(CidrBlock="10.9.0.0/16")
    account.once(account.clusters, lambda: made.append(stray_volume(account)))
    ran = account.selftest()
    assert (ran.code, ran.named("failed")) == (1, ["leftovers"])
    volume = {"backend": "aws-batch", "kind": "volume", "id": made[0]["VolumeId"]}
    assert ran.json["leftovers"] == [volume]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["aws-batch", "aws-pcs"])
def test_the_search_sees_every_kind_that_a_cluster_has(account, backend):
    """Whoever adds a kind to the smallest cluster must add it to the search, or to these."""
    parts = ("mount_target", "pcs_node_group", "pcs_queue")

    def refuse_deletes(call, proceed):
        if call.operation.startswith("Delete") and account.is_deleting():
            raise ApiError("AccessDeniedException", "No.", 403)
        return proceed()

    account.plane.cloud.interceptors.append(refuse_deletes)
    reported = {each["id"] for each in account.selftest(backend).json["leftovers"]}
    held = {hidden(id_) for type_, id_ in account.left() if type_ not in parts}
    assert len(held) > 15
    assert held - reported == set()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "operation", "code"),
    [
        ("alibaba-ehpc", "DeleteFileSystem", "Forbidden.RAM"),
        ("google", "DeleteInstance", "PERMISSION_DENIED"),
    ],
)
def test_storage_that_stays_in_another_cloud_is_found(account, tmp_path, backend, operation, code):
    account.sign_in(backend, tmp_path)
    account.refuse(operation, code)
    ran = account.selftest(backend)
    assert ran.named("failed") == ["delete", "leftovers"]
    assert operation.lower() in ran["delete"]["call"].lower().replace("_", "")
    assert [each["kind"] for each in ran.json["leftovers"]].count("file system") == 2
    assert "projects/sandbox" not in ran.out + ran.err


@pytest.mark.slow
def test_a_service_account_that_stays_is_found(account, tmp_path):
    account.sign_in("google", tmp_path)
    account.refuse("DeleteServiceAccount", "PERMISSION_DENIED")
    ran = account.selftest("google")
    assert "service account" in [each["kind"] for each in ran.json["leftovers"]]
    assert "@sandbox" not in ran.out + ran.err


@pytest.mark.slow
def test_checks_that_the_user_has_no_rights_for_are_skipped(account):
    account.refuse("UpdateJobQueue", "AccessDeniedException", DENIAL, to_user=True)
    account.refuse("DescribeFileSystems", "AccessDeniedException", to_user=True)
    ran = account.selftest()
    assert ran.named("skipped")[2:] == ["drift", "repair", "leftovers"]
    assert "UpdateJobQueue" in ran["drift"]["detail"]
    assert "DescribeFileSystems" in ran["leftovers"]["detail"]
    assert (ran.code, "123456789012" in ran.out) == (0, False)


@pytest.mark.slow
def test_an_empty_search_of_another_account_does_not_pass(account, monkeypatch):
    cloud = account.plane.cloud
    monkeypatch.setattr(account.plane, "aws", lambda *where: cloud.client(*where, "210987654321"))
    assert account.selftest().named("skipped")[2:] == ["drift", "repair", "leftovers"]


@pytest.mark.slow
def test_a_bad_token_of_the_users_own_is_not_blamed_on_the_cloud(account):
    account.refuse("DescribeFileSystems", "UnrecognizedClientException", "Bad.", to_user=True)
    report = account.selftest()
    assert (report.named("failed"), report.named("skipped")[-1]) == ([], "leftovers")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "operation", "to_user"),
    [
        ("drift", "UpdateJobQueue", True),
        ("leftovers", "DescribeVolumes", True),
        ("leftovers", "DescribeComputeEnvironments", False),
    ],
)
def test_a_refusal_that_is_not_about_the_users_rights_is_no_skip(
    account, check, operation, to_user
):
    def refuse():
        account.refuse(operation, "ClientException", "Not so.", to_user=to_user)

    if to_user:
        refuse()
    else:
        account.once(lambda: account.holds("job") and not account.clusters(), refuse)
    assert "Not so" in fails_only(account, check)[check]["answer"]


@pytest.mark.slow
def test_a_leftover_is_not_forgotten_when_a_later_search_is_throttled(account):
    def twice_only(call, proceed):
        calls.append(call)
        if len(calls) > 2:
            raise ApiError("RequestLimitExceeded", "Slow down.", 503)
        return proceed()

    calls = []
    account.once(account.clusters, lambda: stray_volume(account))
    account.answer("DescribeVolumes", twice_only, to_user=True)
    ran = account.selftest()
    assert (ran.code, [each["kind"] for each in ran.json["leftovers"]]) == (1, ["volume"])


@pytest.mark.slow
def test_an_object_that_takes_minutes_to_go_is_no_leftover(account):
    def slowly(call, proceed):
        seen.append(account.plane.now)
        tags = [{"Key": "hpcplane:cluster", "Value": call.params["Filters"][0]["Values"][0]}]
        volume = {"VolumeId": "vol-1", "State": "deleting", "Tags": tags}
        return {"Volumes": [volume] if len(seen) < 2 or seen[-1] - seen[1] < 400 else []}

    seen = []
    account.answer("DescribeVolumes", slowly, to_user=True)
    assert account.selftest()["leftovers"]["state"] == "passed"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("arn:aws:iam::123456789012:role/a", "arn:aws:iam::<account>:role/a"),
        ("arn%3Aaws%3Aiam%3A%3A123456789012%3Arole", "arn%3Aaws%3Aiam%3A%3A<account>%3Arole"),
        ("logs_123456789012.", "logs_<account>."),
        ("acs:ram::1234567890123456:role/a", "acs:ram::<account>:role/a"),
        ("GET projects/my-lab/global/networks", "GET projects/<project>/global/networks"),
        ("not used in project my-lab.", "not used in project <project>."),
        ("sa@my-lab.iam.gserviceaccount.com may not", "<address> may not"),
        ("arn:aws:iam::123456789012:user/a/jo.doe is", "arn:aws:iam::<account>:user/<user> is"),
        ("and AROAABCDEFGHIJKLMNOPQ:jo.doe has 1", "and <principal> has 1"),
        ("subnet-0a123456789012bcd", "subnet-0a123456789012bcd"),
    ],
)
def test_accounts_are_hidden_and_ids_are_not(text, shown):
    assert hidden(text) == shown
