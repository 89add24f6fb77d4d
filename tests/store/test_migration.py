"""The first release recorded no owners. Its objects gain them, and until then no data goes."""

import json
from dataclasses import replace
from unittest.mock import patch

import pytest

from hpcplane.control.ownership.migration import migrate
from hpcplane.store.items import ObjectItem
from hpcplane.store.objects import Objects
from hpcplane.store.store import decode
from hpcplane.store.table import Write
from tests.control.scene import HOME, NETWORK, SCRATCH, build, refusal
from tests.safety.clouds import cancelled, dry_run, file_system, in_cloud, listed, open_lustre
from tests.safety.test_data_owners import ehpc_by_hand
from tests.store.fixtures.generate import FIXTURES, read
from tests.support.plane import Plane
from tests.support.workflows import Killed
from tests.trust.life import CLUSTER

FILES = sorted(FIXTURES.glob("format-1/clusters/*.json"))


def opened(file):
    plane = Plane()
    for row in read(file):
        plane.table.commit([Write(row.key, None, row)])
    return plane


def run(plane):
    return plane.invoke("sweep", lambda services, _: migrate(services), None)


def owners(plane):
    rows = (row for row in plane.table.rows() if row.key[1].startswith(ObjectItem.sort))
    items = (decode(ObjectItem, row) for row in rows)
    return {(item.kind, item.id): (item.owner.uid, item.retained) for item in items}


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_each_object_gains_its_owner_although_it_is_interrupted_again_and_again(file):
    plane, writes = opened(file), []
    released = {row.key: row.body for row in plane.table.rows()}
    uid = plane.store.cluster(CLUSTER).uid
    held = (i for record in plane.store.records(CLUSTER, uid).values() for i in record.live())
    expected = {(i.kind, i.id): (uid, i.retain) for i in held if i.owned}

    def interrupt(made, proceed):
        writes.extend([made] * made.writes)
        if made.writes and len(writes) % 5 == 0:
            if len(writes) % 2:
                proceed()
            raise Killed
        return proceed()

    plane.interceptors.append(interrupt)
    for _ in range(len(expected)):
        plane.sweep()
    assert len(writes) >= 5
    assert (run(plane), owners(plane)) == (True, expected)
    assert {key: plane.table.get(key).body for key in released} == released


def as_the_release_left_it(plane):
    """Without the items and fields that it did not write."""
    for row in list(plane.table.rows()):
        body = json.loads(row.body)
        is_new = row.key[1].startswith(("OBJECT", "PART#", "CHORE#retained", "SETTLED#"))
        if is_new or (row.key[1].startswith("ALIAS") and body["address"] == "spec"):
            plane.table.commit([Write(row.key, row.revision, None, delete=True)])
        elif body.pop("named_ids", None) is not None:
            plane.table.commit([Write(row.key, row.revision, replace(row, body=json.dumps(body)))])


def test_data_that_only_an_unmigrated_spec_names_is_not_deleted():
    plane, scratch = Plane(), {**SCRATCH, "type": "lustre"}
    plane.apply("net", {"network": NETWORK})
    guest = {"network": {"from_cluster": "net"}}
    plane.apply("lab", {**guest, "storage": {"d": scratch}})
    open_lustre(plane, "lab", "d")
    named = {**scratch, "retain": True, "existing_id": file_system(plane, "d")}
    cancelled(plane, "apply_cluster", "b", spec={**guest, "storage": {"d": named}})
    as_the_release_left_it(plane)
    assert refusal(plane, "delete_cluster").reason == "STORAGE_IN_USE"


def test_what_it_retained_stays_listed_with_its_network_until_it_is_gone():
    plane = Plane()
    build(plane, storage={"home": {**HOME, "type": "lustre"}})
    (home,) = plane.succeed("delete_cluster", "lab").result["retained"]
    as_the_release_left_it(plane)
    assert listed(plane) == in_cloud(plane)
    plane.pass_time(600)
    plane.aws("fsx").delete_file_system(FileSystemId=home)
    plane.pass_time(3600)
    assert home not in listed(plane)
    assert listed(plane) == in_cloud(plane) != set()


def test_a_record_that_cannot_be_read_raises_the_alarm_and_holds_up_no_other_cluster():
    plane = Plane()
    build(plane, "other")
    build(plane, storage={"d": SCRATCH})
    row = next(iter(plane.table.query("CLUSTER#other", "RESOURCE#")))
    plane.table.commit([Write(row.key, row.revision, replace(row, format=2))])
    plane.succeed("delete_cluster", "lab")
    assert ("TimersFailing", 1) in plane.metrics


def test_nor_does_a_deleted_cluster_that_cannot_be_read():
    plane = Plane()
    build(plane, storage={"home": HOME})
    plane.succeed("delete_cluster", "lab")
    as_the_release_left_it(plane)
    (row,) = plane.table.query("CLUSTER#lab", "TOMBSTONE#")
    plane.table.commit([Write(row.key, row.revision, replace(row, format=2))])
    assert (run(plane), ("TimersFailing", 1) in plane.metrics) == (True, True)


@pytest.mark.parametrize("first", ["a", "b"])
def test_what_two_clusters_imported_outlives_the_first_to_go(first):
    plane = Plane()
    source = ehpc_by_hand(plane)
    plane.succeed("import_cluster", "a", source=source)
    with patch.object(Objects, "require_free"):  # That release did not ask.
        plane.succeed("import_cluster", "b", source=source)
    as_the_release_left_it(plane)
    assert {c["action"] for c in dry_run(plane, "delete_cluster", first)["changes"]} == {"retain"}
    plane.succeed("delete_cluster", first)
    assert plane.cluster(first) is None
    assert plane.drift("b" if first == "a" else "a").findings == []
