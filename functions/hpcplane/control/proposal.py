"""What a request would make of a cluster, worked out by reads alone.

Begin and dry runs both come through here, so a plan shows what an operation does.
"""

import hashlib
from dataclasses import dataclass, field
from functools import partial

from hpcplane.control import loans, owners
from hpcplane.control.amendments import amend_records
from hpcplane.control.clusters import as_providers_see, blueprint_of, design_of, holdings_of
from hpcplane.control.finding import first_discovery
from hpcplane.control.jobs.fit import check_fit
from hpcplane.control.jobs.readiness import new_mounts
from hpcplane.control.policy import require_allowed_place
from hpcplane.control.services import Services
from hpcplane.engine.blueprint import Blueprint, entry_of
from hpcplane.engine.holdings import Holdings
from hpcplane.engine.kind import Owner
from hpcplane.engine.plan import Planned, plan, scope_of_edit
from hpcplane.engine.provider import Discovery
from hpcplane.model import edits, requests
from hpcplane.model.backends import backend_of, backends
from hpcplane.model.backends.backend import Backend
from hpcplane.model.base import Json, epoch_seconds, timestamp
from hpcplane.model.checks import check_spec
from hpcplane.model.errors import Reason, RefusedError, invalid
from hpcplane.model.resources import ResourceRecord
from hpcplane.model.spec import Spec
from hpcplane.model.status import ClusterState, Operation
from hpcplane.providers import load_provider
from hpcplane.store.items import BorrowedNetwork, ClusterItem


@dataclass
class Proposal:
    before: ClusterItem | None
    cluster: ClusterItem
    blueprint: Blueprint
    holdings: Holdings
    scope: set[str]
    # The changes within the scope, going by the records.
    planned: dict[str, Planned]
    # For an import, the object to adopt at each address.
    adopted: dict[str, str] = field(default_factory=dict)
    # The addresses whose records were changed in `holdings`, and which Begin must store.
    amended: list[str] = field(default_factory=list)
    # The cluster whose network a new one takes, as it was read.
    lender: ClusterItem | None = None


def subject_of(services: Services, request: requests.Request) -> ClusterItem | None:
    if isinstance(request, requests.CleanUp) and request.expected_uid:
        return services.store.cluster_or_tombstone(request.cluster, request.expected_uid)
    return services.store.cluster(request.cluster)


def propose(
    services: Services,
    operation: Operation,
    request: requests.Request,
    before: ClusterItem | None,
    *,
    records: dict[str, ResourceRecord] | None = None,
    uid: str | None = None,
) -> Proposal:
    """Raises RefusedError with what is wrong, and CloudError if a read fails.

    For dry runs: `records` take the place of the stored ones, and a new cluster gets `uid`.
    """
    sender = operation.requested_by
    if before is not None:
        owners.require_owner(services, sender, before)
    check_expectations(request, before)
    adopted: dict[str, str] = {}
    lender = None
    owner = _new_owner(services, operation, uid)
    if before is not None:
        cluster = _edited(services, request, before, sender)
    elif isinstance(request, requests.WholeSpec):
        cluster, lender = _created(services, operation, owner, request.spec)
    elif isinstance(request, requests.ImportCluster):
        cluster, adopted = _imported(services, owner, request.source, sender)
    else:
        raise not_found(request.cluster)
    if before is None:
        cluster.owner = owners.identity_of(services, sender)
    check_fit(services, request, cluster)
    blueprint, holdings = blueprint_of(services, cluster), holdings_of(services, cluster)
    if owners.is_restricted(services, sender):
        # Again, now that the provider has put each id in the form in which it is recorded.
        used, earlier = (
            owners.ids_used_by(each) for each in (blueprint, blueprint_of(services, before))
        )
        if errors := list(owners.used_without_right(services, sender, used, earlier)):
            raise RefusedError(*errors)
    if records is not None:
        holdings.records = records
    amended = amend_records(services.store, holdings, blueprint)
    planned = plan(holdings, blueprint)
    if entry := edits.entry_named(request):
        scope = scope_of_edit(holdings, blueprint_of(services, before), blueprint, planned, entry)
    elif isinstance(request, requests.CleanUp) and not cluster.deleting:
        scope = {address for address, record in holdings.records.items() if record.deferred}
        # What failed only to be removed is finished once this has removed it.
        unwanted = set(cluster.unfinished) - blueprint.resources.keys()
        scope |= {address for address in unwanted if not holdings.current(address)}
    else:
        scope = {*blueprint.resources, *holdings.records, *cluster.unfinished}
    in_scope = {address: step for address, step in planned.items() if address in scope}
    return Proposal(before, cluster, blueprint, holdings, scope, in_scope, adopted, amended, lender)


def not_found(cluster: str) -> RefusedError:
    message = f"There is no cluster {cluster}. Check the name, or create it first."
    return RefusedError.because(Reason.NOT_FOUND, message, "cluster")


def check_expectations(request: requests.Request, cluster: ClusterItem | None) -> None:
    uid, generation = (cluster.uid, cluster.generation) if cluster else (None, 0)
    remedy = "Read the cluster again, and resend if the change still fits."
    if request.expected_uid not in (None, uid):
        message = f"Its uid is {uid or 'none'}, not {request.expected_uid}. {remedy}"
        raise RefusedError.because(Reason.UID_MISMATCH, message, "expected_uid")
    if request.expected_generation not in (None, generation):
        message = f"Its generation is {generation}, not {request.expected_generation}. {remedy}"
        raise RefusedError.because(Reason.GENERATION_MISMATCH, message, "expected_generation")


def _new_owner(services: Services, operation: Operation, uid: str | None) -> Owner:
    # Derived, so that Begin arrives at the same uid when it runs twice.
    name = services.deployment.name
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
        choices=choices,
        create_time=now,
        update_time=now,
    )


def _completed(services: Services, spec: Spec, before: Spec | None, sender: str | None) -> Spec:
    spec = edits.completed(spec, before, services.deployment.region)
    if errors := list(
        owners.used_without_right(services, sender, owners.ids_in(spec), owners.ids_in(before))
    ):
        raise RefusedError(*errors)
    return spec.model_copy(update={"account": _other_account(services, spec.account)})


def _other_account(services: Services, account: str | None) -> str | None:
    """Naming the deployment's own account is the same as naming none."""
    return None if account == services.deployment.account else account


def _created(
    services: Services, operation: Operation, owner: Owner, spec: Spec
) -> tuple[ClusterItem, ClusterItem | None]:
    """The new cluster, and the one whose network it shares."""
    spec = _completed(services, spec, None, operation.requested_by)
    require_allowed_place(services, spec, "spec")
    _check_expiry(services, spec, None)
    lender = loans.find_lender(services, operation, spec) if spec.network.from_cluster else None
    borrowed = loans.borrowed_from(lender) if lender else None
    provider = load_provider(backend_of(spec).name)
    cloud = provider.connect(services.deployment, spec)
    choices = provider.choose(cloud, owner, _on_its_network(spec, borrowed), None)
    return _new_cluster(services, owner, spec, choices, borrowed), lender


def _on_its_network(spec: Spec, borrowed: BorrowedNetwork | None) -> Spec:
    """Back ends have rules for existing networks, which could not be checked until now."""
    spec = as_providers_see(spec, borrowed)
    found = check_spec(spec) if borrowed else []
    # A user may not give `internet` beside `existing`, but this one is the lender's.
    if errors := [error for error in found if error.path != "spec.network.internet"]:
        raise RefusedError(*errors)
    return spec


def _imported(
    services: Services, owner: Owner, source: requests.ImportSource, sender: str | None
) -> tuple[ClusterItem, dict[str, str]]:
    region = source.region or services.deployment.region
    source = source.model_copy(update={"region": region})
    account = _other_account(services, source.account)
    place = {"provider": source.provider, "region": region, "account": account}
    require_allowed_place(services, Spec.model_validate(place), "source")

    def attempt(backend: Backend) -> Discovery | None:
        provider = load_provider(backend.name)
        bare = Spec.model_validate({**place, "scheduler": {"type": backend.schedulers[0]}})
        return provider.discover(provider.connect(services.deployment, bare), owner, source)

    able = (backend for backend in backends().values() if backend.provider == source.provider)
    if found := first_discovery(partial(attempt, backend) for backend in able):
        spec = _completed(
            services, found.spec.model_copy(update={"account": account}), None, sender
        )
        return _new_cluster(services, owner, spec, found.choices), found.ids
    message = f"Nothing that can be imported has these ids in {region}. Check them and the Region."
    raise RefusedError.because(Reason.NOT_FOUND, message, "source.ids")


def _edited(
    services: Services, request: requests.Request, before: ClusterItem, sender: str | None
) -> ClusterItem:
    cluster = before.model_copy(update={"update_time": timestamp(services.clock())})
    if isinstance(request, requests.DeleteCluster):
        cluster.generation += not before.deleting
        cluster.deleting = True
    elif not isinstance(request, requests.CleanUp):
        _check_state(request, before)
        cluster.deleting = False
        if spec := _edited_spec(services, request, before):
            cluster.spec = _completed(services, spec, before.spec, sender)
            cluster.choices = _choices(services, cluster.spec, before)
            cluster.new_mounts = new_mounts(before, cluster.spec)
            cluster.generation += before.deleting or not edits.same_spec(cluster.spec, before.spec)
    busy = ClusterState.UPDATING if cluster.ready_time else ClusterState.CREATING
    cluster.state = ClusterState.DELETING if cluster.deleting else busy
    return cluster


def _check_state(request: requests.Request, before: ClusterItem) -> None:
    failed = before.state == ClusterState.FAILED
    if before.deleting and not (failed and isinstance(request, requests.ApplyCluster)):
        remedy = (
            "Send delete_cluster again, or apply_cluster to keep it."
            if failed
            else "Wait for its jobs, or send delete_cluster with running_jobs: end."
        )
        message = f"Cluster {before.cluster} is being deleted. {remedy}"
        raise RefusedError.because(Reason.CLUSTER_DELETING, message, "cluster")
    creates = isinstance(request, requests.CreateCluster | requests.ImportCluster)
    if creates and not (failed and before.ready_time is None):
        message = f"Cluster {before.cluster} exists. Use apply_cluster, or another name."
        raise RefusedError.because(Reason.ALREADY_EXISTS, message, "cluster")


def _edited_spec(services: Services, request: requests.Request, before: ClusterItem) -> Spec | None:
    if isinstance(request, requests.WholeSpec):
        return request.spec
    if entry := edits.entry_named(request):
        resuming = entry in map(entry_of, before.unfinished)
        if isinstance(request, requests.RemoveQueue | requests.UnmountNas):
            # What is not gone yet can be removed again: to finish that, or to end its jobs.
            records = services.store.records(before.cluster, before.uid).values()
            resuming |= any(entry_of(r.address) == entry and any(r.live()) for r in records)
        return edits.edit_entry(before.spec, request, resuming=resuming)
    return None


def _choices(services: Services, spec: Spec, before: ClusterItem) -> Json:
    provider = load_provider(before.backend)
    if errors := edits.changed_fixed_fields(before.spec, spec, provider.fixed_fields):
        raise RefusedError(*errors)
    _check_expiry(services, spec, before.spec)
    design, spec = design_of(services, before), _on_its_network(spec, before.borrowed)
    return provider.choose(provider.connect(services.deployment, spec), design.owner, spec, design)


def _check_expiry(services: Services, spec: Spec, before: Spec | None) -> None:
    at = spec.expiry.at if spec.expiry else None
    unchanged = before is not None and before.expiry is not None and before.expiry.at == at
    if at and not unchanged and epoch_seconds(at) < services.clock():
        raise RefusedError(invalid("spec.expiry.at", f"{at} has passed. Give a later time."))
