"""Docker's bridge takes a range on each node, which then reaches nothing else in that range.

Batch's nodes and PCS's default image have Docker. Another image for PCS may not.
"""

import re
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Network

from hpcplane.model.errors import Error, invalid
from hpcplane.model.spec import Spec

RANGE = IPv4Network("172.17.0.0/16")
_URL_HOST = re.compile(r"(?:https?|ldaps)://([^:/]+)")


def is_within(peer: str, range_: IPv4Network = RANGE) -> bool:
    try:
        return IPv4Network(peer).subnet_of(range_)
    except ValueError:  # A name.
        return False


def check(spec: Spec) -> Iterator[Error]:
    on_batch = spec.scheduler_type == "batch"
    images = "" if on_batch else ", or give those nodes an image without Docker"
    for at, peer, on_default_image in clashes(spec):
        if on_batch or on_default_image:
            message = f"Docker uses {RANGE} on the nodes, so they cannot reach {peer}."
            yield invalid(at, f"{message} Stay outside that range{images}.")


def clashes(spec: Spec) -> Iterator[tuple[str, str, bool]]:
    """Each field in the range, its address, and whether a node with the default image needs it."""
    for at, given, needed in _addresses(spec):
        peer = found[1] if (found := _URL_HOST.match(given or "")) else given
        if peer and is_within(peer):
            yield at, peer, needed


def _addresses(spec: Spec) -> Iterator[tuple[str, str | None, bool]]:
    login = spec.login
    images = [
        (None, login.image if login else None),
        *((n, q.image) for n, q in spec.queues.items()),
    ]
    # The role of the nodes that have the default image, by queue.
    roles = {q: "compute" if q else "login" for q, image in images if not image}

    def reaches(wanted: Sequence[str] | None, queue: str | None = None) -> bool:
        return any(queue in (None, q) and role in (wanted or [role]) for q, role in roles.items())

    if not spec.network.existing:
        yield "spec.network.cidr", spec.network.cidr, bool(roles)
    yield "spec.network.proxy", spec.network.proxy, bool(roles)
    for index, url in enumerate(spec.directory.servers if spec.directory else ()):
        yield f"spec.directory.servers.{index}", url, bool(roles)
    for queue, owner in [(None, spec), *spec.queues.items()]:
        at = f"spec.queues.{queue}" if queue else "spec"
        for field in ("pre_install", "post_install"):
            for index, script in enumerate(getattr(owner, field)):
                yield f"{at}.{field}.{index}.url", script.url, reaches(script.roles, queue)
    for index, service in enumerate(login.services if login else ()):
        for place, cidr in enumerate(service.source_cidrs):
            yield f"spec.login.services.{index}.source_cidrs.{place}", cidr, None in roles
    mounted = {name for q, role in roles.items() for name, _ in spec.mounts_of(q, role)}
    for name, storage in spec.storage.items():
        yield f"spec.storage.{name}.server", storage.server, name in mounted
