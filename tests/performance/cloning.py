"""Copying one Region's clusters, in the table and in the cloud, to another Region."""

import hashlib
import re
from dataclasses import replace

from hpcplane.sandbox.cloud.world import Resource
from tests.support.plane import ACCOUNT


def clone_region(plane, names, source, target):
    """The clusters' names hold the Region's, so that the copies get names of their own."""
    uids = [plane.store.cluster(name).uid for name in names]
    swaps = {uid: hashlib.sha256(f"{uid}{target}".encode()).hexdigest()[:12] for uid in uids}
    swaps[source] = target
    pattern, copies = re.compile(f"{source}|[0-9a-f]{{12,}}"), {}

    def copied(value):
        if isinstance(value, str):
            return pattern.sub(lambda found: swaps.get(found[0], found[0]), value)
        if isinstance(value, dict):
            return {copied(key): copied(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple | set):
            return type(value)(map(copied, value))
        if isinstance(value, Resource):
            if value not in copies:  # Noted first, since resources refer to each other.
                copies[value] = replace(value)
                vars(copies[value]).update(copied(vars(value)))
            return copies[value]
        return value

    home = plane.cloud.world.region(ACCOUNT, source)
    plane.cloud.world.region(ACCOUNT, target).resources = copied(home.resources)
    for by_id in home.iam.resources.values():
        by_id.update(copied({k: v for k, v in by_id.items() if any(uid in k for uid in uids)}))
    for name in names:
        for row in plane.table.partitions[f"CLUSTER#{name}"].values():
            key = copied(row.key)
            copy = replace(row, key=key, body=copied(row.body), listing=copied(row.listing))
            plane.table.partitions[key[0]][key[1]] = copy
    return copied(names)
