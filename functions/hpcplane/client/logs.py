"""The functions' log lines about one operation."""

import json
from collections.abc import Iterator

from hpcplane.client.stack import Stack
from hpcplane.model.base import Json, epoch_seconds, timestamp
from hpcplane.model.status import Operation

# A function logs a little before it stores the operation, and a little after it ends it.
_MARGIN_SECONDS = 300


def read_logs(stack: Stack, operation: Operation) -> list[Json]:
    """Each line as the JSON object that was logged, with its `time` added. Oldest first."""
    key = operation.idempotency_key
    window = {"startTime": int(epoch_seconds(operation.create_time) - _MARGIN_SECONDS) * 1000}
    if operation.end_time:
        window["endTime"] = int(epoch_seconds(operation.end_time) + _MARGIN_SECONDS) * 1000
    search = stack.aws("logs").get_paginator("filter_log_events")
    groups = stack.outputs.get("LogGroupNames") or stack.output("LogGroupName")
    lines = [
        {**line, "time": timestamp(event["timestamp"] / 1000)}
        for group in groups.split(",")
        for page in search.paginate(logGroupName=group.strip(), filterPattern=f'"{key}"', **window)
        for event in page["events"]
        for line in _objects(event["message"])
        if line.get("idempotency_key") == key
    ]
    return sorted(lines, key=lambda line: line["time"])


def _objects(message: str) -> Iterator[Json]:
    for text in message.split("\n"):
        try:
            line = json.loads(text)
        except ValueError:
            continue  # Lambda's own START and REPORT lines.
        if isinstance(line, dict):
            yield line
