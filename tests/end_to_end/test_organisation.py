import os

import boto3
import pytest

from hpcplane import Client
from hpcplane.client import read_files
from tests.control.organisation.office import EXAMPLES, portal

pytestmark = [pytest.mark.sandbox, pytest.mark.xdist_group("end_to_end")]

# All thirty take minutes here, and run in process in tests/control/organisation.
SEATS = int(os.environ.get("HPCPLANE_TEST_SEATS", "2"))


def test_the_portal_collects_the_outputs_of_clusters_on_one_network(at_site):
    handouts = portal()["open_class"](Client(), SEATS)
    vpc = handouts.pop("classroom")["network"]["vpc_id"]
    assert [each["network"]["vpc_id"] for each in handouts.values()] == [vpc] * SEATS
    delete = {"idempotency_key": "class-over", "action": "delete_cluster", "cluster": "classroom"}
    assert at_site.run(delete).error.reason == "NETWORK_IN_USE"


def test_functions_assume_a_role_to_make_a_cluster_in_a_second_account(site):
    (example,) = read_files(EXAMPLES / "second-account.yaml").checked()
    site.succeed(example.as_sent() | {"idempotency_key": "elsewhere-1"})
    assert {item["account"] for item in site.inventory("elsewhere")} == {"210987654321"}
    at_home = boto3.client("batch", "us-west-2", endpoint_url=site.sandbox.cloud_endpoint)
    assert at_home.describe_job_queues()["jobQueues"] == []
    check = {"idempotency_key": "elsewhere-2", "action": "check_drift", "cluster": "elsewhere"}
    assert site.succeed(check).result["drift"]["findings"] == []
