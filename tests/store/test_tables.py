"""One contract for both tables, so that what passes on the one in memory holds on DynamoDB."""

import itertools
import json
import random
from dataclasses import replace

import boto3
import pytest
from botocore.exceptions import ClientError
from botocore.stub import Stubber
from moto import mock_aws

from hpcplane.store.dynamodb import DynamoTable
from hpcplane.store.items import FORMAT, LaneHead
from hpcplane.store.store import NewerFormatError, Store
from hpcplane.store.table import ANY_REVISION, MOST_WRITES, ConflictError, Row, Write
from tests.infra.stack import resources
from tests.support.memory_table import MemoryTable

A, B = ("p", "a"), ("p", "b")
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def client():
    with mock_aws():
        yield boto3.client("dynamodb")


@pytest.fixture
def dynamo(client):
    """With the keys and the index of the shipped template."""
    shipped, name = resources()["Table"]["Properties"], f"table-{next(NUMBERS)}"
    parts = ("BillingMode", "AttributeDefinitions", "KeySchema", "GlobalSecondaryIndexes")
    client.create_table(TableName=name, **{part: shipped[part] for part in parts})
    yield DynamoTable(client, name)
    client.delete_table(TableName=name)


@pytest.fixture(params=["memory", "dynamo"])
def table(request):
    return MemoryTable() if request.param == "memory" else request.getfixturevalue("dynamo")


def row(key, revision="r1", **fields):
    return Row(**{"key": key, "format": 1, "revision": revision, "body": "{}", **fields})


def put(key, revision="r1", expected=None, **fields):
    return Write(key, expected, row(key, revision, **fields))


def sort_keys(rows):
    return [found.key[1] for found in rows]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"body": '{"by": "Zoë 🧬"}', "listing": ("DUE", "1"), "expire_time": 2_000_000_000},
        {"body": json.dumps([f"queues.q{n}.job_queue" for n in range(30_000)])},
    ],
    ids=["bare", "full", "over-400-KB"],
)
def test_a_row_comes_back_as_it_was_put(table, fields):
    assert table.get(A) is None
    table.commit([put(A, **fields)])
    assert table.get(A) == row(A, **fields)


@pytest.mark.parametrize("alone", [True, False], ids=["alone", "with-another"])
@pytest.mark.parametrize("kind", ["put", "delete", "check"])
@pytest.mark.parametrize("stored", [None, "r1"])
def test_a_write_happens_only_on_the_expected_revision_and_then_all_do(table, stored, kind, alone):
    if stored:
        table.commit([put(A)])

    def commit(expected):
        write = Write(A, expected, row(A, "r2") if kind == "put" else None, kind == "delete")
        table.commit([write] if alone else [put(B), write])

    for wrong in {None, "r0", "r1"} - {stored}:
        with pytest.raises(ConflictError):
            commit(wrong)
        assert list(table.query("p", "a")) == ([row(A)] if stored else [])
        assert table.get(B) is None
    commit(stored)
    left = {"put": "r2", "delete": None, "check": stored}[kind]
    assert table.get(A) == (left and row(A, left))
    assert (table.get(B) is None) == alone


def test_any_revision_puts_and_deletes_whatever_is_there(table):
    for revision in ("r1", "r2"):
        table.commit([put(A, revision, ANY_REVISION)])
        assert table.get(A).revision == revision
    for _ in range(2):
        table.commit([Write(A, ANY_REVISION, delete=True)])
        assert table.get(A) is None


def test_a_transaction_takes_each_item_once_and_a_hundred_at_most(table):
    many = [put(("p", f"x{n}")) for n in range(MOST_WRITES + 1)]
    for writes in ([put(A), put(A)], many):
        with pytest.raises((AssertionError, ClientError)):
            table.commit(writes)
    table.commit(many[1:])
    assert len(list(table.query("p", "x"))) == MOST_WRITES


def test_a_query_gives_one_partitions_rows_with_the_prefix_in_order(table):
    keys = [("p", "x#2"), ("p", "x#10"), ("p", "x#B"), ("p", "x#a"), ("p", "y#1"), ("q", "x#1")]
    table.commit([put(key) for key in keys])
    assert sort_keys(table.query("p", "x#")) == ["x#10", "x#2", "x#B", "x#a"]
    assert sort_keys(table.query("p", "x#", newest_first=True)) == ["x#a", "x#B", "x#2", "x#10"]
    assert sort_keys(table.query("absent", "x#")) == []


def test_a_query_reads_past_the_first_page(table):
    keys = [("p", f"x{n:02}") for n in range(45)]
    table.commit([put(key, body="x" * 30_000) for key in keys])
    assert [found.key for found in table.query("p", "x")] == keys


@pytest.mark.parametrize(
    ("after", "until", "found"),
    [
        ("", "", "cba"),
        ("1", "", "ba"),
        ("", "2", "cb"),
        ("1", "2", "b"),
        ("2", "2", ""),
        ("3", "1", ""),
    ],
)
def test_a_listing_runs_from_after_one_key_up_to_another(table, after, until, found):
    listings = {"a": ("DUE", "3"), "b": ("DUE", "2"), "c": ("DUE", "1"), "d": ("FLEET", "2")}
    table.commit([put(("p", name), listing=listings.get(name)) for name in "abcde"])
    assert sort_keys(table.listed("DUE", after, until)) == list(found)


def test_a_row_leaves_its_listing_when_it_is_rewritten_or_deleted(table):
    table.commit([put(A, listing=("DUE", "1")), put(B, listing=("DUE", "2"))])
    table.commit([put(A, "r2", "r1"), Write(B, "r1", delete=True)])
    assert list(table.listed("DUE")) == []


def test_an_item_that_was_deleted_and_made_again_is_not_the_one_that_was_read(table):
    store = Store(table)
    store.transaction().put(LaneHead(cluster="lab")).commit()
    stale = store.head("lab")
    store.transaction().delete(store.head("lab")).commit()
    store.transaction().put(LaneHead(cluster="lab")).commit()
    with pytest.raises(ConflictError):
        store.transaction().check(stale).commit()


def test_a_later_releases_fields_are_kept_and_its_format_is_refused(table):
    store, key = Store(table), LaneHead(cluster="lab").key
    table.commit([put(key, body='{"cluster": "lab", "later": 1}')])
    store.transaction().put(store.head("lab")).commit()
    assert json.loads(table.get(key).body)["later"] == 1
    table.commit([Write(key, ANY_REVISION, replace(table.get(key), format=FORMAT + 1))])
    with pytest.raises(NewerFormatError, match="Upgrade"):
        store.head("lab")


def test_the_sdk_may_resend_a_put_whose_answer_was_lost(dynamo):
    dynamo.commit([put(A)])
    dynamo.commit([put(A)])
    assert dynamo.get(A) == row(A)


@pytest.mark.parametrize(
    ("codes", "raised"),
    [
        (["TransactionConflict", "ThrottlingError"], None),
        (["TransactionConflict", "ConditionalCheckFailed"], ConflictError),
        (["ValidationError"], ClientError),
        (["TransactionConflict"] * 8, ClientError),
    ],
)
def test_only_a_collision_is_sent_again_and_not_for_ever(client, monkeypatch, codes, raised):
    monkeypatch.setattr(random, "uniform", lambda low, high: 0)
    with Stubber(client) as stub:
        for code in codes:
            reasons = {"CancellationReasons": [{"Code": "None"}, {"Code": code}]}
            stub.add_client_error(
                "transact_write_items", "TransactionCanceledException", modeled_fields=reasons
            )
        if raised:
            with pytest.raises(raised):
                DynamoTable(client, "table").commit([put(A), put(B)])
        else:
            stub.add_response("transact_write_items", {})
            DynamoTable(client, "table").commit([put(A), put(B)])
        stub.assert_no_pending_responses()
