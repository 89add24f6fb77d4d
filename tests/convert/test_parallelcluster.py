import json

import pytest

from hpcplane.convert.parallelcluster.queues import has_local_nvme
from hpcplane.sandbox.cloud.aws.ec2.catalog import instance_types
from tests.convert.samples import converted, error_paths, paths, sample, to_fill
from tests.support.plane import Plane

SLURM = sample("slurm.yaml")
VPC = "vpc-0123456789abcdef0"
HEAD, NODES = "subnet-0aaaaaaaaaaaaaaa1", "subnet-0bbbbbbbbbbbbbbb2"
GENERAL = "Scheduling.SlurmQueues.0"


def one_queue(*resources, queue=None, **top):
    queues = [{"Name": "work", "ComputeResources": resources, **(queue or {})}]
    return json.dumps({"Scheduling": {"Scheduler": "slurm", "SlurmQueues": queues}, **top})


def spec_of(result):
    return result.requests[0]["spec"]


def test_a_slurm_cluster_is_carried_over():
    result = converted(SLURM, vpc_id=VPC)
    spot = {"capacity": {"type": "spot"}, "subnet_ids": [NODES]}
    assert spec_of(result) == {
        "provider": "aws",
        "region": "us-east-1",
        "scheduler": {
            "type": "slurm",
            "default_queue": "general",
            "idle_time": "15m",
            "settings": {"MaxArraySize": "5000"},
        },
        "labels": {"Project": "tides 22.10"},
        "network": {"existing": {"vpc_id": VPC, "subnet_ids": [HEAD, NODES]}},
        "storage": {
            "apps": {
                "type": "nfs",
                "existing_id": "fs-0ddddddddddddddd4",
                "mounts": [{"path": "/apps"}],
            },
            "work": {
                "type": "lustre",
                "size_gib": 4800,
                "retain": False,
                "s3_link": "s3://tide-gauges/raw",
                "mounts": [{"path": "/work"}],
            },
            "home": {"type": "nfs", "mounts": [{"path": "/home"}]},
        },
        "login": {
            "instance_type": "m6i.xlarge",
            "services": [{"port": 22, "source_cidrs": ["198.51.100.0/24"]}],
        },
        "post_install": [
            {
                "url": "https://example.org/login.sh",
                "arguments": ["--release", "22.10", "--db-password", "hunter2"],
                "roles": ["login"],
            }
        ],
        "access": {"s3": [{"prefix": "s3://tide-gauges/raw/", "mode": "write"}]},
        "queues": {
            "general": {
                "instance_types": ["c6i.2xlarge", "r6i.2xlarge"],
                "min_nodes": 1,
                "max_nodes": 12,
                **spot,
            },
            "general-gpu": {
                "instance_types": ["g5.2xlarge"],
                "max_nodes": 1,
                "scratch": "/scratch",
                **spot,
            },
            "mpi": {
                "instance_types": ["c6i.32xlarge"],
                "max_nodes": 10,
                "capacity": {"type": "reserved", "reservation": "cr-0cccccccccccccc03"},
                "interconnect": "rdma",
                "subnet_ids": [NODES],
                "root_disk": {"type": "gp2", "size_gib": 120},
            },
        },
    }
    assert paths(result, "dropped") == [
        "Image.Os",
        "Tags.1.Key",
        "Tags.1.Value",
        "HeadNode.Ssh.KeyName",
        "HeadNode.LocalStorage.RootVolume.Size",
        "Scheduling.SlurmSettings.CustomSlurmSettings.1.SlurmdTimeout",
        f"{GENERAL}.ComputeResources.2.SpotPrice",
        "Scheduling.SlurmQueues.1.ComputeSettings.LocalStorage.RootVolume.Iops",
        "SharedStorage.1.FsxLustreSettings.DeploymentType",
    ]
    assert error_paths(result) == set()


def test_a_batch_cluster_is_carried_over_with_its_placeholders_named():
    result = converted(sample("batch.yaml"))
    assert spec_of(result)["queues"] == {
        "nightly-runs": {
            "instance_types": ["c5.2xlarge", "m5.4xlarge"],
            "min_nodes": 2,
            "max_vcpus": 128,
            "capacity": {"type": "spot"},
            "subnet_ids": ["${SUBNET}"],
        }
    }
    assert error_paths(result) == to_fill(result) != set()


@pytest.mark.parametrize("name", ["slurm.yaml", "batch.yaml", "director.json"])
def test_with_a_new_network_the_cluster_is_made_in_an_empty_account(name):
    result = converted(sample(name), name, new_network=True, cluster="lab")
    plane = Plane()
    assert plane.submit(result.requests[0]).error is None
    assert plane.cluster("lab").outputs["queues"].keys() == spec_of(result)["queues"].keys()


@pytest.mark.parametrize(
    "mark",
    [
        *("<subnet-id>", "${SUBNET}", "$SUBNET", "{{ ids[0] }}", "{SUBNET}", "@SUBNET@"),
        *("%SUBNET%", "subnet-xxxxxxxx", "SUBNETID", "REPLACE_ME", '${split(": ", ids)[0]}'),
    ],
)
def test_a_placeholder_is_kept_and_reported_with_its_line(mark):
    result = converted(SLURM.replace(HEAD, mark), vpc_id=VPC)
    target = "spec.network.existing.subnet_ids.0"
    (warning,) = (each for each in result.warnings if each.target == target)
    assert (warning.kind, warning.path, warning.line) == (
        "fill_in",
        "HeadNode.Networking.SubnetId",
        12,
    )
    assert spec_of(result)["network"]["existing"]["subnet_ids"][0] == mark
    assert error_paths(result) == {target}


def test_a_placeholder_does_not_hide_what_the_back_end_would_refuse():
    result = converted(SLURM.replace("MaxCount: 1\n", "MaxCount: ${GPUS}\n"))
    assert "spec.queues.general-gpu.max_nodes" in to_fill(result)
    assert "Tags.1.Value" in paths(result, "dropped")


def test_a_wrong_value_is_kept_and_named_and_not_guessed():
    result = converted(one_queue({"InstanceType": "c5.large", "MaxCount": "ten"}))
    assert paths(result, "invalid") == [f"{GENERAL}.ComputeResources.0.MaxCount"]


def test_alternative_types_are_cut_to_the_node_groups_that_pcs_allows():
    types = [{"InstanceType": f"{f}.{s}"} for f in ("c5", "m5", "r5", "c6i") for s in "abc"]
    result = converted(one_queue({"Instances": types, "MaxCount": 50}))
    assert len(spec_of(result)["queues"]["work"]["instance_types"]) == 9
    assert len(paths(result, "dropped")) == 3


def test_a_corporate_setting_comes_along_without_its_passwords():
    network = {
        "SecurityGroups": ["sg-0123456789abcdef0"],
        "Proxy": {"HttpProxyAddress": "http://nodes:hunter2@proxy.example.org:3128"},
    }
    key = "11111111-2222-3333-4444-555555555555"
    start = {"OnNodeStart": {"Sequence": [{"Script": "s3://site/early.sh"}]}}
    text = one_queue(
        {"InstanceType": "c5.large"},
        queue={"Networking": {"SubnetIds": [NODES], **network}, "CustomActions": start},
        HeadNode={"InstanceType": "t3.large"},
        LoginNodes={"Pools": [{"Count": 2, "Networking": {"SubnetIds": [HEAD], **network}}]},
        SharedStorage=[
            {"MountDir": "/home", "StorageType": "Ebs", "EbsSettings": {"KmsKeyId": key}},
            {"MountDir": "/zfs", "StorageType": "FsxOpenZfs", "Name": "zfs"},
        ],
        DirectoryService={
            "DomainName": "corp.example.org",
            "DomainAddr": "ldap://one.example.org:389, two.example.org",
            "DomainReadOnlyUser": "cn=reader",
            "PasswordSecretArn": "hunter2",
            "AdditionalSssdConfigs": {"ldap_default_authtok": "hunter2"},
        },
    )
    result = converted(text, vpc_id=VPC)
    spec = spec_of(result)
    assert "hunter2" not in repr(result)
    assert spec["network"]["proxy"] == "http://proxy.example.org:3128"
    assert spec["network"]["existing"]["security_group_ids"] == network["SecurityGroups"]
    assert (spec["kms_key"], spec["login"], len(spec["storage"])) == (key, {"count": 2}, 2)
    assert spec["queues"]["work"]["pre_install"] == [{"url": "s3://site/early.sh"}]
    assert spec["directory"]["servers"] == ["ldaps://one.example.org", "ldaps://two.example.org"]
    assert spec["directory"]["base_dn"] == "dc=corp,dc=example,dc=org"
    assert "HeadNode.InstanceType" in paths(result, "dropped")
    assert error_paths(result) == to_fill(result)


def test_a_name_promises_local_disks_only_where_ec2_has_them():
    promised = [data for name, data in instance_types().items() if has_local_nvme(name)]
    assert len(promised) > 200
    assert [d["InstanceType"] for d in promised if not d["InstanceStorageSupported"]] == []
