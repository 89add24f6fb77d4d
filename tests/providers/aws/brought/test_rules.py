"""What users bring gets the checks that what we make gets."""

import pytest

from hpcplane.providers.aws import brought
from tests.control.scene import CPU, NETWORK, cancel
from tests.providers.aws.brought.site import B, Site, document, mounted, reserved, rule
from tests.providers.aws.corporate.test_reach import NEEDED, PREFIX
from tests.safety.clouds import dry_run
from tests.support.plane import ACCOUNT

RDMA = {"instance_types": ["c5n.18xlarge"], "max_nodes": 2, "interconnect": "rdma"}


def said(error):
    return {each.path.removeprefix("spec."): each.message for each in error.all()}


def stored(site, kind, id_):
    return site.plane.cloud.world.region(ACCOUNT, "us-east-1").get(kind, id_).data


def test_a_range_that_docker_uses_is_refused(site):
    found = said(site.refusal(network=site.network("172.17")))
    assert "Docker" in found["network.existing.vpc_id"]
    assert "Docker" in found["network.existing.subnet_ids.1"]


@pytest.mark.parametrize("existing", [True, False])
def test_dockers_range_is_only_a_warning_while_every_pcs_node_has_its_own_image(existing):
    site = Site("slurm")
    network = site.network("172.17") if existing else NETWORK | {"cidr": "172.17.0.0/16"}
    own = {"image": site.image()}
    fields = {"network": network, "login": own, "queues": {"cpu": CPU | own}}

    def warned():
        planned = dry_run(site.plane, "apply_cluster", spec=site.spec(**fields))
        return any("Docker" in each for each in planned["warnings"])

    assert warned()
    site.apply(**fields)
    assert not warned()
    fields["queues"]["more"] = CPU
    request = {"action": "apply_cluster", "cluster": "lab", "spec": site.spec(**fields)}
    assert "Docker" in site.plane.submit(request).error.message


def test_a_stored_cluster_that_breaks_a_new_rule_has_no_drift_and_can_change(site, monkeypatch):
    network = site.network("172.17")
    with monkeypatch.context() as earlier:
        earlier.setattr(brought, "prerequisites", lambda *_: ())
        site.apply(network=network)
    assert site.drift() == []
    site.apply(network=network, labels={"team": "x"}, queues={"cpu": CPU, "more": CPU})


def test_a_subnet_that_is_listed_twice_is_refused(site):
    network = site.network()
    network["existing"]["subnet_ids"] *= 2
    request = {"action": "apply_cluster", "cluster": "lab", "spec": site.spec(network=network)}
    assert site.plane.submit(request).error.path.startswith("spec.network.existing.subnet_ids")


def test_pcs_needs_dns_names_and_shared_tenancy():
    site = Site("slurm")
    network = site.network(InstanceTenancy="dedicated")
    site.dns(False)
    messages = " ".join(each.message for each in site.refusal(network=network).all())
    assert "dedicated" in messages
    assert "EnableDnsHostnames" in messages


def test_batch_needs_dns_unless_the_spec_says_that_nodes_manage():
    site = Site("batch")
    network = site.network()
    site.ec2.modify_vpc_attribute(VpcId=site.vpc, EnableDnsSupport={"Value": False})
    assert "EnableDnsSupport" in site.refusal(network=network).message
    site.apply(network=network | {"check_endpoints": False})


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"OutpostArn": "arn:aws:outposts:::outpost/op-1"}, "Outpost"),
        ({"AvailableIpAddressCount": 0}, "no free"),
    ],
)
def test_a_subnet_that_cannot_hold_the_cluster_is_refused(site, state, words):
    network = site.network()
    stored(site, "subnet", site.subnets[0]).update(state)
    found = said(site.refusal(network=network, storage=mounted()))
    assert words in found["network.existing.subnet_ids.0"]


def test_rdma_cannot_rely_on_public_addresses(site):
    network = site.network(public=True)
    site.apply(network=network)
    found = said(site.refusal(network=network, queues={"cpu": CPU, "mpi": RDMA}))
    assert "nodes with rdma get no public address" in found["queues.mpi.interconnect"]


@pytest.mark.parametrize("egress", [True, False])
def test_an_acl_must_let_calls_out_and_their_answers_in(site, egress):
    network = site.network()
    entry = {"NetworkAclId": site.vpc.replace("vpc", "acl"), "RuleNumber": 100, "Egress": egress}
    entry |= {"Protocol": "6", "RuleAction": "allow", "CidrBlock": "0.0.0.0/0"}
    site.ec2.replace_network_acl_entry(**entry, PortRange={"From": 22, "To": 22})
    assert ("outbound" if egress else "inbound") in site.refusal(network=network).message
    site.ec2.replace_network_acl_entry(**entry, PortRange={"From": 22, "To": 65535})
    site.apply(network=network)


def test_the_endpoints_of_a_closed_vpc_must_admit_the_nodes(site):
    network, door = site.network(), site.group("door")
    site.close()
    for service in NEEDED[site.scheduler]:
        how = {
            "VpcEndpointType": "Interface",
            "SubnetIds": site.subnets,
            "SecurityGroupIds": [door],
        }
        how = {"RouteTableIds": [site.table]} if service == "s3" else how
        site.ec2.create_vpc_endpoint(VpcId=site.vpc, ServiceName=PREFIX + service, **how)
    assert f"In {door}, allow TCP 443" in site.refusal(network=network).message
    site.ec2.authorize_security_group_ingress(GroupId=door, IpPermissions=rule(443, "10.9.0.0/16"))
    site.apply(network=network)


def test_an_nfs_server_needs_a_route(site):
    network = site.network() | {"proxy": "http://10.9.0.9:3128"}
    site.close()
    endpoint = {"VpcEndpointType": "Interface", "SubnetIds": site.subnets}
    endpoint["SecurityGroupIds"] = [site.group("door", rule(443, "10.9.0.0/16"))]
    site.ec2.create_vpc_endpoint(VpcId=site.vpc, ServiceName=f"{PREFIX}pcs", **endpoint)
    found = said(site.refusal(network=network, storage=mounted(server="192.168.1.5")))
    assert "no route to 192.168.1.5" in found["storage.data.server"]
    site.apply(network=network, storage=mounted(server="10.9.1.5"))


def test_given_groups_must_let_nodes_reach_their_storage():
    site = Site("batch")
    network, group = site.network_with_group()
    site.close_egress(group)
    site.ec2.authorize_security_group_egress(GroupId=group, IpPermissions=rule(443, "0.0.0.0/0"))
    site.apply(network=network)
    assert "outbound TCP 2049" in site.refusal(network=network, storage=mounted()).message


def test_given_groups_must_let_lustre_call_back(site):
    network, group = site.network_with_group()
    fields = {"network": network, "storage": mounted(type="lustre")}
    assert "inbound TCP 988 from 10.9.0.0/24" in site.refusal(**fields).message
    site.ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=rule(988, "10.9.0.0/24"))
    site.apply(**fields)


def test_slurms_ports_must_be_open_to_the_nodes_and_not_just_to_someone():
    site = Site("slurm")
    network = site.network()
    elsewhere = [*rule(6817, "192.0.2.0/24"), *rule(6818, "192.0.2.0/24")]
    network["existing"]["security_group_ids"] = [site.group(permissions=elsewhere)]
    assert "6817" in site.refusal(network=network).message


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"trusts": "lambda"}, "does not trust EC2"), ({"policies": []}, ":Register")],
)
def test_a_given_role_needs_what_ours_has(site, fields, words):
    error = site.refusal(iam={"instance_profile": site.profile(**fields)})
    assert (error.path, words in error.message) == ("spec.iam.instance_profile", True)


def test_a_roles_own_policies_count_with_their_wildcards(site):
    profile = site.profile(policies=[])
    role = {"RoleName": "AWSPCS-nodes"}
    joining = document(Action=["ECS:*", "pcs:RegisterComputeNodeGroupInstance"], Resource="*")
    site.iam.put_role_policy(PolicyName="own", PolicyDocument=joining, **role)
    lacking = {"batch": "logs:PutLogEvents", "slurm": "ssmmessages:"}[site.scheduler]
    assert lacking in site.refusal(iam={"instance_profile": profile}).message
    rest = document(Action=["logs:*", "ssmmessages:*"], Resource="*")
    arn = site.iam.create_policy(PolicyName="rest", PolicyDocument=rest)["Policy"]["Arn"]
    site.iam.attach_role_policy(PolicyArn=arn, **role)
    site.apply(iam={"instance_profile": profile})


def test_a_file_system_whose_policy_shuts_nodes_out_is_refused(site):
    id_ = site.file_system()

    def allow(action, **more):
        text = document(Principal={"AWS": "*"}, Action=f"elasticfilesystem:{action}", **more)
        site.efs.put_file_system_policy(FileSystemId=id_, Policy=text)

    allow("*", Condition={"Bool": {"aws:SecureTransport": "true"}})
    assert "ClientMount" in site.refusal(storage=mounted(existing_id=id_)).message
    allow("ClientMount")
    assert "ClientWrite" in site.refusal(storage=mounted(existing_id=id_)).message
    site.apply(storage=mounted(existing_id=id_, mounts=[{"path": "/data", "read_only": True}]))


def test_a_replica_cannot_be_mounted_for_writing(site):
    id_ = site.file_system()
    protection = {"ReplicationOverwriteProtection": "REPLICATING"}
    stored(site, "file_system", id_)["FileSystemProtection"] = protection
    assert "read_only" in site.refusal(storage=mounted(existing_id=id_)).message


def test_lustre_that_todays_clients_cannot_mount_is_refused(site):
    network, id_ = site.network(), site.lustre(FileSystemTypeVersion="2.10")
    error = site.refusal(network=network, storage=mounted(type="lustre", existing_id=id_))
    assert "2.10" in error.message


@pytest.mark.parametrize("state", [{"Interruptible": True}, {"InstancePlatform": "Windows"}])
def test_a_reservation_that_nodes_could_not_use_is_refused(site, state):
    id_ = site.reservation()
    stored(site, "capacity_reservation", id_).update(state)
    error = site.refusal(queues={"cpu": reserved(id_)})
    assert error.path == "spec.queues.cpu.capacity.reservation"


def test_public_login_nodes_can_stand_in_a_subnet_that_gives_no_addresses():
    site = Site("slurm")
    network = site.network()
    network["existing"]["subnet_ids"] = [site.public_subnet, site.subnets[1]]
    fields = {"network": network, "login": {"public_address": True}}
    site.apply(**fields)
    records = site.plane.store.records("lab", site.plane.cluster("lab").uid).items()
    placed = {
        a: r.current.applied["subnets"] for a, r in records if "min_nodes" in r.current.applied
    }
    assert placed == {
        "cluster.login_group": [site.public_subnet],
        "queues.cpu.node_groups.c5-large": [site.subnets[1]],
    }
    assert site.drift() == []
    site.apply(**fields, queues={"cpu": CPU | {"zones": [B]}})
    there = {"cpu": CPU | {"subnet_ids": [site.public_subnet]}}
    assert "no public address" in site.refusal(**fields, queues=there).message
    assert "no public address" in site.refusal(network=network).message


def test_undoing_a_cancelled_change_is_no_first_use(site, monkeypatch):
    fields = {"network": site.network()}
    fields["storage"] = mounted(
        type="lustre", existing_id=site.lustre(FileSystemTypeVersion="2.10")
    )
    with monkeypatch.context() as earlier:
        earlier.setattr(brought, "prerequisites", lambda *_: ())
        site.apply(**fields)
    site.plane.cloud.world.time_scale = 1
    cancel(site.plane, "unmount_nas", name="data")
    site.apply(**fields)


def test_an_s3_endpoint_that_serves_only_other_networks_need_not_admit_the_nodes():
    site = Site("batch")
    network, s3 = site.network(), {"VpcId": site.vpc, "ServiceName": f"{PREFIX}s3"}
    site.ec2.create_vpc_endpoint(**s3, RouteTableIds=[site.table])
    door = site.group("door", rule(443, "192.168.0.0/16"))
    how = {"VpcEndpointType": "Interface", "SubnetIds": site.subnets, "SecurityGroupIds": [door]}
    id_ = site.ec2.create_vpc_endpoint(**s3, **how)["VpcEndpoint"]["VpcEndpointId"]
    assert id_ in site.refusal(network=network).message
    stored(site, "vpc_endpoint", id_)["DnsOptions"] = {
        "PrivateDnsOnlyForInboundResolverEndpoint": True
    }
    site.apply(network=network)
    assert site.drift() == []


def test_nor_is_it_a_way_to_s3_for_them():
    site = Site("batch")
    network, door = site.network(), site.group("door", rule(443, "0.0.0.0/0"))
    site.close()
    how = {"VpcEndpointType": "Interface", "SubnetIds": site.subnets, "SecurityGroupIds": [door]}
    other = site.ec2.create_route_table(VpcId=site.vpc)["RouteTable"]["RouteTableId"]
    site.plane.pass_time(60)
    s3 = {"VpcId": site.vpc, "ServiceName": f"{PREFIX}s3"}
    site.ec2.create_vpc_endpoint(**s3, RouteTableIds=[other])
    id_ = site.ec2.create_vpc_endpoint(**s3, **how)["VpcEndpoint"]["VpcEndpointId"]
    options = {"PrivateDnsOnlyForInboundResolverEndpoint": True}
    stored(site, "vpc_endpoint", id_)["DnsOptions"] = options
    assert "s3" in site.refusal(network=network).message


def behind_a_proxy():
    site = Site("batch")
    network = site.network() | {"proxy": "http://10.9.0.9:3128"}
    site.close()
    return site, network


def test_a_route_by_a_prefix_list_may_lead_to_the_server_unless_it_is_an_endpoints():
    site, network = behind_a_proxy()
    fields = {"network": network, "storage": mounted(server="192.168.1.5")}
    site.ec2.create_vpc_endpoint(
        VpcId=site.vpc, ServiceName=f"{PREFIX}s3", RouteTableIds=[site.table]
    )
    assert "no route" in site.refusal(**fields).message

    def with_route(call, proceed):
        answer = proceed()
        for table in answer["RouteTables"] if call.operation == "DescribeRouteTables" else ():
            route = {"DestinationPrefixListId": "pl-1", "TransitGatewayId": "tgw-1"}
            table["Routes"] = [*table["Routes"], route]
        return answer

    site.plane.cloud.interceptors.append(with_route)
    site.apply(**fields)


def test_another_server_for_the_same_storage_is_checked_too():
    site, network = behind_a_proxy()
    site.apply(network=network, storage=mounted(server="10.9.1.5"))
    assert (
        "no route" in site.refusal(network=network, storage=mounted(server="192.168.1.5")).message
    )
