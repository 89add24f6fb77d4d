"""The cluster that a create or an import would store, worked out by reads alone."""

import hashlib
from collections.abc import Callable, Iterable
from functools import partial

from hpcplane.control.access import authorization, shared_networks
from hpcplane.control.access.policy import require_allowed_place
from hpcplane.control.proposals.choices import on_its_network
from hpcplane.control.services import Services
from hpcplane.engine.faults import CloudError, DeniedError
from hpcplane.engine.kind import Owner
from hpcplane.engine.provider import Deployment, Discovery
from hpcplane.model import edits, old_defaults, requests
from hpcplane.model.backends import backend_of, backends
from hpcplane.model.backends.backend import Backend
from hpcplane.model.base import Json, timestamp
from hpcplane.model.errors import Errors, Reason, RefusedError
from hpcplane.model.spec import Spec
from hpcplane.model.status import ClusterState, Operation
from hpcplane.providers import load_provider
from hpcplane.store.items import BorrowedNetwork, ClusterItem


def new_owner(deployment: Deployment, operation: Operation, uid: str | None) -> Owner:
    # Deterministic, so that Begin gets the same uid when it runs twice.
    name = deployment.name
    seed = f"{name}\n{operation.idempotency_key}\n{operation.create_time}"
    derived = hashlib.sha256(seed.encode()).hexdigest()[:12]
    return Owner(name, operation.cluster or "", uid or derived)


def _new_cluster(
    services: Services,
    owner: Owner,
    spec: Spec,
    choices: Json,
    borrowed: BorrowedNetwork | None = None,
) -> ClusterItem:
    now = timestamp(services.clock())
    return ClusterItem(
        cluster=owner.cluster,
        uid=owner.uid,
        backend=backend_of(spec).name,
        account=spec.account or (services.deployment.account if spec.provider == "aws" else None),
        borrowed=borrowed,
        generation=1,
        state=ClusterState.CREATING,
        spec=spec,
        choices=old_defaults.noted(spec, choices, set()),
        create_time=now,
        update_time=now,
    )


def completed(services: Services, spec: Spec, before: Spec | None, sender: str | None) -> Spec:
    spec = edits.completed(spec, before, services.deployment.region)
    named, named_before = authorization.ids_in(spec), authorization.ids_in(before)
    errors = Errors(authorization.used_without_right(services, sender, named, named_before))
    errors += authorization.unknowable_editors(services.deployment, spec, before)
    errors.raise_any()
    return spec.model_copy(update={"account": _other_account(services.deployment, spec.account)})


def _other_account(deployment: Deployment, account: str | None) -> str | None:
    """Naming the deployment's own account is the same as naming none."""
    return None if account == deployment.account else account


def created(
    services: Services, operation: Operation, owner: Owner, spec: Spec
) -> tuple[ClusterItem, ClusterItem | None]:
    """The new cluster, and the one whose network it shares."""
    spec = completed(services, spec, None, operation.requested_by)
    require_allowed_place(services.deployment, spec, "spec")
    lender = borrowed = None
    if spec.network.from_cluster:
        lender = shared_networks.find_lender(services, operation, spec)
        borrowed = shared_networks.borrowed_from(lender)
    provider = load_provider(backend_of(spec).name)
    cloud = provider.connect(services.deployment, spec)
    choices = provider.choose(cloud, owner, on_its_network(spec, borrowed), None)
    return _new_cluster(services, owner, spec, choices, borrowed), lender


def imported(
    services: Services, owner: Owner, source: requests.ImportSource, sender: str | None
) -> tuple[ClusterItem, dict[str, str]]:
    region = source.region or services.deployment.region
    source = source.model_copy(update={"region": region})
    account = _other_account(services.deployment, source.account)
    place = {"provider": source.provider, "region": region, "account": account}
    require_allowed_place(services.deployment, Spec.model_validate(place), "source")

    def attempt(backend: Backend) -> Discovery | None:
        provider = load_provider(backend.name)
        bare = Spec.model_validate({**place, "scheduler": {"type": backend.schedulers[0]}})
        return provider.discover(provider.connect(services.deployment, bare), owner, source)

    able = (backend for backend in backends().values() if backend.provider == source.provider)
    if found := first_discovery(partial(attempt, backend) for backend in able):
        spec = completed(services, found.spec.model_copy(update={"account": account}), None, sender)
        return _new_cluster(services, owner, spec, found.choices), found.ids
    message = f"Nothing that can be imported has these ids in {region}. Check them and the Region."
    raise RefusedError.because(Reason.NOT_FOUND, message, "source.ids")


def first_discovery(attempts: Iterable[Callable[[], Discovery | None]]) -> Discovery | None:
    """The discovery of the first back end that knows the ids.

    A back end that is unavailable or denies access is skipped. If no other knows the ids, its error
    is raised, because a failed read does not prove that the resources are absent.
    """
    failures: list[CloudError] = []
    for attempt in attempts:
        try:
            if found := attempt():
                return found
        except CloudError as error:
            if error.code and not isinstance(error, DeniedError):
                raise
            failures.append(error)
    if failures:
        raise failures[0]
    return None
