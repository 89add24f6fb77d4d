import json
import subprocess
import sys
from urllib.request import urlopen

import pytest
from werkzeug.test import Client

from hpcplane.sandbox.cloud.server import create_app, main
from tests.sandbox.cloud.helpers import refused


@pytest.fixture
def web(local):
    return Client(create_app(local.cloud))


def test_faults_are_switched_on_and_off(local, web):
    assert web.put("/_hpcplane/faults", json={"quotas": {"vpcs": 0}}).status_code == 200
    assert web.get("/_hpcplane/faults").json["quotas"] == {"vpcs": 0}
    with refused("VpcLimitExceeded"):
        local.vpc()
    web.put("/_hpcplane/faults", json={})
    vpc = local.vpc()
    assert [item["id"] for item in web.get("/_hpcplane/inventory").json] == [vpc]
    assert [call["operation"] for call in web.get("/_hpcplane/calls").json] == ["CreateVpc"] * 2


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ('{"throttle_share": 2}', "throttle_share"),
        ('{"quotas": {"vpc": 1}}', "vpcs"),
        ("{", "body"),
    ],
)
def test_bad_faults_are_refused_and_change_nothing(local, web, body, named):
    before = local.cloud.faults.model_copy()
    response = web.put("/_hpcplane/faults", data=body)
    assert (response.status_code, local.cloud.faults) == (400, before)
    assert named in response.json["error"]


def test_only_a_running_job_can_be_ended(local, web):
    local.network().profile().environment()
    local.queue()
    local.define()
    job = local.submit()
    codes = [
        web.post(f"/_hpcplane/jobs/{key}/end", json={"succeeded": False}).status_code
        for key in (job, job, "unknown")
    ]
    assert (codes, local.status(job)) == ([200, 409, 404], "FAILED")


def test_request_that_boto3_would_not_send_gets_an_error(web):
    signed = {
        "Authorization": "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/batch/aws4_request"
    }
    for path, body in [("/v1/submitjob", "{}"), ("/v1/submitjob", "[1]"), ("/v1/nothing", "{}")]:
        assert web.post(path, data=body, headers=signed).status_code == 400


def test_services_without_rules_reach_moto_through_the_same_faults(local, server):
    server.serve(local)
    s3, sts = server.client("s3"), server.client("sts")
    s3.create_bucket(Bucket="data")
    s3.put_object(Bucket="data", Key="a/b", Body=b"text")
    assert s3.get_object(Bucket="data", Key="a/b")["Body"].read() == b"text"
    assert s3.head_object(Bucket="data", Key="a/b")["ContentLength"] == 4
    assert sts.get_caller_identity()["Account"] == "123456789012"
    local.cloud.faults.throttle_share = 1
    with refused("Throttling"):
        sts.get_caller_identity()


def test_bad_fault_option_is_a_usage_error(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["--port", "0", "--fault", "throttle=1"])
    assert "throttle: Extra inputs" in capsys.readouterr().err


def test_command_serves_with_real_page_sizes_and_the_given_faults():
    command = [sys.executable, "-m", "hpcplane.sandbox.cloud.server", "--port", "0"]
    with subprocess.Popen(
        [*command, "--fault", "quotas.vpcs=1"], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            url = process.stdout.readline().strip()
            assert json.load(urlopen(f"{url}/_hpcplane/health")) == {"status": "ok"}
            faults = json.load(urlopen(f"{url}/_hpcplane/faults"))
        finally:
            process.terminate()
    assert (faults["page_size"], faults["quotas"]) == (None, {"vpcs": 1})
