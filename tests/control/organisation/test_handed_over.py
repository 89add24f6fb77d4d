"""A sender gains no image, network or reservation on AWS that nobody handed to them."""

import pytest

from hpcplane.sandbox.cloud.aws.ec2 import reservations
from tests.control.organisation.office import ADMIN, BIOLOGY, PHYSICS, outcome, paths, refused
from tests.control.scene import CPU, cancel, request
from tests.providers.aws.batch.hand_made import HandMade
from tests.providers.aws.brought.site import A, Site
from tests.support.plane import ACCOUNT, REGION

GROUP, SUBNET = "spec.network.existing.security_group_ids.0", "spec.network.existing.subnet_ids"
RESERVATION = "spec.queues.cpu.capacity.reservation"


@pytest.fixture(params=["batch", "slurm"])
def site(request):
    return Site(request.param, ADMINISTRATORS=ADMIN)


def apply(site, cluster="lab", **fields):
    return request("apply_cluster", cluster, spec=site.spec(**fields))


def tag(site, id_, key="hpcplane:allow", value="true"):
    site.ec2.create_tags(Resources=[id_], Tags=[{"Key": key, "Value": value}])


def succeeds(site, body, sender=PHYSICS):
    return outcome(site.plane.submit(body, sender)) == "SUCCEEDED"


def test_a_private_image_needs_a_tag_that_names_the_sender(site):
    image = site.image()
    body = apply(site, queues={"cpu": CPU | {"image": image}})
    operation = refused(site.plane, body)
    assert (outcome(operation), paths(operation)) == ("NOT_ALLOWED", ["spec.queues.cpu.image"])
    tag(site, image, "hpcplane:senders", "AROAPHYSICS")
    assert outcome(refused(site.plane, body, BIOLOGY)) == "NOT_ALLOWED"
    assert succeeds(site, body)


def test_a_login_image_too_and_a_public_image_is_everyones():
    site = Site("slurm", ADMINISTRATORS=ADMIN)
    assert paths(refused(site.plane, apply(site, login={"image": site.image()}))) == [
        "spec.login.image"
    ]
    name = "/aws/service/pcs/ami/dlami-base-ubuntu2404/x86_64/latest/ami-id"
    public = site.aws("ssm").get_parameter(Name=name)["Parameter"]["Value"]
    assert succeeds(site, apply(site, login={"image": public}))


def reserving(site, reservation, type_="reserved", **fields):
    capacity = {"type": type_, "reservation": reservation}
    queue = {"instance_types": ["c5.large"], "max_nodes": 2, "capacity": capacity}
    return apply(site, queues={"cpu": queue}, **fields)


@pytest.mark.parametrize("type_", ["reserved", "capacity_block"])
def test_a_reservation_needs_a_tag_that_names_the_sender(site, type_):
    place = {"AvailabilityZone": A, "InstanceType": "c5.large", "InstanceCount": 2}
    region = site.plane.cloud.world.region(ACCOUNT, REGION)
    id_ = reservations.add(region, place, block=type_ == "capacity_block").id
    body = reserving(site, id_, type_)
    operation = refused(site.plane, body)
    assert (outcome(operation), paths(operation)) == ("NOT_ALLOWED", [RESERVATION])
    tag(site, id_, "hpcplane:senders", "AROAPHYSICS")
    assert outcome(refused(site.plane, body, BIOLOGY)) == "NOT_ALLOWED"
    assert succeeds(site, body)


def test_only_an_administrator_adds_a_group_of_reservations(site):
    group = f"arn:aws:resource-groups:{REGION}:{ACCOUNT[::-1]}:group/held"
    shared = {"editors": ["AROAPHYSICS"]}
    operation = refused(site.plane, reserving(site, group, **shared))
    assert (outcome(operation), paths(operation)) == ("NOT_ALLOWED", [RESERVATION])
    assert "tagged" not in operation.error.message
    assert succeeds(site, reserving(site, group, **shared), ADMIN)
    assert succeeds(site, reserving(site, group, **shared, description="Changed"))


def test_a_vpcs_tag_hands_over_its_subnets_but_no_group_and_no_subnet_that_says_otherwise(site):
    network, group = site.network_with_group()
    body = apply(site, network=network)
    assert paths(refused(site.plane, body)) == [f"{SUBNET}.0", f"{SUBNET}.1", GROUP]
    tag(site, site.vpc)
    tag(site, site.subnets[1], value="false")
    assert paths(refused(site.plane, body)) == [f"{SUBNET}.1", GROUP]
    tag(site, site.subnets[1])
    tag(site, group)
    assert succeeds(site, body)


def test_rdma_on_batch_needs_the_default_group_that_its_containers_join():
    site = Site("batch", ADMINISTRATORS=ADMIN)
    queues = {"mpi": {"instance_types": ["c5n.18xlarge"], "max_nodes": 2, "interconnect": "rdma"}}
    network = site.network()
    tag(site, site.vpc)
    assert succeeds(site, apply(site, "net", network=network))
    for given in (network, {"from_cluster": "net"}):
        body = apply(site, network=given, queues=queues)
        assert paths(refused(site.plane, body)) == ["spec.queues.mpi.interconnect"]
    groups = site.ec2.describe_security_groups(Filters=[{"Name": "vpc-id", "Values": [site.vpc]}])
    (default,) = (each for each in groups["SecurityGroups"] if each["GroupName"] == "default")
    tag(site, default["GroupId"])
    assert succeeds(site, body)
    assert succeeds(site, apply(site, "own", network={"internet": "nat"}))
    assert succeeds(site, apply(site, "guest", network={"from_cluster": "own"}, queues=queues))


def test_the_name_of_another_stacks_cluster_hands_over_nothing(site):
    body = apply(site, network=site.network())
    tag(site, site.vpc, "hpcplane:cluster", "lab")
    assert outcome(refused(site.plane, body)) == "NOT_ALLOWED"


def test_a_spec_keeps_what_an_administrator_gave_it_and_can_lend_its_network(site):
    network, _ = site.network_with_group()
    queue = CPU | {"image": site.image()}
    shared = {"network": network, "editors": ["AROAPHYSICS"]}
    assert succeeds(site, apply(site, **shared, queues={"cpu": queue}), ADMIN)
    assert succeeds(site, apply(site, **shared, queues={"cpu": queue, "more": queue}))
    assert succeeds(site, apply(site, "guest", network={"from_cluster": "lab"}))


def test_a_cancelled_change_can_be_undone_but_a_finished_one_cannot():
    site = Site("batch", ADMINISTRATORS=f"{ADMIN},tester")
    body = apply(site, editors=["AROAPHYSICS"], queues={"cpu": CPU | {"image": site.image()}})
    assert succeeds(site, body, ADMIN)
    site.plane.cloud.world.time_scale = 1
    cancel(site.plane, "update_queue", name="cpu", queue={"image": None})
    assert succeeds(site, body)
    site.plane.succeed("update_queue", "lab", name="cpu", queue={"image": None})
    assert outcome(refused(site.plane, body)) == "NOT_ALLOWED"


def test_the_network_of_ones_own_cluster_needs_no_tag(site):
    made = site.plane.submit(apply(site, "net"), PHYSICS).result["outputs"]["network"]
    existing = {name: made[name] for name in ("vpc_id", "subnet_ids", "security_group_ids")}
    assert succeeds(site, apply(site, network={"existing": existing}))


def test_an_import_comes_with_its_network():
    site = Site("batch", ADMINISTRATORS=ADMIN)
    HandMade(site.plane.cloud).queue("old")
    assert succeeds(site, request("import_cluster", source={"ids": ["old"]}))


def test_an_open_deployment_asks_for_no_tag():
    site = Site("batch", OWNERS_ONLY="false")
    assert succeeds(site, apply(site, network=site.network()))
