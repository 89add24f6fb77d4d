"""The account's settings in a Region. Only Default Host Management Configuration is emulated."""

from hpcplane.sandbox.cloud.calls import ApiError, Json
from hpcplane.sandbox.cloud.registry import operation
from hpcplane.sandbox.cloud.world import Region

_HOST_ROLE = "/ssm/managed-instance/default-ec2-instance-management-role"


def _find_setting(region: Region, params: Json) -> None:
    """[model] A setting is named by its id or its ARN."""
    if params["SettingId"] not in (_HOST_ROLE, region.arn("ssm", f"servicesetting{_HOST_ROLE}")):
        raise ApiError("ServiceSettingNotFound", "The service setting was not found.")


@operation("ssm", "GetServiceSetting")
def get_service_setting(region: Region, params: Json) -> Json:
    _find_setting(region, params)
    role = region.notes.get(_HOST_ROLE)
    # [unconfirmed] While it is off, its value is $None.
    state = {"SettingValue": role or "$None", "Status": "Customized" if role else "Default"}
    return {"ServiceSetting": {"SettingId": _HOST_ROLE, **state}}


@operation("ssm", "UpdateServiceSetting")
def update_service_setting(region: Region, params: Json) -> Json:
    _find_setting(region, params)
    region.notes[_HOST_ROLE] = params["SettingValue"]
    return {}
