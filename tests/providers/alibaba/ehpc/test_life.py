"""An E-HPC cluster's life on the strict cloud."""

import json

from tests.providers.alibaba.ehpc.console import (
    IMAGE,
    OTHER_ZONE,
    ZONE,
    Console,
    findings,
    held,
    sent,
    spec,
    storage,
)
from tests.providers.asking import examples


def request(action, **fields):
    return {"action": action, "cluster": "demo", **fields}


def left(plane):
    return [item.type for item in plane.cloud.inventory()]


def test_the_reference_cluster_goes_through_its_examples(plane):
    create, add, update, check, repair, delete = examples("alibaba-ehpc")

    def result(example):
        operation = plane.submit(example)
        assert operation.state == "SUCCEEDED", operation.error
        return operation.result

    outputs = result(create)["outputs"]
    writes = [call.operation for call in plane.cloud.calls if call.writes]
    assert writes.index("CreateAccessRule") < writes.index("CreateCluster")
    assert [item.data["CidrBlock"] for item in held(plane, "vswitch")] == ["10.0.0.0/24"]
    assert sent(plane, "CreateAccessRule")[0]["SourceCidrIp"] == "10.0.0.0/8"
    (made,) = sent(plane, "CreateCluster")
    assert made["Manager"]["Scheduler"] == {"Type": "SLURM", "Version": "22.05.8"}
    node = made["Manager"]["ManagerNode"]
    assert node["InstanceType"] == "ecs.c6.xlarge"
    assert node["SystemDisk"] == {"Category": "cloud_essd", "Size": 40, "Level": "PL0"}
    assert {(s["MountDirectory"], s["MountOptions"]) for s in made["SharedStorages"]} == {
        (path, "-t nfs -o vers=3,nolock,proto=tcp,noresvport")
        for path in ("/home", "/opt", "/ehpcdata")
    }
    (login,) = held(plane, "ehpc_addon")
    assert [s["NetworkACL"][0]["Port"] for s in login.data["ServicesSpec"]] == [22, 12016, 12011]
    assert outputs["login"]["address"] == login.data["ResourcesSpec"]["EipResource"]["EipAddress"]

    result(add)
    mpi = result(update)["outputs"]["queues"]["mpi"]["id"]
    (queue,) = [item.data for item in held(plane, "ehpc_queue") if item.id == mpi]
    strategies = [node["SpotStrategy"] for node in queue["ComputeNodes"]]
    assert strategies == ["SpotAsPriceGo"] * 2 + ["NoSpot"] * 2
    assert (queue["MaxCount"], queue["InterConnect"]) == (32, "eRDMA")
    assert not result(check)["drift"]["drifted"]
    Console(plane).update_queue(mpi, MaxCount=3)
    assert [(f.field, f.actual) for f in plane.drift("reference").findings] == [("max_nodes", 3)]
    result(repair)
    assert plane.drift("reference").findings == []
    assert outputs["storage"]["shared"]["file_system_id"] in str(result(delete)["retained"])
    assert left(plane) == ["alibaba_file_system"]


def test_the_smallest_spec_gets_storage_credentials_and_a_way_out(plane):
    smallest = {"provider": "alibaba", "region": "cn-hangzhou", "queues": {"cpu": {}}}
    outputs = plane.apply("demo", smallest).result["outputs"]
    assert outputs["storage"]["(system)"]["mounts"] == ["/home", "/opt"]
    assert held(plane, "file_system")[0].data["EncryptType"] == 1
    assert len(held(plane, "key_pair")) == len(held(plane, "snat_entry")) == 1
    assert held(plane, "ehpc_cluster")[0].data["EnableScaleOut"]
    assert plane.plan("demo") == []

    plane.succeed(
        "add_queue", "demo", name="v100", queue={"instance_types": ["ecs.gn6v-c8g1.2xlarge"]}
    )
    zones = {item.id: item.data["ZoneId"] for item in held(plane, "vswitch")}
    assert [zones[id_] for id_ in sent(plane, "CreateQueue")[-1]["Queue"]["VSwitchIds"]] == [
        OTHER_ZONE
    ]
    plane.succeed("delete_cluster", "demo")
    assert left(plane) == ["alibaba_file_system"]


def test_a_spec_with_only_shared_fields_runs_and_its_storage_moves_on(plane):
    shared = spec(
        network={"zones": [ZONE]},
        login={"instance_type": "ecs.c7.large"},
        storage={"home": storage("/home", "/opt", retain=True)},
        queues={"a-very-long-queue-name": {"instance_types": ["ecs.c7.4xlarge"], "min_nodes": 1}},
    )
    outputs = plane.apply("demo", shared).result["outputs"]
    assert len(outputs["queues"]["a-very-long-queue-name"]["name"]) == 15
    rules = [rule for call in sent(plane, "AuthorizeSecurityGroup") for rule in call["Permissions"]]
    assert [rule["SourceCidrIp"] for rule in rules] == ["10.0.0.0/16"]
    plane.succeed("delete_cluster", "demo")

    kept = outputs["storage"]["home"]["file_system_id"]
    plane.apply("next", spec(storage={"home": storage("/home", retain=True, existing_id=kept)}))
    mounts = sent(plane, "CreateCluster")[-1]["SharedStorages"]
    assert {(m["MountDirectory"], m["FileSystemId"]) for m in mounts} == {
        ("/home", kept),
        ("/opt", kept),
    }


def test_a_later_change_keeps_protection_and_does_not_replace_the_login_node(plane):
    script = {"url": "https://example.com/setup.sh", "arguments": ["a b", "$(id)"]}
    ssh = {"port": 22, "source_cidrs": ["198.51.100.0/24"]}
    first = spec(deletion_protection=True, post_install=[script], login={"services": [ssh]})
    plane.apply("demo", first)
    ids = plane.ids("demo")
    ssh["source_cidrs"] = ["192.0.2.0/24"]
    plane.apply("demo", {**first, "scheduler": {"idle_time": "1h"}, "labels": {"team": "cfd"}})
    (cluster,) = held(plane, "ehpc_cluster")
    assert (cluster.data["DeletionProtection"], cluster.data["IdleInterval"]) == (True, 60)
    assert cluster.data["ClusterCustomConfiguration"]["Args"] == "'a b' '$(id)'"
    assert plane.ids("demo") == ids
    group = ids["network.security_group"]
    described = Console(plane).call("ecs", "DescribeSecurityGroupAttribute", SecurityGroupId=group)
    assert [r["SourceCidrIp"] for r in described["Permissions"]["Permission"]] == ["192.0.2.0/24"]
    assert findings(plane.submit(request("delete_cluster")))[0][0] == "DELETION_PROTECTED"


def test_what_the_cluster_was_made_with_cannot_change(plane):
    plane.apply("demo", spec(storage={"home": storage("/home")}))
    changed = spec(
        scheduler={"version": "23.02"},
        network={"zones": [OTHER_ZONE], "internet": "none"},
        alibaba={"ehpc": {"manager": {"instance_type": "ecs.g7.xlarge"}}},
    )
    paths = ("network.zones", "scheduler.version", "storage", "alibaba.ehpc.manager")
    refusal = plane.submit(request("apply_cluster", spec=changed))
    assert findings(refusal) == [("IMMUTABLE_FIELD", f"spec.{path}") for path in paths]


def test_what_the_cloud_lacks_is_reported_together_and_nothing_is_made(plane):
    console = Console(plane)
    theirs, _ = console.file_system(console.network(), tags=None)
    before = left(plane)
    wrong = spec(
        network={"zones": [ZONE]},
        storage={"a": {"existing_id": theirs}, "b": {"existing_id": "0123456789"}},
        login={"instance_type": "ecs.zz9.large"},
        queues={"gpu": {"instance_types": ["ecs.gn6v-c8g1.2xlarge"]}},
        applications=[{"name": "doom"}, {"name": "mpich", "version": "9"}],
    )
    assert findings(plane.submit(request("create_cluster", spec=wrong))) == [
        ("NOT_ALLOWED", "spec.storage.a.existing_id"),
        ("NOT_FOUND", "spec.storage.b.existing_id"),
        ("INVALID_REQUEST", "spec.login.instance_type"),
        ("INVALID_REQUEST", "spec.queues.gpu.instance_types.0"),
        ("INVALID_REQUEST", "spec.applications.0.name"),
        ("INVALID_REQUEST", "spec.applications.1.version"),
    ]
    assert left(plane) == before


def test_an_existing_network_and_file_system_are_used_and_left(plane):
    console = Console(plane)
    network = console.network()
    id_, domain = console.file_system(network)
    before = left(plane)
    home = storage("/home", retain=True, existing_id=id_)
    plane.apply("demo", spec(network={"existing": network}, storage={"home": home}))
    assert sent(plane, "CreateCluster")[0]["SharedStorages"][0]["MountTargetDomain"] == domain
    plane.succeed("delete_cluster", "demo")
    assert left(plane) == before


def test_jobs_of_others_hold_their_queue_their_mounts_and_the_cluster(plane):
    entries = {"home": storage("/home"), "data": storage("/data", retain=True)}
    plane.apply("demo", spec(storage=entries, queues={"cpu": {"min_nodes": 1}}))
    job = Console(plane).run_job(plane.ids("demo")["queues.cpu.queue"])
    for refused in (
        request("remove_queue", name="cpu"),
        request("unmount_nas", name="data"),
        request("delete_cluster"),
    ):
        assert {reason for reason, _ in findings(plane.submit(refused))} == {"JOBS_RUNNING"}
    plane.succeed("remove_queue", "demo", name="cpu", running_jobs="drain")
    plane.pass_time(600)
    assert len(held(plane, "ehpc_queue")) == 1
    plane.cloud.end_job(job)
    plane.pass_time(900)
    assert held(plane, "ehpc_queue") == []


def test_a_queue_or_login_node_made_by_hand_is_not_taken_over(plane):
    id_, console = plane.apply("demo", spec()).result["outputs"]["cluster_id"], Console(plane)
    console.call("ehpc", "CreateQueue", ClusterId=id_, Queue={"QueueName": "theirs"})
    nodes = {"EcsResources": [{"InstanceType": "ecs.c6.xlarge", "ImageId": IMAGE}]}
    login = {"AddonName": "Login", "AddonVersion": "1.0", "ServicesSpec": "[]"}
    console.call("ehpc", "InstallAddon", ClusterId=id_, ResourcesSpec=json.dumps(nodes), **login)
    clash = spec(queues={"cpu": {}, "theirs": {}}, login={})
    assert findings(plane.submit(request("apply_cluster", spec=clash))) == [
        ("NAME_TAKEN", "spec.queues.theirs"),
        ("NAME_TAKEN", "spec.login"),
    ]

    console.run_job(f"{id_}:cpu")
    plane.succeed("remove_queue", "demo", name="cpu", running_jobs="drain")
    plane.succeed("add_queue", "demo", name="cpu", queue={})
    assert [call["Queue"]["QueueName"] for call in sent(plane, "CreateQueue")] == ["cpu", "theirs"]


def test_a_cluster_that_fails_to_start_is_replaced_under_a_new_key(plane):
    def deactivate(made, proceed):
        if made.operation == "CreateCluster" and not held(plane, "ehpc_cluster"):
            made.params["SharedStorages"][0]["MountTargetDomain"] = "nowhere"
        return proceed()

    plane.interceptors.append(deactivate)
    failed = plane.submit(request("create_cluster", spec=spec(deletion_protection=True)))
    assert findings(failed) == [("RESOURCE_FAILED", "spec")]
    larger = {"ehpc": {"manager": {"instance_type": "ecs.g7.xlarge"}}}
    plane.succeed("create_cluster", "demo", spec=spec(alibaba=larger))
    assert [item.data["ClusterStatus"] for item in held(plane, "ehpc_cluster")] == ["running"]


def test_a_lost_home_mount_is_not_mended_by_replacing_the_cluster(plane):
    plane.apply("demo", spec(storage={"home": storage("/home")}))
    ids, console = plane.ids("demo"), Console(plane)
    console.delete_mount_targets(ids["storage.home.file_system"])
    plane.now += 900
    refusal = plane.submit(request("repair_cluster"))
    assert refusal.error.reason == "RESOURCE_FAILED"
    assert plane.ids("demo")["cluster.ehpc"] == ids["cluster.ehpc"]

    assert f"Delete {ids['cluster.ehpc']} in the console and repair" in refusal.error.message
    console.call("ehpc", "DeleteCluster", 600, ClusterId=ids["cluster.ehpc"])
    plane.succeed("repair_cluster", "demo")
    assert plane.ids("demo")["storage.home.file_system"] == ids["storage.home.file_system"]


def test_delete_gets_through_with_a_subscription_manager_that_has_stopped(plane):
    manager = {"manager": {"subscription": {"months": 12}}}
    plane.apply("demo", spec(storage={"home": storage("/home")}, alibaba={"ehpc": manager}))
    region = plane.cloud.world.region("1234567890123456", "cn-hangzhou")
    region.all("alibaba_ehpc_cluster")[0].data["ClusterStatus"] = "exception"
    plane.succeed("delete_cluster", "demo")
    assert left(plane) == []


def test_a_create_that_is_cancelled_halfway_can_be_deleted(plane):
    create = request("create_cluster", spec=spec(storage={"home": storage("/home")}))
    key = plane.send(create).idempotency_key
    plane.run(until=lambda: held(plane, "ehpc_cluster"))
    plane.succeed("cancel_operation", "demo", target=key)
    plane.succeed("delete_cluster", "demo")
    assert left(plane) == []
    assert len(sent(plane, "DeleteCluster")) < 40
