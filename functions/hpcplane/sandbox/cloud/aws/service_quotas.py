"""Service Quotas, reporting the quotas that the other services here enforce."""

from hpcplane.sandbox.cloud.calls import ApiError, Json
from hpcplane.sandbox.cloud.faults import DEFAULT_QUOTAS
from hpcplane.sandbox.cloud.registry import operation
from hpcplane.sandbox.cloud.world import Region

# Service, code, name, and our own name for it. [unconfirmed] The code and name of PCS's.
_KNOWN = (
    ("vpc", "L-F678F1CE", "VPCs per Region", "vpcs"),
    ("vpc", "L-A4707A72", "Internet gateways per Region", "internet_gateways"),
    ("ec2", "L-0263D0A3", "EC2-VPC Elastic IPs", "addresses"),
    ("batch", "L-4CEA37AD", "Job queue limit", "job_queues"),
    ("batch", "L-144F0CA5", "Compute environment limit", "compute_environments"),
    ("pcs", "L-00000000", "Clusters", "pcs_clusters"),
)


def _quotas(values: dict[str, int], params: Json) -> list[Json]:
    return [
        {
            "ServiceCode": service,
            "QuotaCode": code,
            "QuotaName": name,
            "Value": float(values[ours]),
            "Adjustable": service != "batch",  # [docs] "AWS Batch service quotas"
            "GlobalQuota": False,
        }
        for service, code, name, ours in _KNOWN
        if service == params["ServiceCode"] and params.get("QuotaCode", code) == code
    ]


def _one(found: list[Json]) -> Json:
    if not found:  # [model]
        raise ApiError("NoSuchResourceException", "The specified quota does not exist.")
    return {"Quota": found[0]}


@operation("service-quotas", "GetServiceQuota")
def get_service_quota(region: Region, params: Json) -> Json:
    return _one(_quotas(region.world.quotas, params))


@operation("service-quotas", "GetAWSDefaultServiceQuota")
def get_default_service_quota(region: Region, params: Json) -> Json:
    return _one(_quotas(DEFAULT_QUOTAS, params))


@operation("service-quotas", "ListServiceQuotas")
def list_service_quotas(region: Region, params: Json) -> Json:
    return region.page(_quotas(region.world.quotas, params), params, "Quotas")


@operation("service-quotas", "ListAWSDefaultServiceQuotas")
def list_default_service_quotas(region: Region, params: Json) -> Json:
    return region.page(_quotas(DEFAULT_QUOTAS, params), params, "Quotas")
