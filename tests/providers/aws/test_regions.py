import pytest
from botocore.exceptions import EndpointConnectionError

from hpcplane.sandbox.cloud import ApiError
from hpcplane.sandbox.cloud.aws.ec2.regions import NOT_ENABLED
from tests.control.organisation.office import office, refused
from tests.control.scene import request, spec


@pytest.mark.parametrize(
    ("region", "words"), [("us-east-9", "no Region us-east-9. Use af-"), (NOT_ENABLED, "Enable it")]
)
@pytest.mark.parametrize("field", ["spec", "source"])
def test_a_region_that_cannot_be_used_is_refused_at_once(region, words, field):
    def no_such_host(call, proceed):
        if call.region == "us-east-9":
            raise EndpointConnectionError(endpoint_url=f"{call.service}.{call.region}")
        return proceed()

    plane = office()
    plane.cloud.interceptors.append(no_such_host)
    start = plane.now
    body = request("create_cluster", spec={"region": region})
    if field == "source":
        body = request("import_cluster", source={"region": region, "ids": ["queue"]})
    error = refused(plane, body).error
    assert (error.path, words in error.message) == (f"{field}.region", True)
    assert plane.now - start < 60


def unreachable(service, until=lambda: False):
    def intercept(call, proceed):
        if call.service == service and not until():
            raise EndpointConnectionError(endpoint_url=f"{service}.{call.region}")
        return proceed()

    return intercept


@pytest.mark.parametrize(
    "body",
    [
        request("create_cluster", spec={"scheduler": {"type": "slurm"}}),
        request("import_cluster", source={"ids": ["pcs_0123456789"]}),
    ],
    ids=["create", "import"],
)
def test_a_region_that_lacks_the_service_does_not_hold_the_lane(body):
    """[PCS guide: service-endpoints-quotas] Many Regions have no endpoint of PCS."""
    plane = office()
    plane.cloud.interceptors.append(unreachable("pcs"))
    start = plane.now
    assert "may not be offered" in refused(plane, body).error.message
    assert plane.now - start < 600


def test_one_lost_connection_after_a_slow_start_does_not_fail_a_create():
    plane = office()
    end, faults = plane.now + 130, [EndpointConnectionError(endpoint_url="ec2")]

    def intercept(call, proceed):
        if call.service == "ec2" and faults:
            raise (
                ApiError("RequestLimitExceeded", "Slow.", 503) if plane.now < end else faults.pop()
            )
        return proceed()

    plane.cloud.interceptors.append(intercept)
    plane.apply("lab", spec())
    assert not faults


def test_a_cluster_that_exists_waits_out_a_long_outage():
    plane = office()
    plane.apply("lab", spec())
    end = plane.now + 600
    plane.cloud.interceptors.append(unreachable("ec2", until=lambda: plane.now > end))
    plane.succeed("add_queue", "lab", name="more", queue={"instance_types": ["m6i.large"]})
    assert plane.now > end
