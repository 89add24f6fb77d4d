"""Machine images: those that callers register, and those that AWS publishes."""

import hashlib
import re

from hpcplane.sandbox.cloud.aws.ec2 import common
from hpcplane.sandbox.cloud.calls import ApiError, Json, pick
from hpcplane.sandbox.cloud.registry import operation
from hpcplane.sandbox.cloud.world import Region, Resource

_KIND = "image"


def publish(region: Region, name: str, architecture: str, root_device: str, gib: int) -> str:
    """The id of one of AWS's own images, which is the same each time."""
    key = "ami-" + hashlib.sha256(f"{region.name}/{name}".encode()).hexdigest()[:17]
    data = {
        "ImageId": key,
        "Name": name,
        "State": "available",
        "Public": True,
        "Architecture": architecture,
        "RootDeviceType": "ebs",
        "RootDeviceName": root_device,
        "BlockDeviceMappings": [{"DeviceName": root_device, "Ebs": {"VolumeSize": gib}}],
    }
    return (region.get(_KIND, key) or region.add(Resource(_KIND, key, data, {}, implicit=True))).id


@operation("ec2", "RegisterImage")
def register_image(region: Region, params: Json) -> Json:
    if region.all(_KIND, Name=params["Name"]):  # [docs] Error codes
        raise ApiError("InvalidAMIName.Duplicate", f"AMI name {params['Name']} is already in use.")
    # [model] The architecture defaults to i386.
    data = {"State": "available", "Architecture": "i386", "RootDeviceType": "ebs"}
    data |= pick(params, "Name", "Architecture", "RootDeviceName", "BlockDeviceMappings")
    return {"ImageId": common.create(region, _KIND, params, data).id}


@operation("ec2", "DeregisterImage")
def deregister_image(region: Region, params: Json) -> Json:
    region.remove(common.find(region, _KIND, params["ImageId"]))
    return {}


@operation("ec2", "DescribeImages")
def describe_images(region: Region, params: Json) -> Json:
    for key in params.get("ImageIds", []):
        if not re.fullmatch(r"ami-([0-9a-f]{8}|[0-9a-f]{17})", key):  # [docs] Error codes
            raise ApiError("InvalidAMIID.Malformed", f'Invalid id: "{key}" (expecting "ami-...")')
    fields = {"image-id": "ImageId", "name": "Name", "architecture": "Architecture"}
    return common.describe(region, _KIND, params, "Images", fields | {"state": "State"})
