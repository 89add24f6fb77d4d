"""Public login nodes stand in the NAT gateway's subnet, outside the other nodes' ranges."""

import pytest

from hpcplane.providers.aws.network.security_group import admits_tcp, rules_of
from tests.control.scene import CPU
from tests.providers.aws.brought.site import A, Site, mounted, rule
from tests.providers.aws.storage.test_lustre_access import as_released
from tests.support.plane import Plane

SPEC = {
    "scheduler": {"type": "slurm"},
    "login": {"public_address": True},
    "storage": {"work": {"type": "lustre", "retain": False, "mounts": [{"path": "/work"}]}},
    "queues": {"cpu": CPU},
}


def admits_login(plane):
    ids, ec2 = plane.ids("lab"), plane.aws("ec2")
    (subnet,) = ec2.describe_subnets(SubnetIds=[ids["network.nat_subnet"]])["Subnets"]
    records = plane.store.records("lab", plane.cluster("lab").uid)
    template = records["cluster.login_template"]
    login = {subnet["CidrBlock"], *template.current.named_ids()}
    named = [ids["storage.work.lustre_security_group"]]
    (group,) = ec2.describe_security_groups(GroupIds=named)["SecurityGroups"]
    return all(
        any(
            rule["peer"] in {*login, "0.0.0.0/0"} and admits_tcp(rule, 988)
            for rule in rules_of(group, direction)
        )
        for direction in ("ingress", "egress")
    )


def test_lustre_admits_them():
    plane = Plane(time_scale=0, throttling=False, page_size=None)
    plane.apply("lab", SPEC)
    assert admits_login(plane)


def test_an_older_cluster_is_warned_and_changes_only_with_update_defaults(monkeypatch):
    site, fields = Site("slurm"), SPEC | {"network": {}}
    as_released(site, monkeypatch, **fields)
    plane = site.plane
    result = plane.apply("lab", fields, dry_run=True).result
    assert (result["changes"], admits_login(plane)) == ([], False)
    assert any("storage.work does not admit" in each for each in result["warnings"])
    plane.succeed("update_defaults", "lab")
    assert admits_login(plane)


@pytest.mark.parametrize(("type_", "port"), [("lustre", 988), ("nfs", 2049)])
def test_storage_that_users_bring_must_admit_them_too(type_, port):
    site, fields = Site("slurm"), {"network": {"zones": [A]}, "login": SPEC["login"]}
    site.apply(**fields)
    ids = site.plane.ids("lab")
    site.vpc, site.subnets = ids["network.vpc"], [ids[f"network.subnets.{A}"]]
    if type_ == "lustre":
        id_, group = site.lustre(), site.servers
    else:
        id_, group = site.file_system(), site.group()
        place = {"SubnetId": site.subnets[0], "SecurityGroups": [group]}
        site.efs.create_mount_target(FileSystemId=id_, **place)

    def admit(subnet):
        cidr = site.ec2.describe_subnets(SubnetIds=[subnet])["Subnets"][0]["CidrBlock"]
        site.ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=rule(port, cidr))
        return cidr

    admit(site.subnets[0])
    fields["storage"] = mounted(type=type_, existing_id=id_)
    error = site.refusal(**fields)
    assert error.path == "spec.storage.data.existing_id"
    assert admit(ids["network.nat_subnet"]) in error.message
    site.apply(**fields)
