"""What users of a Slurm node may do with its role. An older cluster changes only if it asks."""

import json
from base64 import b64decode
from unittest.mock import patch

import pytest

from hpcplane.providers.aws.pcs.blueprint import services
from hpcplane.providers.aws.pcs.programs.metadata import session_policy
from hpcplane.sandbox.cloud.calls import ApiError
from tests.backends.aws.batch import PROXY
from tests.infra.iam_rules import tag_keys
from tests.infra.policies import Deployed, Policy, Question
from tests.providers.aws.batch.hand_made import HandMade
from tests.providers.aws.pcs.site import HOME, Site, slurm
from tests.support.plane import ACCOUNT, REGION

ACCESS = {"s3": [{"prefix": "s3://data/runs/", "mode": "write"}]}
SECRET = "hpcplane/directory/reader"
DIRECTORY = {
    "servers": ["ldaps://ldap.example.com"],
    "base_dn": "dc=example",
    "bind_dn": "cn=reader",
    "password_secret": SECRET,
}
ROLES = f"arn:aws:iam::{ACCOUNT}:role/"


def released_services(spec, **_):
    return services(spec, guarded=False)


def made(spec, *, old=False, site=None):
    site = site or Site()
    if old:
        with (
            patch("hpcplane.model.old_roles.uses", return_value=[]),
            patch("hpcplane.providers.aws.pcs.choices.services", released_services),
        ):
            site.apply("demo", spec)
    else:
        site.apply("demo", spec)
    return site


def guard(site):
    """The arguments of the login node's step, or None."""
    rows = (row.split("\t") for row in site.login_files()["/etc/hpcplane/steps.tsv"].splitlines())
    return next((row[3:] for row in rows if row[2] == "hpcplane-guard"), None)


def role_of(site, cluster="demo"):
    iam, name = site.aws("iam"), site.ids(cluster)["cluster.node_role"]
    role = iam.get_role(RoleName=name)["Role"]
    policy = iam.get_role_policy(RoleName=name, PolicyName="node")["PolicyDocument"]
    return role | {"Tags": {tag["Key"]: tag["Value"] for tag in role["Tags"]}, "Policy": policy}


def test_jobs_get_the_specs_access_and_none_of_the_nodes_rights():
    site = Site()
    site.aws("secretsmanager").create_secret(Name=SECRET, SecretString="dummy")
    scripts = [{"url": "s3://data/licence.sh"}]
    site.apply(
        "demo", slurm(access=ACCESS, storage=HOME, directory=DIRECTORY, post_install=scripts)
    )
    role = role_of(site)
    node = [Policy(role["Policy"]["Statement"]), Deployed().boundary(role["Tags"])]
    jobs = [*node, Policy(session_policy(role["Arn"])["Statement"])]
    context = tag_keys("Resource", role["Tags"] | {"hpcplane:allow": "true"})
    context["aws:ResourceAccount"] = ACCOUNT

    def verdicts(action, resource="*"):
        return tuple(
            all(p.allows(Question(action, resource, context | {"aws:userid": id_})) for p in layers)
            for id_, layers in (("AROA1:i-1", node), ("AROA1:jobs-i-1", jobs))
        )

    assert verdicts("s3:PutObject", "arn:aws:s3:::data/runs/1") == (True, True)
    assert verdicts("s3:PutObject", "arn:aws:s3:::data/other") == (False, False)
    secret = f"arn:aws:secretsmanager:{REGION}:{ACCOUNT}:secret:{SECRET}-AbCdEf"
    for use in (
        *([action] for action in role["Policy"]["Statement"][0]["Action"]),
        ("secretsmanager:GetSecretValue", secret),
        ("s3:GetObject", "arn:aws:s3:::data/licence.sh"),
        ("sts:AssumeRole", role["Arn"]),
    ):
        assert verdicts(*use) == (True, False), use
    assert guard(site) == [REGION, role["Arn"].removesuffix(role["RoleName"])]


def test_the_role_trusts_itself_and_no_other_clusters():
    site = made(slurm(access=ACCESS))
    role = role_of(site)
    # Its role's name then fits the pattern.
    other = f"x-{role['Tags']['hpcplane:uid']}-x"
    site.apply(other, slurm(access=ACCESS))
    statements = role["AssumeRolePolicyDocument"]["Statement"]
    trust = Policy([s | {"Resource": "*"} for s in statements if "AWS" in s["Principal"]])
    for caller, allowed in ((role, True), (role_of(site, other), False)):
        context = tag_keys("Principal", caller["Tags"]) | {"aws:PrincipalArn": caller["Arn"]}
        question = Question("sts:AssumeRole", role["Arn"], context)
        assert trust.allows(question) == allowed
        assert Deployed().boundary(caller["Tags"]).allows(question) == allowed


def test_without_access_nodes_are_guarded_and_need_no_sts():
    site = made(slurm(network={"internet": "none"}))
    assert guard(site) == [REGION]
    assert "network.endpoints.sts" not in site.ids("demo")
    assert "sts:AssumeRole" not in json.dumps(role_of(site)["Policy"])


def test_other_access_replaces_no_node():
    site = made(slurm(access={}))
    before = site.login_nodes()
    site.apply("demo", slurm(access=ACCESS))
    assert [each.id for each in site.login_nodes()] == [each.id for each in before]


def test_an_older_cluster_is_unchanged_and_warned_until_it_asks():
    spec = slurm(access=ACCESS, network={"internet": "none", **PROXY})
    site = made(spec, old=True)
    role, busy = site.cluster("demo").outputs["roles"], site.start_job()

    def state():
        plan = site.attempt(spec, dry_run=True).result
        assert plan["changes"] == []
        warned = any("gives every user the node's role" in each for each in plan["warnings"])
        return warned, bool(guard(site)), "network.endpoints.sts" in site.ids("demo")

    site.apply("demo", spec)
    assert state() == (True, False, False)
    site.succeed("update_defaults", "demo")
    site.pass_time(600)
    assert state() == (False, True, True)
    assert site.cluster("demo").outputs["roles"] == role
    assert busy in site.region.all("slurm_job", state="RUNNING")
    template = site.held("pcs_node_group", "cluster.login_group").notes["template"]
    assert f"sts.{REGION}.amazonaws.com".encode() in b64decode(template["UserData"])
    assert site.drift("demo").findings == []


def test_an_older_cluster_in_a_closed_vpc_is_not_updated_without_an_endpoint_for_sts():
    site = Site()
    theirs = HandMade(site.cloud, lambda: setattr(site, "now", site.now + 60))
    ec2 = site.aws("ec2")
    ec2.modify_vpc_attribute(VpcId=theirs.vpc, EnableDnsHostnames={"Value": True})
    network = {"existing": {"vpc_id": theirs.vpc, "subnet_ids": [theirs.subnet]}}
    with patch("hpcplane.providers.aws.network.reach._Survey.has_endpoint") as has_endpoint:
        made(slurm(access={}, network=network), old=True, site=site)
        has_endpoint.side_effect = lambda service, *_: service != "sts"
        error = site.submit({"action": "update_defaults", "cluster": "demo"}).error
    assert f"com.amazonaws.{REGION}.sts" in error.message
    assert guard(site) is None


@pytest.mark.parametrize("access", [None, {}])
def test_a_given_profiles_role_must_trust_itself_for_jobs_to_use_it(access):
    site = Site(settings={"ALLOWED_INSTANCE_PROFILES": "*"})
    iam, role = site.aws("iam"), {"RoleName": "AWSPCS-ours"}

    def document(*statements):
        return json.dumps({"Statement": [{"Effect": "Allow"} | each for each in statements]})

    ec2 = {"Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}
    iam.create_role(Path="/hpc/", AssumeRolePolicyDocument=document(ec2), **role)
    profile = iam.create_instance_profile(InstanceProfileName="AWSPCS-ours")["InstanceProfile"]
    site.pass_time(60)
    rights = document(
        {"Action": ["pcs:RegisterComputeNodeGroupInstance", "ssmmessages:*"], "Resource": "*"}
    )
    iam.put_role_policy(PolicyName="all", PolicyDocument=rights, **role)
    iam.add_role_to_instance_profile(InstanceProfileName="AWSPCS-ours", **role)
    site.pass_time(60)
    spec = slurm(iam={"instance_profile": profile["Arn"]}, access=access)
    if access is not None:
        assert site.refusals(spec) == {"access": "INVALID_REQUEST"}
        account = ec2 | {"Principal": {"AWS": f"arn:aws:iam::{ACCOUNT}:root"}}
        iam.update_assume_role_policy(PolicyDocument=document(ec2, account), **role)
        site.pass_time(60)
        assert site.refusals(spec) == {"access": "INVALID_REQUEST"}
        itself = ec2 | {"Principal": {"AWS": f"{ROLES}hpc/AWSPCS-ours"}}
        iam.update_assume_role_policy(PolicyDocument=document(ec2, itself), **role)
        site.pass_time(60)
    site.apply("demo", spec)
    assert guard(site) == ([REGION] if access is None else [REGION, f"{ROLES}hpc/"])


def refuse(site, operation):
    def interceptor(call, proceed):
        if call.operation == operation:
            raise ApiError("AccessDenied", "No.", 403)
        return proceed()

    site.interceptors.append(interceptor)


def test_nodes_are_not_replaced_until_the_role_can_give_them_a_session():
    site = made(slurm(access=ACCESS), old=True)
    refuse(site, "UpdateAssumeRolePolicy")
    assert site.submit({"action": "update_defaults", "cluster": "demo"}).error
    site.pass_time(600)
    assert guard(site) is None
    site.interceptors.clear()
    site.succeed("update_defaults", "demo")
    site.pass_time(600)
    assert guard(site)


@pytest.mark.parametrize("state", ["new", "old", "unreadable"])
def test_another_accounts_boundary_must_let_nodes_assume_their_role(state):
    other = "210987654321"
    site = Site(settings={"ALLOWED_ACCOUNTS": other})
    action = "sts:AssumeRole" if state == "new" else "s3:GetObject"
    document = {"Statement": [{"Effect": "Allow", "Action": action, "Resource": "*"}]}
    iam = site.cloud.client("iam", REGION, other)
    iam.create_policy(PolicyName="test-node-boundary", PolicyDocument=json.dumps(document))
    made(slurm(access={}, account=other), old=True, site=site)
    if state == "unreadable":
        refuse(site, "GetPolicyVersion")
    error = site.submit({"action": "update_defaults", "cluster": "demo"}).error
    assert (error is None) if state == "new" else ("account-role.yaml" in error.message)


def test_an_updated_cluster_reaches_its_vpcs_endpoint_for_sts_without_the_proxy():
    site = Site()
    theirs = HandMade(site.cloud, lambda: setattr(site, "now", site.now + 60))
    site.aws("ec2").modify_vpc_attribute(VpcId=theirs.vpc, EnableDnsHostnames={"Value": True})
    network = {"existing": {"vpc_id": theirs.vpc, "subnet_ids": [theirs.subnet]}}
    network["proxy"] = PROXY["proxy"]
    survey = "hpcplane.providers.aws.network.reach._Survey"
    with (
        patch(f"{survey}.has_endpoint", return_value=True),
        patch(f"{survey}.cut_off", return_value=[]),
    ):
        made(slurm(access={}, network=network), old=True, site=site)
        site.succeed("update_defaults", "demo")
        assert site.plan("demo") == []
    template = site.held("pcs_node_group", "cluster.login_group").notes["template"]
    assert f"sts.{REGION}.amazonaws.com".encode() in b64decode(template["UserData"])


def test_sessions_that_outlast_the_specs_access_still_read_no_script():
    scripts = [{"url": "s3://data/licence.sh"}]
    site = made(slurm(access={}, post_install=scripts))
    site.apply("demo", slurm(post_install=scripts))
    role = role_of(site)
    context = {"aws:ResourceAccount": ACCOUNT, "aws:ResourceTag/hpcplane:allow": "true"}
    for id_, allowed in (("AROA1:i-1", True), ("AROA1:jobs-i-1", False)):
        asked = Question(
            "s3:GetObject", "arn:aws:s3:::data/licence.sh", context | {"aws:userid": id_}
        )
        assert Policy(role["Policy"]["Statement"]).allows(asked) == allowed


@pytest.mark.parametrize("fields", [{}, {"access": {}}])
def test_the_warning_says_if_the_fix_leaves_jobs_without_credentials(fields):
    spec = slurm(**fields)
    warnings = made(spec, old=True).attempt(spec, dry_run=True).result["warnings"]
    assert any("add `access: {}` first" in each for each in warnings) == (not fields)
