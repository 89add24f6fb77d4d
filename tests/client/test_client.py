from itertools import islice

import pytest

from hpcplane.client import OperationError, RefusedError, StackError
from hpcplane.model.base import timestamp
from hpcplane.store.items import PublishedEvent
from tests.client.desk import Desk, drift, failure

CREATE = {"action": "create_cluster", "cluster": "lab", "spec": {}}
ADD = {"action": "add_queue", "cluster": "lab", "name": "gpu"}
CHECK = {"action": "check_drift", "cluster": "lab"}


@pytest.fixture
def desk():
    return Desk()


def test_nothing_is_sent_unless_every_request_is_valid(desk):
    with pytest.raises(RefusedError):
        desk.client().submit_all([CREATE, {**ADD, "name": "Bad"}])
    assert desk.queue == desk.taken == []


def test_a_request_with_no_key_gets_a_fresh_valid_one_each_time(desk):
    request = {**ADD, "cluster": "a" * 63}
    first, second = desk.client().submit_all([request, request])
    assert first.idempotency_key != second.idempotency_key
    assert first.state == second.state == "SUCCEEDED"


def test_a_key_prefix_makes_a_second_run_start_nothing(desk):
    requests = [ADD, {**ADD, "action": "remove_queue"}, ADD, {**ADD, "idempotency_key": "mine"}]
    first = desk.client().submit_all(requests, key_prefix="r" * 100)
    assert desk.client().submit_all(requests, key_prefix="r" * 100) == first
    assert len(desk.taken) == 4
    assert first[-1].idempotency_key == "mine"


@pytest.mark.parametrize("prefix", ["", "a b", "r" * 101])
def test_a_bad_key_prefix_is_refused(desk, prefix):
    with pytest.raises(RefusedError, match="key prefix"):
        desk.client().submit_all([ADD], key_prefix=prefix)


@pytest.mark.parametrize("wait", [True, False])
def test_a_reused_key_gives_the_rejection_and_not_the_first_operation(desk, wait):
    client = desk.client()
    first = client.submit({**CREATE, "idempotency_key": "k"})
    assert client.submit({**ADD, "idempotency_key": "k"}, wait=wait).error.reason == "KEY_REUSED"
    assert client.status("k") == first


def test_a_drift_check_does_not_overtake_the_changes_around_it(desk):
    create, add, check, later = desk.client().submit_all([CREATE, ADD, CHECK, ADD])
    assert create.create_time == add.create_time
    assert add.end_time < check.create_time < check.end_time < later.create_time


@pytest.mark.parametrize(("timeout", "advice"), [(5, "--wait"), (None, "dead-letters list")])
def test_waiting_for_a_message_that_never_arrives_ends(desk, timeout, advice):
    with pytest.raises(StackError, match=advice):
        desk.client(sleep=desk.idle, timeout_seconds=timeout).submit(ADD)


def test_a_plan_assumes_only_the_earlier_changes_of_the_same_cluster(desk):
    keyed = {**CREATE, "idempotency_key": "mine"}
    desk.client().plan(keyed, {**CREATE, "cluster": "other"}, CHECK, ADD)
    assert [(sent.dry_run, sent.assume) for sent in desk.taken] == [
        (True, []),
        (True, []),
        (True, [CREATE]),
    ]
    assert desk.store.operation("mine") is None


def test_only_what_failed_is_retried_and_under_a_new_key(desk):
    desk.endings["add_queue"] = [failure("QUOTA_EXCEEDED")]
    client = desk.client()
    failed = client.submit({**ADD, "idempotency_key": "k"})
    again = client.retry("k")
    assert client.history("lab") == [again, failed]
    assert desk.taken[1].as_sent() == {**ADD, "idempotency_key": again.idempotency_key}
    with pytest.raises(RefusedError, match="is SUCCEEDED"):
        client.retry(again.idempotency_key)


def test_cancel_finds_the_cluster_of_its_target(desk):
    target = desk.client().submit(ADD, wait=False)
    desk.client().cancel(target.idempotency_key)
    assert target.state == "RUNNING"
    assert (desk.taken[1].cluster, desk.taken[1].target) == ("lab", target.idempotency_key)


def test_repair_is_sent_only_when_there_is_drift(desk):
    desk.endings["check_drift"] = [drift(), drift("network.vpc"), drift()]
    assert not desk.client().drift("lab", repair=True).drifted
    assert not desk.client().drift("lab", repair=True).drifted
    actions = ["check_drift", "check_drift", "repair_cluster", "check_drift"]
    assert [sent.action for sent in desk.taken] == actions


def test_a_failed_check_raises_and_is_never_taken_for_no_drift(desk):
    desk.endings["check_drift"] = [failure("NOT_FOUND")]
    with pytest.raises(OperationError) as raised:
        desk.client().drift("lab")
    assert raised.value.error.reason == "NOT_FOUND"


def test_following_events_gives_each_once_even_if_the_index_lags(desk):
    def event(cluster, sequence, age):
        time, detail = timestamp(desk.now - age), {"cluster": cluster, "sequence": sequence}
        return PublishedEvent(**detail, time=time, publish_time=time, detail_type="", detail=detail)

    desk.put(event("lab", 1, 7200), event("lab", 2, 60), event("lab", 4, 1), event("other", 9, 1))
    late = [event("lab", 5, 0), event("lab", 3, 5)]
    client = desk.client(sleep=lambda seconds: desk.put(late.pop()))
    followed = islice(client.events("lab", follow=True), 4)
    assert [one["detail"]["sequence"] for one in followed] == [2, 4, 3, 5]
