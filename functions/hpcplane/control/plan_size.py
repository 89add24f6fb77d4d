"""Keeping a dry run's result within what an item and a function's answer can hold."""

import json
import zlib

from hpcplane.model.base import Json

# Items are stored deflated in 400 KB, which the operation's context and errors share.
_MOST_STORED_BYTES = 200_000
# A function answers with 6 MB at most.
_MOST_BYTES = 2_000_000


def fitted_plan(result: Json) -> Json:
    """Every change stays. If they are too large, some lose their fields, and say so."""
    text = json.dumps(result).encode()
    if len(text) <= _MOST_BYTES and len(zlib.compress(text)) <= _MOST_STORED_BYTES:
        return result
    room, changes = _MOST_STORED_BYTES, []
    for change in result["changes"]:
        size = len(json.dumps(change["fields"]))
        if size <= room or not change["fields"]:
            room -= size
            changes.append(change)
        else:
            note = {"name": f"({len(change['fields'])} fields)", "before": None}
            changes.append({**change, "fields": [{**note, "after": "(too long to show)"}]})
    return {**result, "changes": changes, "truncated": True}
