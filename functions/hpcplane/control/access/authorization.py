"""Who sent a request, and what `OwnersOnly` lets them do."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from hpcplane.control.services import Services, listed
from hpcplane.engine.blueprint import Blueprint
from hpcplane.engine.provider import Deployment
from hpcplane.model import requests
from hpcplane.model.backends.alibaba.lingjun.rules import BLOCK, block_of
from hpcplane.model.errors import Error, Reason, RefusedError, invalid
from hpcplane.model.senders import Delivery
from hpcplane.model.spec import Spec
from hpcplane.model.status import RetainedStorage
from hpcplane.store.items import Alias, ClusterItem, ResourceItem
from hpcplane.store.store import Store
from hpcplane.store.views import list_retained

# `requested_by` of hpcplane's own requests. A trigger's requests add a slash and a suffix.
OURSELVES = "hpcplane"
EXPIRY_KEY_PREFIX = f"{OURSELVES}/expire/"

# An account number, user id or role id, with an optional session. OURSELVES cannot match.
_SENDER_ID = re.compile(r"[A-Z0-9]+(:.+)?")


def sender_of_message(
    deployment: Deployment, sender_id: str | None, origin: str | None
) -> str | None:
    """Anyone can put an origin on a message, so it is trusted only from the forward function."""
    if sender_id is None or not _SENDER_ID.fullmatch(sender_id):
        return None
    forwarded = sender_id.partition(":")[0] == deployment.settings.get("FORWARD_ROLE_ID")
    return f"event:{origin or 'unknown'}" if forwarded else sender_id


def first_sender(
    deployment: Deployment, sender: str | None, earlier: Sequence[Delivery], origin: str | None
) -> str | None:
    """The original sender of a redriven dead letter. Only an administrator is trusted to name it,
    and the request does not gain the rights of the person who redrives it."""
    for delivery in reversed(earlier):
        before = delivery.sender_id
        if not (before and before.startswith("event:")):
            before = sender_of_message(deployment, before, origin)
        if not is_administrator(deployment, sender):
            same = identity_of(deployment, before) == identity_of(deployment, sender)
            if is_restricted(deployment, sender) and not same:
                return None
        else:
            sender = before
    return sender


def is_ourselves(sender: str | None) -> bool:
    return sender is not None and sender.partition("/")[0] == OURSELVES


def identity_of(deployment: Deployment, sender: str | None) -> str | None:
    """A caller can usually choose the session name, so the identity is the role, not the
    session."""
    if sender is None or sender.startswith("event:"):
        return sender
    principal = sender.partition(":")[0]
    return sender if principal in listed(deployment, "PERSONAL_ROLES") else principal


def is_among(deployment: Deployment, sender: str | None, entries: Iterable[str]) -> bool:
    """A role id matches all its sessions, and `event:ACCOUNT/*` all that account's sources."""
    if (identity := identity_of(deployment, sender)) is None:
        return False
    is_event = identity.startswith("event:")
    wider = f"{identity.partition('/')[0]}/*" if is_event else identity.partition(":")[0]
    return not {identity, wider}.isdisjoint(entries)


def is_administrator(deployment: Deployment, sender: str | None) -> bool:
    administrators = listed(deployment, "ADMINISTRATORS")
    return is_ourselves(sender) or is_among(deployment, sender, administrators)


def is_restricted(deployment: Deployment, sender: str | None) -> bool:
    owners_only = deployment.settings.get("OWNERS_ONLY") != "false"
    return owners_only and not is_administrator(deployment, sender)


def may_change(deployment: Deployment, sender: str | None, cluster: ClusterItem) -> bool:
    is_editor = is_among(deployment, sender, cluster.spec.editors)
    return is_editor or not _is_not_owner(deployment, sender, cluster.owner)


def require_owner(deployment: Deployment, sender: str | None, cluster: ClusterItem) -> None:
    if not may_change(deployment, sender, cluster):
        what, remedy = f"Cluster {cluster.cluster}", "to send it, or to add you to spec.editors"
        raise RefusedError(_not_owner(deployment, sender, cluster.owner, what, "cluster", remedy))


def unknowable_editors(deployment: Deployment, spec: Spec, before: Spec | None) -> Iterator[Error]:
    """Errors for editors that name one session of a shared role, which no sender can match."""
    for index, editor in enumerate(spec.editors):
        role = identity_of(deployment, editor)
        if role != editor and not (before and editor in before.editors):
            yield invalid(
                f"spec.editors.{index}",
                f"Whoever assumes {role} can choose the session's name. Give {role} alone, for "
                "everyone with that role, or have it added to the deployment's PersonalRoles.",
            )


def check_outside_lane(services: Services, request: requests.Request, sender: str | None) -> None:
    """Raises RefusedError if the sender may not send this request."""
    # Begin checks requests in the lane, because the owner can change while they wait.
    in_begin = request.machine in (requests.Machine.PROVISION, requests.Machine.TEARDOWN)
    if in_begin or request.senders == "anyone" or not is_restricted(services.deployment, sender):
        return
    store = services.store
    cluster = store.cluster(request.cluster)
    if request.cancels:
        target = store.operation(request.cancels)
        asker = identity_of(services.deployment, target.operation.requested_by) if target else None
        if not _is_not_owner(services.deployment, sender, asker):
            return
        if cluster is None:  # Its create may be waiting in the lane.
            what = f"Request {request.cancels}"
            message = f"{what} is not one of yours. Check the key, or ask an administrator."
            raise RefusedError.because(Reason.NOT_OWNER, message, "target")
    if cluster:
        require_owner(services.deployment, sender, cluster)


def used_without_right(
    services: Services, sender: str | None, paths: Mapping[str, str], earlier: Collection[str]
) -> Iterator[Error]:
    """Errors for using another owner's network or storage by id, which would expose it."""
    if not is_restricted(services.deployment, sender):
        return
    new = {id_: path for id_, path in paths.items() if id_ not in earlier}
    retained = list_retained(services.store) if new else []
    for id_, path in new.items():
        for maker in _makers(services.store, id_, retained):
            if not may_change(services.deployment, sender, maker):
                what = f"{id_}, made for cluster {maker.cluster},"
                yield _not_owner(services.deployment, sender, maker.owner, what, path, "to send it")


def made_by_clusters(store: Store, ids: Collection[str]) -> set[str]:
    retained = list_retained(store) if ids else []
    return {id_ for id_ in ids if any(_makers(store, id_, retained))}


def ids_used_by(blueprint: Blueprint) -> dict[str, str]:
    return {each.existing_id: "spec" for each in blueprint.resources.values() if each.existing_id}


def ids_in(spec: Spec | None) -> dict[str, str]:
    """The id of each existing network part and file system in the spec, with its path."""
    if spec is None:
        return {}
    named = {
        storage.existing_id: f"spec.storage.{name}.existing_id"
        for name, storage in spec.storage.items()
        if storage.existing_id
    }
    if existing := spec.network.existing:
        ids = (existing.vpc_id, *existing.subnet_ids, *existing.security_group_ids)
        named |= dict.fromkeys(ids, "spec.network.existing")
    if (vpd := block_of(spec).vpd) and (place := vpd.monitoring):
        named |= dict.fromkeys((place.vpc_id, place.vswitch_id), f"{BLOCK}.vpd.monitoring")
    return named


def _makers(store: Store, id_: str, retained: list[RetainedStorage]) -> Iterator[ClusterItem]:
    """The cluster that owns this object, or the clusters that retained it.

    Lustre admits the group or subnet that is retained with it, which so gives access to the data.
    """
    if left := [each for each in retained if id_ == each.id or id_ in each.left_with]:
        makers = (store.cluster_or_tombstone(each.cluster, each.cluster_uid) for each in left)
        yield from filter(None, makers)
        return
    for alias in store.query(Alias, f"ALIAS#{id_}"):
        if cluster := store.cluster(alias.cluster):
            item = store.of_cluster(ResourceItem, alias.cluster, f"{cluster.uid}#{alias.address}")
            if item and any(each.owned and each.id == id_ for each in item.record.live()):
                yield cluster


def _is_not_owner(deployment: Deployment, sender: str | None, owner: str | None) -> bool:
    if not is_restricted(deployment, sender):
        return False
    return owner is None or owner != identity_of(deployment, sender)


def _not_owner(
    deployment: Deployment, sender: str | None, owner: str | None, what: str, path: str, remedy: str
) -> Error:
    return Error(
        reason=Reason.NOT_OWNER,
        path=path,
        message=f"{what} belongs to {owner or 'no known sender'}, and this request came from "
        f"{identity_of(deployment, sender) or 'an unknown sender'}. Ask that owner, or one of the "
        f"deployment's Administrators, {remedy}.",
    )
