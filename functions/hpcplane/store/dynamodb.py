"""The table on DynamoDB."""

import random
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from botocore.exceptions import ClientError

from hpcplane.model.base import Json
from hpcplane.store.table import ANY_REVISION, ConflictError, Key, Row, Write

INDEX = "listing"

# Small bodies stay readable in the console. Large ones are deflated to fit an item's 400 KB.
_DEFLATE_ABOVE_BYTES = 32 * 1024
# Deflate sees repeats only within 32 KB, and a pipeline repeats whole templates further apart.
_XZ_ABOVE_BYTES = 256 * 1024
_XZ_MAGIC = b"\xfd7zXZ"
# Transactions that check the same item conflict even if neither writes it. They take milliseconds.
_COLLISION_TRIES = 8
_TRANSIENT = frozenset({"TransactionConflict", "ThrottlingError", "ProvisionedThroughputExceeded"})


class DynamoTable:
    def __init__(self, client: Any, name: str) -> None:
        self._client = client
        self._name = name
        self._one_transaction = threading.Lock()

    def get(self, key: Key) -> Row | None:
        found = self._client.get_item(TableName=self._name, Key=_key(key), ConsistentRead=True)
        return _row(found["Item"]) if "Item" in found else None

    def query(self, partition: str, prefix: str, *, newest_first: bool = False) -> Iterator[Row]:
        return self._rows(
            KeyConditionExpression="pk = :pk AND begins_with(sk, :prefix)",
            ExpressionAttributeValues={":pk": {"S": partition}, ":prefix": {"S": prefix}},
            ScanIndexForward=not newest_first,
            ConsistentRead=True,
        )

    def listed(self, listing: str, after: str = "", until: str = "") -> Iterator[Row]:
        if after >= (until or "~"):
            return iter(())  # DynamoDB rejects a lower bound above the upper one.
        # Listing keys are printable ASCII, so these bounds lie outside all of them.
        rows = self._rows(
            IndexName=INDEX,
            KeyConditionExpression="listing_pk = :pk AND listing_sk BETWEEN :after AND :until",
            ExpressionAttributeValues={
                ":pk": {"S": listing},
                ":after": {"S": after or " "},
                ":until": {"S": until or "~"},
            },
        )
        return (row for row in rows if row.listing != (listing, after))

    def commit(self, writes: Sequence[Write]) -> None:
        for attempt in range(_COLLISION_TRIES):
            try:
                return self._send(writes)
            except ClientError as error:
                codes = {error.response["Error"]["Code"].removesuffix("Exception")}
                codes |= {r.get("Code") for r in error.response.get("CancellationReasons", [])}
                if "ConditionalCheckFailed" in codes:
                    raise ConflictError from error
                if not codes & _TRANSIENT or attempt == _COLLISION_TRIES - 1:
                    raise
            time.sleep(random.uniform(0, 0.02 * 2**attempt))
        return None

    def _send(self, writes: Sequence[Write]) -> None:
        actions = [self._action(write) for write in writes]
        if len(writes) == 1 and writes[0].row:
            self._client.put_item(**actions[0]["Put"])
        else:
            with self._one_transaction:
                self._client.transact_write_items(TransactItems=actions)

    def _action(self, write: Write) -> Json:
        action: Json = {"TableName": self._name}
        if write.expected != ANY_REVISION:
            # Our own revision passes too, so that the SDK may resend a put whose answer was lost.
            allowed = {":expected": write.expected, ":own": write.row and write.row.revision}
            values = {name: {"S": value} for name, value in allowed.items() if value}
            terms = [f"revision = {name}" for name in values]
            terms += ["attribute_not_exists(pk)"] if write.expected is None else []
            action["ConditionExpression"] = " OR ".join(terms)
            if values:
                action["ExpressionAttributeValues"] = values
        if write.row:
            return {"Put": {**action, "Item": _item(write.row)}}
        return {"Delete" if write.delete else "ConditionCheck": {**action, "Key": _key(write.key)}}

    def _rows(self, **query: Any) -> Iterator[Row]:
        for page in self._client.get_paginator("query").paginate(TableName=self._name, **query):
            yield from map(_row, page["Items"])


def _key(key: Key) -> Json:
    return {"pk": {"S": key[0]}, "sk": {"S": key[1]}}


def _item(row: Row) -> Json:
    encoded = row.body.encode()
    large = len(encoded) > _DEFLATE_ABOVE_BYTES
    item = {
        **_key(row.key),
        "format": {"N": str(row.format)},
        "revision": {"S": row.revision},
        "body": {"B": _packed(encoded)} if large else {"S": row.body},
    }
    if row.listing:
        item |= {"listing_pk": {"S": row.listing[0]}, "listing_sk": {"S": row.listing[1]}}
    if row.expire_time:
        item["expire_time"] = {"N": str(row.expire_time)}
    return item


def _packed(body: bytes) -> bytes:
    deflated = zlib.compress(body)
    if len(deflated) <= _XZ_ABOVE_BYTES:
        return deflated
    import lzma  # Seldom needed, and some Pythons are built without it.

    return lzma.compress(body, preset=2)


def _unpacked(body: bytes) -> bytes:
    if not body.startswith(_XZ_MAGIC):
        return zlib.decompress(body)
    import lzma

    return lzma.decompress(body)


def _row(item: Json) -> Row:
    body = item["body"]
    listing = (item["listing_pk"]["S"], item["listing_sk"]["S"]) if "listing_pk" in item else None
    return Row(
        key=(item["pk"]["S"], item["sk"]["S"]),
        format=int(item["format"]["N"]),
        revision=item["revision"]["S"],
        body=body["S"] if "S" in body else _unpacked(body["B"]).decode(),
        listing=listing,
        expire_time=int(item["expire_time"]["N"]) if "expire_time" in item else None,
    )
