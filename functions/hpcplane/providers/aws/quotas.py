"""Whether an account has room for what an operation is about to make."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from hpcplane.engine.blueprint import spec_path_of
from hpcplane.engine.faults import CloudError, DeniedError
from hpcplane.model.base import Json
from hpcplane.model.errors import Reason
from hpcplane.model.headroom import Headroom
from hpcplane.providers.aws.cloud import Aws

_SHARE = "Share a network with network.from_cluster, or raise the quota in Service Quotas."
_SPREAD = "Remove queues that you no longer need, or use another Region or account."


@dataclass(frozen=True)
class Quota:
    title: str
    service: str
    # Its code in Service Quotas or, where we know none, its name there.
    key: str
    in_use: Callable[[Aws], Iterable[Json]]
    remedy: str
    # What holds when Service Quotas cannot be read. Any other quota may have been raised.
    fixed: int | None = None


def _ec2(operation: str, items: str) -> Callable[[Aws], Iterable[Json]]:
    """Leaves out shared objects, service-managed ones and bring-your-own addresses."""
    return lambda aws: (
        each
        for each in aws.pages("ec2", operation, items)
        if each.get("OwnerId", aws.account) == aws.account
        and each.get("PublicIpv4Pool", "amazon") == "amazon"
        and not each.get("ServiceManaged")
    )


def _listed(service: str, operation: str, items: str) -> Callable[[Aws], Iterable[Json]]:
    return lambda aws: (
        each
        for each in aws.pages(service, operation, items, maxResults=100)
        if each["status"] != "DELETED"
    )


QUOTAS = {
    "aws.vpc": Quota("VPCs", "vpc", "L-F678F1CE", _ec2("describe_vpcs", "Vpcs"), _SHARE),
    "aws.internet_gateway": Quota(
        "internet gateways",
        "vpc",
        "L-A4707A72",
        _ec2("describe_internet_gateways", "InternetGateways"),
        _SHARE,
    ),
    "aws.elastic_ip": Quota(
        "Elastic IP addresses", "ec2", "L-0263D0A3", _ec2("describe_addresses", "Addresses"), _SHARE
    ),
    "aws.job_queue": Quota(
        "Batch job queues",
        "batch",
        "L-4CEA37AD",
        _listed("batch", "describe_job_queues", "jobQueues"),
        _SPREAD,
        fixed=50,
    ),
    "aws.compute_environment": Quota(
        "Batch compute environments",
        "batch",
        "L-144F0CA5",
        _listed("batch", "describe_compute_environments", "computeEnvironments"),
        _SPREAD,
        fixed=50,
    ),
    "aws.pcs_cluster": Quota(
        "PCS clusters",
        "pcs",
        "Clusters",
        _listed("pcs", "list_clusters", "clusters"),
        "Delete a cluster, raise the quota in Service Quotas, or use another Region or account.",
    ),
}


def headroom(cloud: Aws, new: Mapping[str, str]) -> Iterator[Headroom]:
    """Skips a quota that we may not read. If it is full, the create call fails later."""
    for kind, quota in QUOTAS.items():
        addresses = [address for address in new if new[address] == kind]
        if not addresses or (most := _value(cloud, quota)) is None:
            continue
        try:
            used = sum(1 for _ in quota.in_use(cloud))
        except DeniedError:
            continue
        yield Headroom(
            title=f"The quota of {quota.title} for account {cloud.account} in {cloud.region}",
            most=most,
            used=used,
            needed=len(addresses),
            reason=Reason.QUOTA_EXCEEDED,
            path=spec_path_of(addresses[-1]),
            remedy=quota.remedy,
        )


def _value(aws: Aws, quota: Quota) -> int | None:
    service: Json = {"ServiceCode": quota.service}
    try:
        if quota.key.startswith("L-"):
            answer = aws.call("service-quotas", "get_service_quota", QuotaCode=quota.key, **service)
            return int(answer["Quota"]["Value"])
        listed = aws.pages("service-quotas", "list_service_quotas", "Quotas", **service)
        return next((int(q["Value"]) for q in listed if q["QuotaName"] == quota.key), quota.fixed)
    except CloudError:
        return quota.fixed
