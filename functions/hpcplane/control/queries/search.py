"""The `find` query: searches a provider for resources, whoever created them."""

import json
from collections.abc import Iterable

from hpcplane.control.access.policy import require_allowed_place
from hpcplane.control.services import Services
from hpcplane.engine.faults import CloudError, DeniedError
from hpcplane.engine.provider import Deployment
from hpcplane.model.backends import backends
from hpcplane.model.backends.backend import Backend
from hpcplane.model.base import Json
from hpcplane.model.errors import Reason, RefusedError, invalid
from hpcplane.model.explain import validate
from hpcplane.model.queries import FindQuery, FoundPage
from hpcplane.model.search import Found, Search
from hpcplane.model.spec import Spec
from hpcplane.providers import load_provider

# A Lambda response holds 6 MB.
PAGE_BYTES = 5_000_000
# A service that a Region lacks has no endpoint there, which looks like a transient fault.
_TRIES_WITHOUT_ANSWER = 3


def find(services: Services, arguments: Json, notes: Json) -> Json:
    """One page of one back end's results. Nothing is kept, so each page searches afresh."""
    query = validate(FindQuery, arguments)
    backend = backends().get(query.backend)
    if backend is None or backend.provider != query.search.provider:
        message = f"This stack has no back end {query.backend} on {query.search.provider}."
        raise RefusedError(invalid("backend", f"{message} Upgrade it."))
    region = query.search.region or services.deployment.region
    search = query.search.model_copy(update={"region": region})
    try:
        found = {each.id: each for each in _search(services.deployment, backend, search)}
    except CloudError as error:
        notes.setdefault("unanswered", 0)
        if not (error.code or isinstance(error, DeniedError)):
            notes["unanswered"] += 1
        if notes["unanswered"] < _TRIES_WITHOUT_ANSWER:
            raise
        message = f"{str(error).rstrip('.')}. The service may not be offered in {search.region}."
        raise RefusedError.because(Reason.CLOUD_ERROR, message) from error
    later = [found[id_] for id_ in sorted(found) if query.after is None or id_ > query.after]
    return _page(later).model_dump(mode="json")


def _search(deployment: Deployment, backend: Backend, search: Search) -> Iterable[Found]:
    place = search.model_dump(include={"provider", "region", "account"})
    if search.account == deployment.account:
        place["account"] = None
    bare = Spec.model_validate({**place, "scheduler": {"type": backend.schedulers[0]}})
    if errors := list(backend.unsupported(bare)):
        raise RefusedError(*(invalid("search.account", error.message) for error in errors))
    require_allowed_place(deployment, bare, "search")
    provider = load_provider(backend.name)
    for found in provider.search(provider.connect(deployment, bare), search):
        if search.admits(found):
            yield found.model_copy(update={"backend": backend.name})


def _page(found: list[Found]) -> FoundPage:
    size = 0
    for taken, each in enumerate(found):
        size += len(json.dumps(each.model_dump(mode="json"))) + len(", ")
        if taken and size > PAGE_BYTES:
            return FoundPage(found=found[:taken], more=True)
    return FoundPage(found=found, more=False)
