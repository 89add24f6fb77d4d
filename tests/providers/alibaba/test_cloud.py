"""The connection to Alibaba Cloud, and the door of its stand-in."""

import pytest
from requests.adapters import HTTPAdapter
from requests.exceptions import ConnectTimeout

from hpcplane.engine.backoff import ATTEMPTS
from hpcplane.engine.faults import DeniedError, InDoubtError, NotYetError
from hpcplane.providers.alibaba import sdk
from hpcplane.providers.alibaba.cloud import Alibaba
from hpcplane.sandbox.cloud import ApiError
from tests.support.plane import Plane


def connect(plane, region="cn-hangzhou"):
    return Alibaba(plane.services().deployment, region)


def test_one_key_serves_until_the_service_refuses_it():
    plane = Plane()
    for seconds in (0, 60, 3600):
        plane.now += seconds
        connect(plane).call("vpc", "DescribeVpcs")
    signing_in, read = ["GetWebIdentityToken", "GetCredentials"], ["DescribeVpcs"]
    assert [
        call.operation for call in plane.cloud.calls
    ] == signing_in + read * 2 + signing_in + read


def test_a_deployment_without_a_role_says_what_it_lacks():
    with pytest.raises(DeniedError, match="AlibabaRoleArn"):
        connect(Plane(settings={"ALIBABA_ROLE_ARN": ""})).call("vpc", "DescribeVpcs")


def test_the_stand_in_refuses_a_key_that_it_did_not_issue():
    endpoint = Plane().settings["CLOUD_ENDPOINT"]
    config = sdk.configuration("vpc", "cn-hangzhou", endpoint, sdk.Key("test", "test"))
    with pytest.raises(DeniedError, match="InvalidAccessKeyId"):
        sdk.attempt("vpc", sdk.prepare("vpc", "DescribeVpcs", {}, config), [])


@pytest.mark.parametrize(
    ("code", "status", "expected", "reason"),
    [
        ("ThrottlingException", 400, NotYetError, None),
        ("OperationConflict", 400, NotYetError, None),
        ("InternalError", 500, InDoubtError, None),
        ("Forbidden.RAM", 403, DeniedError, "ACCESS_DENIED"),
        ("QuotaExceeded.Vpc", 400, DeniedError, "QUOTA_EXCEEDED"),
        ("Forbidden.NasNotFound", 404, DeniedError, "CLOUD_ERROR"),
    ],
)
def test_errors_are_told_apart_by_code(code, status, expected, reason):
    def fail(call, proceed):
        if call.writes:
            raise ApiError(code, "No.", status)
        return proceed()

    plane = Plane()
    plane.cloud.interceptors.append(fail)
    with pytest.raises(expected) as raised:
        connect(plane).call("vpc", "CreateVpc")
    assert getattr(raised.value, "reason", None) == reason
    sent = [call.operation for call in plane.cloud.calls].count("CreateVpc")
    assert sent == (ATTEMPTS if code == "ThrottlingException" else 1)


def test_a_call_that_never_connected_is_not_in_doubt(monkeypatch):
    def time_out(*_, **__):
        raise ConnectTimeout("slow")

    cloud = connect(Plane())
    cloud.call("vpc", "DescribeVpcs")
    monkeypatch.setattr(HTTPAdapter, "send", time_out)
    with pytest.raises(NotYetError):
        cloud.call("vpc", "CreateVpc")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"Tags": [{"Key": "a", "Value": "b"}]}, "Tags.1.Key is unknown"),
        ({"Manager": {"ManagerNode": {"EnableHT": "yes"}}}, "EnableHT is of the wrong type"),
        ({"ClusterName": "lab"}, "ClusterVpcId is mandatory"),
    ],
)
def test_requests_are_checked_against_the_models(fields, words):
    with pytest.raises(DeniedError, match=words):
        connect(Plane()).call("ehpc", "CreateCluster", **fields)


def test_absent_lists_are_not_sent_as_empty_and_the_region_is_known():
    plane = Plane()
    fields = {"ClusterId": "ehpc-x", "Queue": {"QueueName": "a", "MaxCount": 3}}
    connect(plane, "cn-beijing").call("ehpc", "UpdateQueue", ignore=["ClusterNotFound"], **fields)
    assert (plane.cloud.calls[-1].params, plane.cloud.calls[-1].region) == (fields, "cn-beijing")


@pytest.mark.parametrize("quoted", ['a"b-ü', r"a\"b-\u00fc\n", "a%5C%22b-%5Cu00fc%5Cn"])
def test_a_password_is_redacted_however_the_service_quotes_it(quoted):
    assert sdk.redact(f"{quoted} is not valid", ['a"b-ü\n']) == "*** is not valid"


@pytest.mark.parametrize("scheduler", ["slurm", "lingjun"])
def test_a_name_that_no_tag_can_hold_is_refused_before_any_call(plane, scheduler):
    spec = {"provider": "alibaba", "region": "cn-hangzhou", "scheduler": {"type": scheduler}}
    refusal = plane.submit({"action": "create_cluster", "cluster": "aliyun-lab", "spec": spec})
    assert (refusal.error.path, list(plane.cloud.calls)) == ("cluster", [])
