"""The variables by which nodes and jobs find the proxy and the certificates to trust."""

from collections.abc import Sequence

from hpcplane.engine.design import Design
from hpcplane.providers.aws.network.reach import host_names
from hpcplane.providers.aws.stored import AwsChoices

# On a node, and in a job's container. Its bundle has the system's certificates and the spec's.
CA_FOLDER = "/etc/hpcplane/ca"

_CA_VARIABLES = (
    *("AWS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"),
)
# The instance's and the tasks' credentials, Docker as ECS's agent names it, and other nodes.
_LOCAL = (
    *("localhost", "127.0.0.1", "169.254.169.254", "169.254.170.2", "/var/run/docker.sock"),
    *(".ec2.internal", ".compute.internal"),
)


def network_environment(design: Design, direct: Sequence[str] = ()) -> dict[str, str]:
    """`direct` names services that have an endpoint, besides the chosen ones."""
    network, variables = design.spec.network, {}
    if network.proxy:
        url, exempt = network.proxy.rstrip("/"), ",".join(dict.fromkeys(_exempt(design, direct)))
        lower = {"http_proxy": url, "https_proxy": url, "no_proxy": exempt}
        # Programs differ in which spelling they read.
        variables = lower | {name.upper(): value for name, value in lower.items()}
    if network.ca_bundle:
        variables |= dict.fromkeys(_CA_VARIABLES, f"{CA_FOLDER}/bundle.pem")
    return variables


def _exempt(design: Design, direct: Sequence[str]) -> list[str]:
    spec, chosen = design.spec, design.chosen(AwsChoices)
    subnets = sorted(cidr for in_zone in chosen.network.ranges.values() for cidr in in_zone)
    services = [*chosen.endpoints, *direct]
    return [
        *_LOCAL,
        *(subnets if chosen.network.vpc_id else [spec.network.cidr]),
        *(host for service in services for host in host_names(service, str(spec.region))),
        *spec.network.no_proxy,
    ]
