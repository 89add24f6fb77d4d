"""AWS can answer a write to an id that it does not see with a denial, and not with "not found"."""

import pytest

from hpcplane.sandbox.cloud import ApiError
from tests.control.scene import CPU, HOME, build, existing, failure, raising, spec
from tests.support.plane import Plane


@pytest.mark.parametrize("scheduler", ["batch", "slurm"])
def test_a_cluster_is_made_and_deleted_although_hidden_ids_are_denied(scheduler):
    plane, denied = Plane(page_size=None), []
    plane.cloud.faults.deny_unknown_ids = True

    def note(call, proceed):
        try:
            return proceed()
        except ApiError as error:
            denied.extend([call.operation] if error.status == 403 else [])
            raise

    plane.cloud.interceptors.append(note)
    storage = {"home": HOME | {"retain": False}}
    plane.apply("lab", {"scheduler": {"type": scheduler}, "queues": {"q": CPU}, "storage": storage})
    plane.succeed("delete_cluster", "lab")
    assert denied
    assert existing(plane) == []


def test_a_delete_survives_a_stale_read_of_what_it_has_just_removed():
    plane, last, stale = Plane(), {}, []
    build(plane)
    plane.cloud.faults.deny_unknown_ids = True

    def lag(call, proceed):
        if call.operation == "DisassociateRouteTable" and not last.get("lagged"):
            last["lagged"] = stale.extend([last["tables"]] * 2) or True
        if call.operation != "DescribeRouteTables":
            return proceed()
        last["tables"] = stale.pop() if stale else proceed()
        return last["tables"]

    plane.cloud.interceptors.append(lag)
    plane.succeed("delete_cluster", "lab")
    assert [call.operation for call in plane.cloud.calls].count("DisassociateRouteTable") > 1
    assert existing(plane) == []


def test_a_delete_survives_a_denial_that_comes_inside_a_successful_answer():
    plane = Plane(time_scale=0)
    plane.apply("lab", {"network": {"internet": "none"}, "queues": {"q": CPU}})
    denials = [{"Unsuccessful": [{"Error": {"Code": "UnauthorizedOperation"}}]}]

    def deny_once(call, proceed):
        return denials.pop() if denials and call.operation == "DeleteVpcEndpoints" else proceed()

    plane.cloud.interceptors.append(deny_once)
    plane.succeed("delete_cluster", "lab")
    assert (denials, existing(plane)) == ([], [])


def test_a_lasting_denial_fails_within_two_minutes_and_says_what_to_allow():
    plane = Plane(time_scale=0)
    plane.cloud.interceptors.append(raising(ApiError("AccessDenied", "No", 403), "CreateRole"))
    start = plane.now
    error = failure(plane, "apply_cluster", spec=spec())
    assert error.reason == "ACCESS_DENIED"
    assert "iam:CreateRole" in error.message
    assert plane.now - start < 120
