"""[docs] "Using the PCS-ready DLAMI": the public parameters that name it."""

import re

from hpcplane.sandbox.cloud import clients
from hpcplane.sandbox.cloud.aws.ec2 import images
from hpcplane.sandbox.cloud.calls import Call, Json
from hpcplane.sandbox.cloud.registry import operation
from hpcplane.sandbox.cloud.world import Region

_PARAMETER = re.compile(
    r"/aws/service/pcs/ami/(dlami-base-ubuntu2404)/(x86_64|arm64)/latest/ami-id"
)
_ROOT_GIB = 75  # [unconfirmed]


@operation("ssm", "GetParameter")
def get_parameter(region: Region, params: Json) -> Json:
    """`region.notes["pcs_image_release"]` says which release is the latest."""
    if not (named := _PARAMETER.fullmatch(params["Name"])):
        return clients.ask_moto(Call("ssm", "GetParameter", params, region.name, region.account))
    release = region.notes.get("pcs_image_release", 1)
    name = f"aws-pcs-ready-{named[1]}-{named[2]}-{release}"
    value = images.publish(region, name, named[2], "/dev/sda1", _ROOT_GIB)
    return {"Parameter": {"Name": named[0], "Type": "String", "Value": value, "Version": release}}
