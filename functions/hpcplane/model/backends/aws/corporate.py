"""Offline rules for a customer key, a proxy, a CA bundle and given IAM objects on AWS."""

import re
from collections.abc import Iterator
from ipaddress import IPv4Network

from hpcplane.model.errors import Error, invalid
from hpcplane.model.spec import Network, Spec

FIELDS = frozenset(
    {"kms_key", "iam"}
    | {f"network.{name}" for name in ("proxy", "no_proxy", "proxy_service")}
    | {"network.ca_bundle", "network.check_endpoints"}
)

# These go into files that shells, systemd and PAM read, so they have no character special to any.
_HOST = r"[A-Za-z0-9]([A-Za-z0-9.-]{0,251}[A-Za-z0-9])?"
PROXY = re.compile(rf"https?://(?P<host>{_HOST}):(?P<port>[0-9]{{1,5}})/?")
_EXEMPTION = re.compile(rf"\.?{_HOST}")
_RANGE = re.compile(r"[0-9.]+/[0-9]+")
_SERVICE = re.compile(r"(cn\.)?com\.amazonaws\.vpce\.[a-z0-9-]+\.vpce-svc-[0-9a-f]+")
_KEY = re.compile(
    r"(arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:(?=key/|alias/)(key/)?)?"
    r"(alias/[\w/-]+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|mrk-[0-9a-f]{32})"
)
_PROFILE = re.compile(r"arn:aws[a-z-]*:iam::\d{12}:instance-profile/([!-~]+/)?[\w+=,.@-]+", re.A)
_POLICY = re.compile(r"arn:aws[a-z-]*:iam::(\d{12}|aws):policy/([!-~]+/)?[\w+=,.@-]+", re.A)
_CERTIFICATE = re.compile(
    r"-----BEGIN CERTIFICATE-----\r?\n[A-Za-z0-9+/=\r\n]+\n-----END CERTIFICATE-----"
)


def certificates(bundle: str) -> str:
    """The bundle's certificates, without the text between them."""
    return "\n".join(_CERTIFICATE.findall(bundle)).replace("\r", "")


def check(spec: Spec) -> Iterator[Error]:
    if spec.kms_key and not _KEY.fullmatch(spec.kms_key):
        message = "This does not name a key. Give its id, its ARN or alias/NAME."
        yield invalid("spec.kms_key", message)
    yield from _check_proxy(spec.network)
    if spec.network.ca_bundle is not None and (problem := _bundle_problem(spec.network.ca_bundle)):
        yield invalid("spec.network.ca_bundle", problem)
    yield from _check_iam(spec)


def _check_proxy(network: Network) -> Iterator[Error]:
    path = "spec.network"
    if network.proxy is None:
        for field in ("no_proxy", "proxy_service"):
            if getattr(network, field):
                yield invalid(f"{path}.{field}", "There is no proxy. Give one, or remove this.")
        return
    found = PROXY.fullmatch(network.proxy)
    if not found or not 0 < int(found["port"]) < 65_536:
        message = "This is not a proxy's address. Write it like http://proxy.example.com:3128."
        yield invalid(f"{path}.proxy", message)
    for index, entry in enumerate(network.no_proxy):
        if not _EXEMPTION.fullmatch(entry) and not _is_range(entry):
            message = "Write one host, domain or range, like .example.com or 10.0.0.0/8, with no *."
            yield invalid(f"{path}.no_proxy.{index}", message)
    if service := network.proxy_service:
        if not _SERVICE.fullmatch(service):
            message = (
                "Write a PrivateLink service's name, like com.amazonaws.vpce.REGION.vpce-svc-ID."
            )
            yield invalid(f"{path}.proxy_service", message)
        elif network.internet != "none" or network.existing or network.from_cluster:
            message = "This goes with a VPC of the cluster's own and `internet: none`. Remove it."
            yield invalid(f"{path}.proxy_service", message)


def _is_range(text: str) -> bool:
    try:
        return bool(_RANGE.fullmatch(text) and IPv4Network(text))
    except ValueError:
        return False


def _bundle_problem(bundle: str) -> str | None:
    import ssl  # Slow to load, and few specs need it.

    found = certificates(bundle)
    if not found or found.count("-----BEGIN") != bundle.count("-----BEGIN"):
        return "This is not a list of certificates. Give their PEM text, not the name of a file."
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=found)
    except ssl.SSLError:
        return "A certificate cannot be read. Copy it again, whole."
    return None


def _check_iam(spec: Spec) -> Iterator[Error]:
    profile, policies = spec.iam.instance_profile, spec.iam.policies
    if profile is not None and not _PROFILE.fullmatch(profile):
        message = "Give the profile's ARN, like arn:aws:iam::123456789012:instance-profile/NAME."
        yield invalid("spec.iam.instance_profile", message)
    for index, policy in enumerate(policies):
        if not _POLICY.fullmatch(policy):
            message = "Give the policy's ARN, like arn:aws:iam::123456789012:policy/NAME."
            yield invalid(f"spec.iam.policies.{index}", message)
        elif policy in policies[:index]:
            yield invalid(f"spec.iam.policies.{index}", "This is listed twice. Remove one.")
    if not profile:
        return
    access = spec.access
    # On Batch, jobs have a role of their own, but it is the node that pulls their images.
    on_nodes = {
        "iam.policies": policies,
        "access.ecr": access and access.ecr,
        "access.s3": access and access.s3 and spec.scheduler_type != "batch",
    }
    for path in (path for path, given in on_nodes.items() if given):
        message = "The role of iam.instance_profile is never changed. Allow this in that role."
        yield invalid(f"spec.{path}", message)
