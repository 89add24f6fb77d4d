"""Which secrets and permissions a sender may add to a spec. All users of the nodes get them."""

from collections.abc import Iterator, Mapping

from hpcplane.control.access.authorization import identity_of, is_among, is_restricted, may_change
from hpcplane.control.clusters import design_of
from hpcplane.control.services import Services
from hpcplane.engine.inventory import Inventory
from hpcplane.model.errors import Error, Reason
from hpcplane.providers import load_provider
from hpcplane.store.items import ClusterItem, Tombstone, cluster_partition


def named_without_right(
    services: Services,
    sender: str | None,
    cluster: ClusterItem,
    before: ClusterItem | None,
    inventory: Inventory,
) -> Iterator[Error]:
    if not is_restricted(services.deployment, sender):
        return
    provider = load_provider(cluster.backend)
    design = design_of(services.deployment, cluster)
    earlier = design_of(services.deployment, before) if before else None
    for path, why in provider.needs_administrator(design, earlier).items():
        message = f"{why}; or ask one of the deployment's Administrators to add it."
        yield Error(reason=Reason.NOT_ALLOWED, path=path, message=message)
    checked = set(provider.named_secrets(before.spec).values() if before else ())
    for path, name in provider.named_secrets(cluster.spec).items():
        if name in checked:
            continue
        checked.add(name)
        tags = provider.secret_tags(inventory.cloud, name)
        if not _is_granted_to(services, sender, cluster, tags):
            yield Error(
                reason=Reason.NOT_ALLOWED,
                path=path,
                message="This secret does not exist, or has not been handed to you. Have it "
                f"tagged hpcplane:senders={identity_of(services.deployment, sender)}, or ask one "
                "of the deployment's Administrators to send the request.",
            )


def _is_granted_to(
    services: Services, sender: str | None, cluster: ClusterItem, tags: Mapping[str, str]
) -> bool:
    if is_among(services.deployment, sender, tags.get("hpcplane:senders", "").split()):
        return True
    if "hpcplane:cluster" not in tags:
        return tags.get("hpcplane:allow") == "true"
    # Anyone can reuse a deleted cluster's name, but must not get that cluster's secrets.
    namesakes = services.store.query(Tombstone, cluster_partition(cluster.cluster))
    return tags["hpcplane:cluster"] == cluster.cluster and all(
        may_change(services.deployment, sender, each) for each in namesakes
    )
