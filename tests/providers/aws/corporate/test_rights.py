"""A request gains no right by naming a role, a policy, a bucket or a repository."""

import json
from dataclasses import replace

import pytest

from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.nodes.identity import choose_boundary
from tests.backends.aws.batch import allowed_bucket
from tests.backends.aws.drift import items
from tests.providers.aws.batch.hand_made import HandMade
from tests.providers.aws.batch.test_roles import allows
from tests.providers.aws.pcs.hand_made import TRUST
from tests.support.plane import ACCOUNT, REGION, Plane

IAM = f"arn:aws:iam::{ACCOUNT}"
STRANGER = "999999999999"
READ_ONLY, ADMIN = (f"arn:aws:iam::aws:policy/{n}Access" for n in ("ReadOnly", "Administrator"))
UNTAGGED = {"aws:ResourceTag/hpcplane:allow": None}
THEIRS = {"aws:ResourceAccount": STRANGER}


def make_profile(client, name, path="/", role="AWSPCS-nodes", **fields):
    iam = client("iam")
    made = iam.create_instance_profile(InstanceProfileName=name, Path=path, **fields)
    if role:
        iam.create_role(RoleName=role, AssumeRolePolicyDocument=json.dumps({"Statement": [TRUST]}))
        iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=role)
    return made["InstanceProfile"]["Arn"]


@pytest.mark.parametrize("listed", [None, "", f"{IAM}:instance-profile/hpc-*, {READ_ONLY}"])
def test_a_profile_or_policy_off_the_list_is_refused(either, listed):
    if listed is not None:
        either.settings.update(ALLOWED_INSTANCE_PROFILES=listed, ALLOWED_POLICIES=listed)
    profile = {"instance_profile": make_profile(either.client, "admin")}
    assert either.findings(iam=profile) == {"iam.instance_profile": "NOT_ALLOWED"}
    assert either.findings(iam={"policies": [ADMIN]}) == {"iam.policies.0": "NOT_ALLOWED"}


def test_a_listed_path_cannot_be_put_before_another_name(batch):
    batch.settings["ALLOWED_INSTANCE_PROFILES"] = f"{IAM}:instance-profile/hpc/*"
    batch.settings["ALLOWED_POLICIES"] = f"{IAM}:policy/hpc/*"
    make_profile(batch.client, "admin")
    everything = {"Statement": {"Effect": "Allow", "Action": "*", "Resource": "*"}}
    batch.client("iam").create_policy(PolicyName="admin", PolicyDocument=json.dumps(everything))
    iam = {
        "instance_profile": f"{IAM}:instance-profile/hpc/admin",
        "policies": [f"{IAM}:policy/hpc/admin"],
    }
    assert {*batch.findings(iam=iam).values()} == {"NOT_FOUND"}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"Tags": [{"Key": "hpcplane:uid", "Value": "f" * 12}]}, "belongs to a cluster"),
        ({"role": None}, "holds no role"),
        ({"role": "nodes"}, "Start its name with AWSPCS"),
    ],
)
def test_a_listed_profile_that_will_not_do_is_refused(slurm, fields, words):
    slurm.settings["ALLOWED_INSTANCE_PROFILES"] = "*"
    (error,) = slurm.errors(iam={"instance_profile": make_profile(slurm.client, "p", **fields)})
    assert words in error.message


def test_listed_policies_are_attached_until_they_leave_the_list(either):
    either.settings["ALLOWED_POLICIES"] = f"other, {READ_ONLY}"
    fields = {"iam": {"policies": [READ_ONLY]}, "access": {}}
    roles = [r for r in either.resources(**fields).values() if r.kind == "aws.role"]
    assert {tuple(role.properties["attached"]) for role in roles} == {(READ_ONLY,)}
    before = either.design(**fields)
    either.settings["ALLOWED_POLICIES"] = ""
    assert either.findings(before, **fields) == {"iam.policies.0": "NOT_ALLOWED"}


def test_a_given_profile_is_used_and_never_changed():
    plane = Plane(page_size=None, settings={"ALLOWED_INSTANCE_PROFILES": "*/theirs"})
    theirs = HandMade(plane.cloud, lambda: setattr(plane, "now", plane.now + 60))
    spec = {"network": {"internet": "public"}, "queues": {"q": {"instance_types": ["c5.large"]}}}
    plane.apply("lab", spec)
    plane.apply("lab", spec | {"iam": {"instance_profile": theirs.profile}})
    plane.pass_time(900)
    (environment,) = items(plane, "compute_environment")
    assert environment.data["computeResources"]["instanceRole"] == theirs.profile
    assert plane.cluster("lab").outputs["roles"] == {"instance_profile": theirs.profile}
    assert plane.drift("lab").findings == []
    plane.apply("lab", spec)
    assert "node" in plane.cluster("lab").outputs["roles"]
    plane.succeed("delete_cluster", "lab")
    assert [i.id for t in ("role", "instance_profile") for i in items(plane, t)] == ["theirs"] * 2
    assert not [c for c in plane.calls if c.service == "iam" and c.writes and "theirs" in str(c)]


def test_the_boundary_is_the_one_in_the_clusters_account(batch):
    aws = Aws(batch.deployment, REGION, ACCOUNT)
    assert choose_boundary(aws) == f"{IAM}:policy/boundary"
    other = choose_boundary(replace(aws, account=STRANGER))
    assert other == f"arn:aws:iam::{STRANGER}:policy/boundary"


def test_untagged_buckets_and_repositories_are_refused_wherever_they_are_named(either):
    for name in ("pre", "post", "data", "link"):
        either.client("s3").create_bucket(Bucket=f"{name}-bucket")
    either.client("ecr").create_repository(repositoryName="payroll")
    fields = {
        "pre_install": [{"url": "s3://pre-bucket/a.sh"}],
        "queues": {"q": {"post_install": [{"url": "s3://post-bucket/a.sh"}]}},
        "access": {"s3": [{"prefix": "s3://data-bucket/"}], "ecr": ["payroll"]},
        "storage": {"work": {"type": "lustre", "s3_link": "s3://link-bucket/"}},
    }
    paths = ["pre_install.0.url", "queues.q.post_install.0.url", "storage.work.s3_link"]
    paths += ["access.s3.0.prefix", "access.ecr.0"]
    assert either.findings(**fields) == dict.fromkeys(paths, "NOT_ALLOWED")


def test_untagged_file_systems_are_refused(either):
    made = either.client("efs").create_file_system(CreationToken="theirs")["FileSystemId"]
    theirs = HandMade(either.cloud)
    either.client("ec2").authorize_security_group_ingress(
        GroupId=theirs.group, IpProtocol="tcp", FromPort=988, ToPort=988, CidrIp="10.9.0.0/16"
    )
    lustre = either.client("fsx").create_file_system(
        FileSystemType="LUSTRE",
        StorageCapacity=1200,
        SubnetIds=[theirs.subnet],
        SecurityGroupIds=[theirs.group],
    )["FileSystem"]["FileSystemId"]
    storage = {"a": {"existing_id": made}, "b": {"type": "lustre", "existing_id": lustre}}
    assert either.findings(storage=storage) == {
        f"storage.{name}.existing_id": "NOT_ALLOWED" for name in storage
    }


def test_a_grant_holds_only_where_the_bucket_was_when_it_was_checked(either):
    allowed_bucket(either.client("s3"), "own")
    either.client("s3", REGION, STRANGER).create_bucket(Bucket="public")
    access = {"s3": [{"prefix": f"s3://{name}"} for name in ("own", "public", "later")]}
    resources = either.resources(access=access)
    role = resources.get("cluster.job_role") or resources["cluster.node_role"]
    reached = {
        name: [
            allows(role, "s3:GetObject", f"arn:aws:s3:::{name}/x", c)
            for c in ({}, UNTAGGED, THEIRS)
        ]
        for name in ("own", "public", "later")
    }
    assert reached == {
        "own": [True, True, False],
        "public": [False, False, True],
        "later": [True, False, False],
    }


@pytest.mark.parametrize("maker", [ACCOUNT, STRANGER])
def test_a_bucket_that_appears_later_is_checked_then(batch, maker):
    access = {"s3": [{"prefix": "s3://later/"}]}
    before = batch.design(access=access)
    batch.client("s3", REGION, maker).create_bucket(Bucket="later")
    assert batch.findings(before, access=access) == {"access.s3.0.prefix": "NOT_ALLOWED"}


def test_applying_again_completes_the_grant_on_a_bucket_that_has_been_made():
    plane = Plane(page_size=None)
    spec = {"network": {"internet": "public"}, "access": {"s3": [{"prefix": "s3://later/"}]}}

    def conditions():
        role = plane.ids("lab")["cluster.job_role"]
        policy = plane.aws("iam").get_role_policy(RoleName=role, PolicyName="job")
        return policy["PolicyDocument"]["Statement"][0]["Condition"]["StringEquals"]

    plane.apply("lab", spec)
    assert conditions().keys() == UNTAGGED.keys() | THEIRS.keys()
    allowed_bucket(plane.aws("s3"), "later")
    plane.apply("lab", spec)
    assert conditions() == {"aws:ResourceAccount": ACCOUNT}


def test_a_bucket_whose_tag_is_gone_keeps_its_uses_and_gets_no_new_one(batch):
    allowed_bucket(batch.client("s3"), "data")
    read, write = ({"s3": [{"prefix": "s3://data/", "mode": m}]} for m in ("read", "write"))
    before = batch.design(access=read)
    batch.client("s3").delete_bucket_tagging(Bucket="data")
    assert batch.design(before, access=read).choices["buckets"] == {"data": "own"}
    assert batch.findings(before, access=write) == {"access.s3.0.prefix": "NOT_ALLOWED"}
