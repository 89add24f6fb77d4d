import pytest

from hpcplane.engine.faults import DeniedError
from hpcplane.providers.alibaba.lingjun import api
from tests.providers.alibaba.lingjun.by_hand import ZONE, Console, node
from tests.support.plane import Plane


def test_the_stand_in_refuses_what_depends_on_something_else():
    plane = Plane()
    console = Console(plane)
    cluster_id = console.make_cluster()
    cloud, which = console.cloud, {"ClusterId": cluster_id}
    group_id = api.node_groups(cloud, **which)[0]["GroupId"]
    (subnet,) = api.listed(cloud, "ListSubnets")
    place = {"VpdId": subnet["VpdId"], "ZoneId": ZONE}

    def code(product, action, **fields):
        with pytest.raises(DeniedError) as refusal:
            cloud.call(product, action, **fields)
        return refusal.value.code

    def nodes(number):
        return [{"NodeGroupId": group_id, "Nodes": [{"NodeId": node(number), "Hostname": "h"}]}]

    assert code(api.NETWORK, "GetVpd", VpdId="vpd-none") == "1003"
    assert code(api.NETWORK, "DeleteVpd", VpdId=subnet["VpdId"]) == "1005"
    assert code(api.NETWORK, "DeleteSubnet", SubnetId=subnet["SubnetId"], **place) == "1005"
    for cidr in ("172.16.0.0/25", "172.17.0.0/24", "172.16.1.0/30"):
        assert code(api.NETWORK, "CreateSubnet", SubnetName="s", Cidr=cidr, **place) == "1001"
    assert code(api.CONTROLLER, "DeleteCluster", **which) == "DependencyViolation"
    in_use = code(api.CONTROLLER, "DeleteNodeGroup", NodeGroupId=group_id, **which)
    assert in_use == "DependencyViolation"
    assert code(api.CONTROLLER, "ExtendCluster", NodeGroups=nodes(3), **which) == "InvalidNodeState"
    no_subnet = code(api.CONTROLLER, "ExtendCluster", NodeGroups=nodes(4), **which)
    assert no_subnet == "InvalidParameter"

    leaving = [{"NodeGroupId": group_id, "Nodes": [{"NodeId": node(1)}]}]
    task_id = cloud.call(api.CONTROLLER, "ShrinkCluster", NodeGroups=leaving, **which)["TaskId"]
    busy = code(api.CONTROLLER, "ExtendCluster", NodeGroups=nodes(4), **which)
    assert busy == "InvalidClusterState"
    states = []
    for seconds in (0, 10, 500):
        plane.now += seconds
        task = cloud.call(api.CONTROLLER, "DescribeTask", TaskId=task_id)
        states.append((task["TaskState"], console.describe(1)["OperatingState"]))
    assert states == [
        ("waiting_to_run", "Cutting"),
        ("running", "Cutting"),
        ("execution_success", "Unused"),
    ]
