"""Which state machine carries out a request, and whether it waits its turn in the lane."""

from hpcplane.model import requests

PROVISION = "provision"
TEARDOWN = "teardown"
DRIFT = "drift"
JOB = "job"
# Done in intake itself.
NO_MACHINE = ""


def route(request: requests.Request) -> tuple[str, bool]:
    if isinstance(request, requests.CancelOperation):
        return NO_MACHINE, False
    if request.dry_run or isinstance(request, requests.CheckDrift):
        return DRIFT, False
    if isinstance(request, requests.SubmitJob | requests.CancelJob):
        return JOB, False
    if isinstance(request, requests.DeleteCluster):
        return TEARDOWN, True
    return PROVISION, True
