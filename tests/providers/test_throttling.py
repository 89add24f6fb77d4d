"""A throttled call is sent again after a pause, on every cloud. No other call is."""

import pytest

from hpcplane.engine.backoff import ATTEMPTS
from hpcplane.engine.faults import CloudError, NotYetError
from hpcplane.providers.alibaba import credentials
from hpcplane.providers.alibaba.cloud import Alibaba
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.google.cloud import COMPUTE, Google
from hpcplane.sandbox.cloud import ApiError, Faults, throttling_error
from tests.providers.aws.pcs.site import Site, slurm
from tests.providers.google.by_hand import PROJECT
from tests.support.plane import ACCOUNT, FUNCTION_TIMEOUT, REGION, START_TIME, Plane


def aws(deployment):
    Aws(deployment, REGION, ACCOUNT).call("ec2", "create_vpc", CidrBlock="10.0.0.0/16")


def alibaba(deployment):
    Alibaba(deployment, "cn-hangzhou").call("vpc", "CreateVpc", CidrBlock="10.0.0.0/16")


def google(deployment):
    body = {"name": "lab", "autoCreateSubnetworks": False}
    Google.of(deployment, "us-central1").rest(COMPUTE, "POST", f"{PROJECT}/global/networks", body)


on_every_cloud = pytest.mark.parametrize("create", [aws, alibaba, google])


def refusing(plane, times, error=None):
    """Refuse the first writes. Returns how long after the start each write was sent."""
    sent = []

    def refuse(call, proceed):
        if call.writes:
            sent.append(plane.now - START_TIME)
            if len(sent) <= times:
                raise error or throttling_error(call.service)
        return proceed()

    plane.cloud.interceptors.append(refuse)
    return sent


@on_every_cloud
def test_a_throttled_write_is_sent_again_after_a_pause(plane, create):
    sent = refusing(plane, 2)
    create(plane.services().deployment)
    assert len(set(sent)) == len(sent) == 3


@on_every_cloud
@pytest.mark.parametrize("error", [("InternalError", "Lost", 500), ("OperationConflict", "Busy")])
def test_a_write_that_fails_in_another_way_is_sent_once(plane, create, error):
    sent = refusing(plane, 1, ApiError(*error))
    with pytest.raises(CloudError):
        create(plane.services().deployment)
    assert sent == [0]


@on_every_cloud
def test_lasting_throttling_leaves_a_step_time_for_its_claims(plane, create):
    sent, deployment, attempts = refusing(plane, 1000), plane.services().deployment, []
    for _ in range(30):
        with pytest.raises(NotYetError):
            create(deployment)
        attempts.append(len(sent) - sum(attempts))
    assert (attempts[0], min(attempts)) == (ATTEMPTS, 1)
    assert plane.now - START_TIME < FUNCTION_TIMEOUT / 2


@pytest.mark.parametrize("create", [alibaba, google])
def test_a_throttled_sign_in_is_sent_again(plane, create, monkeypatch):
    monkeypatch.setattr(credentials, "_keys", {})
    asked = []

    def refuse_once(call, proceed):
        if call.operation in ("GetCredentials", "GetToken"):
            asked.append(call)
            if len(asked) == 1:
                raise throttling_error(call.service)
        return proceed()

    plane.cloud.interceptors.append(refuse_once)
    create(plane.services().deployment)
    assert len(asked) == 2


def test_functions_that_are_throttled_together_do_not_return_together():
    pauses = set()
    for lead in (0, 0.001, 0.002):
        plane = Plane()
        plane.now += lead
        sent = refusing(plane, 1)
        aws(plane.services().deployment)
        pauses.add(round(sent[1] - sent[0], 3))
    assert len(pauses) == 3


@pytest.mark.parametrize("action", ["check_drift", "delete_cluster"])
def test_a_slurm_cluster_is_served_while_a_third_of_calls_are_throttled(action):
    site = Site()
    site.apply("demo", slurm())
    site.pass_time(400)
    site.cloud.set_faults(Faults(throttle_share=0.3))
    result = site.succeed(action, "demo").result or {}
    assert not result.get("drift", {}).get("findings")
