import pytest

from hpcplane.model.errors import RefusedError
from hpcplane.sandbox.cloud import Faults
from tests.providers.aws.bench import A, B, Bench, C

TABLE, GROUP = "network.route_table", "network.node_security_group"


def routing(bench):
    """The kinds of gateway that the nodes' table leads to, and its subnets."""
    (table,) = bench.ec2.describe_route_tables(RouteTableIds=[bench.id(TABLE)])["RouteTables"]
    gateways = {(r.get("NatGatewayId") or r["GatewayId"]).split("-")[0] for r in table["Routes"]}
    return gateways - {"local"}, {each["SubnetId"] for each in table["Associations"]}


def test_internet_changes_on_a_slow_cloud_and_delete_leaves_nothing():
    bench = Bench(time_scale=1)
    expected = {"nat": {"nat", "vpce"}, "none": {"vpce"}, "public": {"igw"}}
    for mode in ("nat", "none", "public", "nat"):
        bench.apply(
            network={"internet": mode}, labels={mode: "1"}, storage={"s": {"retain": False}}
        )
        assert routing(bench)[0] == expected[mode]
        assert bench.drift() == set()
    bench.delete()
    assert bench.ids() == set()


def test_zones_keep_their_ranges_and_a_reorder_makes_no_call():
    bench = Bench()
    first = bench.choose(network={"zones": [C, B]}).choices
    bench.cloud.calls.clear()
    assert bench.choose(network={"zones": [B, C]}).choices == first
    assert bench.cloud.calls == []
    chosen = bench.choose(network={"zones": [A, C]}).choices["network"]
    assert chosen["ranges"] == {B: ["10.0.0.0/20"], C: ["10.0.16.0/20"], A: ["10.0.32.0/20"]}
    assert chosen["gateway"] == {"zone": C, "cidr": "10.0.255.240/28"}


def test_removed_zone_keeps_its_routes_until_its_subnet_goes():
    bench = Bench()
    bench.apply(network={"zones": [A, B]})
    leaving = bench.id(f"network.subnets.{B}")
    bench.apply(network={"zones": [A, C]}, pruning=False)
    assert leaving in routing(bench)[1]
    assert bench.drift() == set()
    bench.apply(network={"zones": [A, C]})
    assert routing(bench)[1] == {bench.id(f"network.subnets.{zone}") for zone in (A, C)}
    assert leaving not in bench.ids()


def test_open_port_blackhole_and_stolen_subnet_are_found_and_mended():
    bench = Bench()
    bench.apply()
    ssh = {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}
    bench.ec2.authorize_security_group_ingress(GroupId=bench.id(GROUP), IpPermissions=[ssh])
    bench.ec2.delete_nat_gateway(NatGatewayId=bench.id("network.nat_gateway"))
    (table,) = bench.ec2.describe_route_tables(RouteTableIds=[bench.id(TABLE)])["RouteTables"]
    bench.ec2.replace_route_table_association(
        AssociationId=table["Associations"][0]["RouteTableAssociationId"],
        RouteTableId=bench.id("network.nat_route_table"),
    )
    assert bench.drift() == {
        (GROUP, "ingress"),
        ("network.nat_gateway", None),
        ("network.nat_route_table", "subnets"),
        (TABLE, "routes"),
        (TABLE, "subnets"),
    }
    bench.apply()
    assert bench.drift() == set()


def test_existing_network_reports_every_wrong_id_together():
    bench = Bench()
    network, other = bench.hand_made_network(), bench.hand_made_network()
    network["existing"]["subnet_ids"][1] = other["existing"]["subnet_ids"][0]
    network["existing"]["security_group_ids"] = ["sg-0123456789abcdef0"]
    with pytest.raises(RefusedError) as refusal:
        bench.choose(network=network)
    assert [(error.path, error.reason) for error in refusal.value.error.all()] == [
        ("spec.network.existing.subnet_ids.1", "INVALID_REQUEST"),
        ("spec.network.existing.security_group_ids.0", "NOT_FOUND"),
    ]


def test_unknown_zone_is_refused_with_those_on_offer():
    with pytest.raises(RefusedError, match=f"no available zone us-east-1z.*{A}"):
        Bench().choose(network={"zones": ["us-east-1z"]})


@pytest.mark.parametrize("internet", ["nat", "none"])
def test_lost_answers_and_throttling_make_no_duplicate(internet):
    bench = Bench(time_scale=1)
    bench.cloud.set_faults(Faults(lose_response_share=0.5, throttle_share=0.1))
    bench.apply(network={"internet": internet}, storage={"s": {"retain": False}})
    assert bench.ids() == {incarnation.id for _, incarnation in bench.inventory.live()}
    bench.delete()
    assert bench.ids() == set()
