"""The smallest cluster of each back end that makes storage, and looks at it from the cloud."""

import pytest

from hpcplane.client import Client
from hpcplane.store import views
from tests.control.scene import CPU, NETWORK, request

BATCH = {"network": NETWORK, "queues": {"cpu": CPU}}
PCS = {**BATCH, "scheduler": {"type": "slurm"}}
ALIBABA = {"provider": "alibaba", "region": "cn-hangzhou"}
EHPC = {**ALIBABA, "network": {"internet": "none"}, "queues": {"cpu": {}}}
GOOGLE = {"provider": "google", "region": "us-central1", "queues": {"cpu": {}}}

on_each_cloud = pytest.mark.parametrize(
    "base", [BATCH, PCS, EHPC, GOOGLE], ids=["batch", "pcs", "ehpc", "google"]
)


def at(path, **fields):
    return {"mounts": [{"path": path}], **fields}


def open_lustre(plane, cluster, name):
    """What an owner does by hand to share it with the whole network."""
    group = plane.ids(cluster)[f"storage.{name}.lustre_security_group"]
    plane.aws("ec2").authorize_security_group_ingress(
        GroupId=group, IpProtocol="tcp", FromPort=988, ToPort=1023, CidrIp="10.0.0.0/16"
    )


def file_system(plane, name, cluster="lab"):
    return plane.ids(cluster)[f"storage.{name}.file_system"]


def in_cloud(plane, *types):
    return {item.id for item in plane.cloud.inventory() if item.type.endswith(types or "")}


def listed(plane):
    """All that `retained` names."""
    return {id_ for each in views.list_retained(plane.store) for id_ in (each.id, *each.left_with)}


def cancelled(plane, action, cluster="lab", *, when=None, **fields):
    """Send a request, and cancel it once it has begun, or at `when()`."""
    key = plane.send(request(action, cluster, **fields)).idempotency_key
    plane.run(until=when or (lambda: plane.operation(key).state == "RUNNING"))
    plane.succeed("cancel_operation", cluster, target=key)
    return key


def dry_run(plane, action, cluster="lab", **fields):
    return plane.submit(request(action, cluster, dry_run=True, **fields)).result


def client_of(plane):
    return Client(
        parts=(plane.store, lambda body, group: plane.send(body)),
        sleep=lambda seconds: plane.pass_time(max(seconds, 5)),
        clock=plane.clock,
    )
