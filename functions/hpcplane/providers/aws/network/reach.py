"""Checks that nodes can reach AWS and their proxy. If not, jobs wait and nothing says why."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Address, IPv4Network
from urllib.parse import urlsplit

from hpcplane.engine.design import Design
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Errors, Reason, invalid
from hpcplane.model.spec import ExistingNetwork, Network, Spec
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.iam.policies import matches
from hpcplane.providers.aws.network import acls
from hpcplane.providers.aws.network.endpoint import Endpoint, domain, service_name
from hpcplane.providers.aws.network.route_table import RouteTable
from hpcplane.providers.aws.network.security_group import (
    HTTPS_PORT,
    SELF,
    SecurityGroup,
    admits_tcp,
    rules_of,
)
from hpcplane.providers.aws.network.subnet import Subnet
from hpcplane.providers.aws.stored import AwsChoices, NetworkChoices

_LABELS = {
    "ecs-agent": ("ecs-a",),
    "ecs-telemetry": ("ecs-t",),
    "ecr.api": ("api.ecr",),
    "ecr.dkr": ("dkr.ecr",),
    "s3": ("s3", "s3.dualstack"),
}
# Nothing says that PCS's agent can join its cluster through a proxy.
_NEVER_PROXIED = frozenset({"pcs"})
# A default route may be given as two halves.
_WIDEST_PREFIX = 1


def host_names(service: str, region: str) -> list[str]:
    """The domains under which a service's endpoint answers."""
    names = [f"{label}.{region}.{domain(region)}" for label in _LABELS.get(service, (service,))]
    return [*names, f"pcs.{region}.api.aws"] if service == "pcs" else names


def choose_endpoints(
    aws: Aws,
    spec: Spec,
    network: NetworkChoices,
    before: Design | None,
    services_of: Callable[[Spec], Sequence[str]],
) -> list[str]:
    """The services that nodes reach without the proxy. `services_of` gives those that a spec's
    nodes need."""
    services, given = services_of(spec), spec.network
    if before and given == before.spec.network and {*services} <= {*services_of(before.spec)}:
        return before.chosen(AwsChoices).endpoints
    direct = _NEVER_PROXIED.intersection(services)
    errors = Errors()
    if given.existing and given.check_endpoints:
        ids = given.existing.subnet_ids
        survey = _Survey(aws, given.existing.vpc_id, ids)
        direct |= {service for service in services if survey.has_endpoint(service)}
        closed = [id_ for id_ in survey.closed if id_ != network.login_subnet]
        if problem := _missing_endpoints(survey, given, closed, services):
            errors.append(invalid("spec.network.existing", problem))
        host = urlsplit(given.proxy or "").hostname
        if cut_off := [id_ for id_ in survey.cut_off(host) if id_ != network.login_subnet]:
            errors.append(invalid("spec.network.proxy", no_route(cut_off, host)))
    elif given.internet == "none":
        direct |= {*services, "s3"}
        errors += _check_proxy_service(aws, spec, network.zones)
    errors.raise_any()
    return sorted(direct)


def has_endpoint(aws: Aws, network: Network, service: str) -> bool:
    """Whether the VPC has one, or gets one once nodes need the service."""
    if not (existing := network.existing):
        return network.internet == "none"
    survey = _Survey(aws, existing.vpc_id, existing.subnet_ids)
    return network.check_endpoints and survey.has_endpoint(service)


def public_subnets(aws: Aws, existing: ExistingNetwork) -> list[str]:
    """Those in which the internet can reach a public address."""
    survey = _Survey(aws, existing.vpc_id, existing.subnet_ids)
    return list(filter(survey.has_gateway, existing.subnet_ids))


def problems(
    aws: Aws, network: Network, ids: Sequence[str], services: Sequence[str], *, public: bool | None
) -> dict[str, str]:
    """By subnet, why its nodes could not reach the services. `public` is as in `_Survey`."""
    assert network.existing
    survey, proxy = (
        _Survey(aws, network.existing.vpc_id, ids, public),
        urlsplit(network.proxy or ""),
    )
    direct = [service for service in services if not _is_proxied(network, service, aws.region)]
    found = {}
    for id_ in survey.subnets:  # The resource of one that is gone reports that.
        closed = [id_] if id_ in survey.closed else []
        problem = (
            _missing_endpoints(survey, network, closed, services)
            or (id_ in survey.cut_off(proxy.hostname) and no_route([id_], proxy.hostname))
            or survey.closed_endpoint(id_, direct, network.existing.security_group_ids)
            # Traffic to an endpoint in the same subnet passes no ACL.
            or (not closed and acls.problem(survey.acls, id_, proxy.port or HTTPS_PORT))
        )
        if problem:
            found[id_] = problem
    return found


def without_route(aws: Aws, network: Network, ids: Sequence[str], host: str) -> list[str]:
    assert network.existing
    return _Survey(aws, network.existing.vpc_id, ids).cut_off(host)


def no_route(subnets: Sequence[str], host: str | None) -> str:
    return (
        f"Nodes in {', '.join(subnets)} have no route to {host}. Add one; or, if they reach it in "
        "a way that cannot be seen from here, give `network.check_endpoints: false`."
    )


@dataclass
class _Survey:
    aws: Aws
    vpc_id: str
    subnet_ids: Sequence[str]
    # Whether the nodes get public addresses. None where the subnet decides.
    public: bool | None = None

    @cached_property
    def subnets(self) -> dict[str, Json]:
        return Subnet().describe_ids(self.aws, self.subnet_ids)

    @cached_property
    def acls(self) -> list[Json]:
        return acls.of_vpc(self.aws, self.vpc_id)

    def has_gateway(self, subnet: str) -> bool:
        return any(map(_is_to_gateway, self.tables[subnet].get("Routes", [])))

    @cached_property
    def tables(self) -> dict[str, Json]:
        """Each subnet's route table: its own, or else the VPC's main one."""
        found = RouteTable().describe(self.aws, {"vpc-id": [self.vpc_id]})
        by_subnet = {
            "main" if link.get("Main") else link.get("SubnetId"): table
            for table in found
            for link in table.get("Associations", [])
        }
        main = by_subnet.get("main", {})
        return {id_: by_subnet.get(id_, main) for id_ in self.subnet_ids}

    @cached_property
    def ranges(self) -> dict[str, list[IPv4Network]]:
        """Where each subnet's nodes have a route to. An internet gateway serves only those that
        get a public address."""
        return {
            id_: [
                IPv4Network(route["DestinationCidrBlock"])
                for route in table.get("Routes", [])
                if "DestinationCidrBlock" in route and route.get("State") != "blackhole"
                if not _is_to_gateway(route) or self._gets_address(id_)
            ]
            for id_, table in self.tables.items()
        }

    def _gets_address(self, subnet: str) -> bool:
        given = self.subnets.get(subnet, {}).get("MapPublicIpOnLaunch")
        return bool(given if self.public is None else self.public)

    def cut_off(self, host: str | None) -> list[str]:
        """The subnets with no route to it."""
        try:
            address = IPv4Address(host)
        except ValueError:  # No host, or a name that only the VPC can resolve.
            return []
        return [
            id_
            for id_, routed in self.ranges.items()
            if not any(address in each for each in routed)
            if not any(map(_may_lead_anywhere, self.tables[id_].get("Routes", [])))
        ]

    @cached_property
    def closed(self) -> list[str]:
        """The subnets with no route out."""
        return [
            id_
            for id_, ranges in self.ranges.items()
            if all(each.prefixlen > _WIDEST_PREFIX for each in ranges)
        ]

    @cached_property
    def _endpoints(self) -> list[Json]:
        found = Endpoint().describe(self.aws, {"vpc-id": [self.vpc_id]})
        return [each for each in found if each["State"].lower() == "available"]

    def _endpoints_of(self, service: str) -> list[Json]:
        ending = f".{self.aws.region}.{service}"
        return [each for each in self._endpoints if each["ServiceName"].endswith(ending)]

    @cached_property
    def _doors(self) -> dict[str, Json]:
        """The endpoints' security groups."""
        ids = (group["GroupId"] for each in self._endpoints for group in each.get("Groups", []))
        return SecurityGroup().describe_ids(self.aws, ids)

    def closed_endpoint(
        self, subnet: str, services: Sequence[str], joined: list[str]
    ) -> str | None:
        """Private DNS sends nodes to an endpoint even where they have a route out."""
        cidr = IPv4Network(self.subnets[subnet]["CidrBlock"])

        def admits(group: str, peer: str) -> bool:
            if "/" in peer:
                return ":" not in peer and cidr.overlaps(IPv4Network(peer))
            # Another group may be the one that we made for the nodes.
            return group in joined if peer == SELF else True

        for endpoint in (each for service in services for each in self._endpoints_of(service)):
            groups = [each["GroupId"] for each in endpoint.get("Groups", [])]
            rules = ((g, r) for g in groups for r in rules_of(self._doors.get(g, {}), "ingress"))
            if _takes_the_name(endpoint) and not any(
                admits_tcp(rule, HTTPS_PORT) and admits(group, rule["peer"])
                for group, rule in rules
            ):
                return (
                    f"The endpoint {endpoint['VpcEndpointId']} ({endpoint['ServiceName']}) does "
                    f"not admit the nodes. In {' or '.join(groups)}, allow TCP {HTTPS_PORT} from "
                    f"{cidr}."
                )
        return None

    def has_endpoint(self, service: str, subnets: Collection[str] = ()) -> bool:
        """Whether these subnets, or else all, reach the service under its usual name."""
        found = self._endpoints_of(service)
        routed = {table for each in found for table in each.get("RouteTableIds", [])}
        tables = {self.tables[id_].get("RouteTableId") for id_ in subnets or self.tables}
        return tables <= routed or any(map(_takes_the_name, found))


def _takes_the_name(endpoint: Json) -> bool:
    """By default, one for S3 does so only for other networks. The VPC uses its gateway endpoint."""
    for_others = endpoint.get("DnsOptions", {}).get("PrivateDnsOnlyForInboundResolverEndpoint")
    return bool(endpoint.get("PrivateDnsEnabled") and not for_others)


def _may_lead_anywhere(route: Json) -> bool:
    """We may not read a prefix list's entries, but that of a gateway endpoint holds only AWS."""
    to_endpoint = route.get("GatewayId", "").startswith("vpce-")
    works = route.get("State") != "blackhole"
    return "DestinationPrefixListId" in route and works and not to_endpoint


def _is_to_gateway(route: Json) -> bool:
    return bool(route.get("GatewayId", "").startswith("igw-"))


def _missing_endpoints(
    survey: _Survey, network: Network, closed: Sequence[str], services: Sequence[str]
) -> str | None:
    region = survey.aws.region
    missing = [
        service_name(service, region)
        for service in sorted(services)
        if closed
        and not _is_proxied(network, service, region)
        and not survey.has_endpoint(service, closed)
    ]
    if not missing:
        return None
    why = " The proxy is not used for these." if network.proxy else ""
    if any(map(survey.has_gateway, closed)):
        who = "nodes with rdma" if survey.public is False else "these nodes"
        why += f" An internet gateway is no way out, because {who} get no public address."
    return (
        f"Nodes in {', '.join(closed)} have no route out, and {survey.vpc_id} lacks these "
        f"endpoints: {', '.join(missing)}.{why} Use subnets behind a NAT gateway, or add the "
        "endpoints, with private DNS or, for S3, on the subnets' route tables. If nodes reach them "
        "in a way that cannot be seen from here, give `network.check_endpoints: false`."
    )


def _is_proxied(network: Network, service: str, region: str) -> bool:
    exempt = tuple(f".{entry.lstrip('.').lower()}" for entry in network.no_proxy)
    bypassed = any(f".{host}".endswith(exempt) for host in host_names(service, region))
    return bool(network.proxy) and not bypassed and service not in _NEVER_PROXIED


def describe_service(aws: Aws, name: str) -> Json | None:
    answer = aws.call(
        "ec2", "describe_vpc_endpoint_services", ignore=("InvalidServiceName",), ServiceNames=[name]
    )
    return next(iter(answer.get("ServiceDetails", [])), None)


def _check_proxy_service(aws: Aws, spec: Spec, zones: Sequence[str]) -> Iterator[Error]:
    if not (name := spec.network.proxy_service):
        return
    path, host = "spec.network.proxy_service", urlsplit(spec.network.proxy or "").hostname
    if not (found := describe_service(aws, name)):
        message = (
            f"Account {aws.account} sees no {name} in {aws.region}. "
            "Check the name, or ask its owner to allow this account."
        )
        yield Error(reason=Reason.NOT_FOUND, message=message, path=path)
        return
    if found.get("AcceptanceRequired"):
        yield invalid(path, "Its owner accepts each endpoint by hand. Ask them to turn that off.")
    if not {*zones} <= {*found["AvailabilityZones"]}:
        offered = ", ".join(found["AvailabilityZones"])
        yield invalid("spec.network.zones", f"The proxy is offered in {offered}. Keep to those.")
    known = found.get("PrivateDnsName", "")
    if not matches(known.lower(), host or ""):
        message = (
            f"The service's private DNS name is {known or 'not set'}, and the proxy is {host}."
        )
        yield invalid(path, f"{message} Make them the same.")
