"""Who sent a request, and what `OwnersOnly` lets them do."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from hpcplane.control.services import Services, listed
from hpcplane.engine.blueprint import Blueprint
from hpcplane.engine.provider import Deployment
from hpcplane.model import requests
from hpcplane.model.errors import Error, Reason, RefusedError, invalid
from hpcplane.model.senders import Delivery
from hpcplane.model.spec import Spec
from hpcplane.model.status import RetainedStorage
from hpcplane.store.items import Alias, ClusterItem, ResourceItem
from hpcplane.store.store import Store
from hpcplane.store.views import list_retained

# `requested_by` of the requests that we send ourselves. A trigger's is this, a slash and more.
OURSELVES = "hpcplane"
EXPIRY_KEY_PREFIX = f"{OURSELVES}/expire/"

# An account's number or a user's or role's id, and perhaps a session. None can be OURSELVES.
_SENDER_ID = re.compile(r"[A-Z0-9]+(:.+)?")


def sender_of_message(
    deployment: Deployment, sender_id: str | None, origin: str | None
) -> str | None:
    """Anyone can put an origin on a message, so only the forward function's counts."""
    if sender_id is None or not _SENDER_ID.fullmatch(sender_id):
        return None
    forwarded = sender_id.partition(":")[0] == deployment.settings.get("FORWARD_ROLE_ID")
    return f"event:{origin or 'unknown'}" if forwarded else sender_id


def first_sender(
    deployment: Deployment, sender: str | None, earlier: Sequence[Delivery], origin: str | None
) -> str | None:
    """Whose request a redriven dead letter is. Only an administrator's word counts for that, and
    whoever redrives another's letter does not lend it their own rights."""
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
    """Whoever assumes a role may usually choose the session's name, so the role is the owner."""
    if sender is None or sender.startswith("event:"):
        return sender
    principal = sender.partition(":")[0]
    return sender if principal in listed(deployment, "PERSONAL_ROLES") else principal


def is_among(deployment: Deployment, sender: str | None, entries: Iterable[str]) -> bool:
    """A role's id stands for all its sessions, and `event:ACCOUNT/*` for all its sources."""
    if (identity := identity_of(deployment, sender)) is None:
        return False
    is_event = identity.startswith("event:")
    wider = f"{identity.partition('/')[0]}/*" if is_event else identity.partition(":")[0]
    return not {identity, wider}.isdisjoint(entries)


def is_administrator(deployment: Deployment, sender: str | None) -> bool:
    return is_ourselves(sender) or is_among(
        deployment, sender, listed(deployment, "ADMINISTRATORS")
    )


def is_restricted(deployment: Deployment, sender: str | None) -> bool:
    owners_only = deployment.settings.get("OWNERS_ONLY") != "false"
    return owners_only and not is_administrator(deployment, sender)


def may_change(deployment: Deployment, sender: str | None, cluster: ClusterItem) -> bool:
    is_editor = is_among(deployment, sender, cluster.spec.editors)
    return is_editor or not _is_stranger(deployment, sender, cluster.owner)


def require_owner(deployment: Deployment, sender: str | None, cluster: ClusterItem) -> None:
    if not may_change(deployment, sender, cluster):
        what, remedy = f"Cluster {cluster.cluster}", "to send it, or to add you to spec.editors"
        raise RefusedError(_not_owner(deployment, sender, cluster.owner, what, "cluster", remedy))


def unknowable_editors(deployment: Deployment, spec: Spec, before: Spec | None) -> Iterator[Error]:
    """One session of a role that is not personal would never match any sender."""
    for index, editor in enumerate(spec.editors):
        role = identity_of(deployment, editor)
        if role != editor and not (before and editor in before.editors):
            yield invalid(
                f"spec.editors.{index}",
                f"Whoever assumes {role} can choose the session's name. Give {role} alone, for "
                "everyone with that role, or have it added to the deployment's PersonalRoles.",
            )


def check_outside_lane(services: Services, request: requests.Request, sender: str | None) -> None:
    """Raises RefusedError."""
    # Begin checks what takes the lane, since the owner may change before its turn.
    in_begin = request.machine in (requests.Machine.PROVISION, requests.Machine.TEARDOWN)
    if in_begin or request.senders == "anyone" or not is_restricted(services.deployment, sender):
        return
    store = services.store
    cluster = store.cluster(request.cluster)
    if request.cancels:
        target = store.operation(request.cancels)
        asker = identity_of(services.deployment, target.operation.requested_by) if target else None
        if not _is_stranger(services.deployment, sender, asker):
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
    """Naming another owner's network or storage by its id would open it to the sender's nodes."""
    if not is_restricted(services.deployment, sender):
        return
    new = {id_: path for id_, path in paths.items() if id_ not in earlier}
    retained = list_retained(services.store) if new else []
    for id_, path in new.items():
        for maker in _makers(services.store, id_, retained):
            if not may_change(services.deployment, sender, maker):
                what = f"{id_}, made for cluster {maker.cluster},"
                yield _not_owner(services.deployment, sender, maker.owner, what, path, "to send it")


def ids_used_by(blueprint: Blueprint) -> dict[str, str]:
    return {each.existing_id: "spec" for each in blueprint.resources.values() if each.existing_id}


def ids_in(spec: Spec | None) -> dict[str, str]:
    """The path at which it names each existing network and file system."""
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
    return named


def _makers(store: Store, id_: str, retained: list[RetainedStorage]) -> Iterator[ClusterItem]:
    """The cluster that has this object as its own, or those that left it behind.

    Lustre admits its whole subnet, so the network that was left with storage opens that too.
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


def _is_stranger(deployment: Deployment, sender: str | None, owner: str | None) -> bool:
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
