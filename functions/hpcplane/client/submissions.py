"""Requests on their way: checked, given keys, and put in the order in which to send them."""

import re
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from hpcplane.model.base import KEY_PATTERN, Json
from hpcplane.model.errors import RefusedError, invalid
from hpcplane.model.parsing import parse_request
from hpcplane.model.request_files import Validation
from hpcplane.model.requests import Machine, Request
from hpcplane.model.status import Operation

# A request as a dict or as a model.
AnyRequest = Json | Request

KEY_PREFIX_LENGTH = 100


@dataclass
class Submission:
    key: str
    # None when following a key that someone else sent.
    request: Request | None = None
    # Of the request and of its text, which is all that a stack knows of one that it cannot read.
    hashes: tuple[str, ...] = ()
    # The revisions of the key's rejections from before it was sent.
    old_rejections: set[str | None] = field(default_factory=set)
    # The same request had been sent under this key before.
    repeated: bool = False
    # None until the control plane has taken the message from the queue.
    operation: Operation | None = None


def check_all(requests: Iterable[AnyRequest]) -> Validation:
    found = Validation()
    for request in requests:
        try:
            document = request.as_sent() if isinstance(request, Request) else request
            found.requests.append(parse_request(document))
        except RefusedError as refusal:
            found.errors += refusal.error.all()
    return found


def with_keys(requests: Iterable[Request], key_prefix: str | None = None) -> list[Request]:
    """Each request with a key: its own, else one derived from the prefix, else a fresh one."""
    if key_prefix is not None and not (len(key_prefix) <= KEY_PREFIX_LENGTH and is_key(key_prefix)):
        message = f"Use 1 to {KEY_PREFIX_LENGTH} letters, digits and ._:/- as the key prefix."
        raise RefusedError(invalid("key_prefix", message))
    seen: Counter[str] = Counter()
    keyed = []
    for request in requests:
        # From the content, not the position, so that one run may submit several times.
        content = request.digest()[-16:]
        seen[content] += 1
        derived = key_prefix and f"{key_prefix}/{content}-{seen[content]}"
        verb = "plan" if request.dry_run else request.action.partition("_")[0]
        fresh = f"{request.cluster}-{verb}-{secrets.token_hex(6)}"
        key = request.idempotency_key or derived or fresh
        keyed.append({**request.as_sent(), "idempotency_key": key})
    return check_all(keyed).checked()


def checked_name(cluster: str) -> str:
    return check_all([{"action": "check_drift", "cluster": cluster}]).checked()[0].cluster


def is_key(text: str) -> bool:
    return re.fullmatch(KEY_PATTERN, text) is not None


def in_waves(requests: Sequence[Request]) -> Iterator[list[Request]]:
    """Runs of requests that can be sent together and still take effect in order.

    Drift checks, dry runs and jobs do not queue in the cluster's lane, so they would overtake it
    or be overtaken.
    """

    def sort(request: Request) -> str:
        if request.route == Machine.DRIFT:
            return "read"
        return request.action if request.machine == Machine.JOB else "change"

    for _, wave in groupby(requests, sort):
        yield list(wave)


def as_dry_runs(requests: Iterable[Request]) -> Iterator[Json]:
    """A dry run of each change, which assumes the changes to its cluster before it."""
    earlier: dict[str, list[Json]] = {}
    for request in requests:
        if request.machine == Machine.DRIFT or request.cancels:
            continue
        document = request.as_sent()
        document.pop("idempotency_key", None)
        before = earlier.setdefault(request.cluster, [])
        yield {**document, "dry_run": True, "assume": [*before, *request.assume]}
        if not request.dry_run:
            before.append(document)
