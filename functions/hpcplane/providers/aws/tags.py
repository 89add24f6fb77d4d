"""The tags that name a resource's owner, and users' labels.

Every taggable kind has the property `tags`: the labels and our own tags in one map, so that
one comparison and one update serve both.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from hpcplane.engine.design import Design
from hpcplane.engine.kind import Observed, Owner, Ownership, Tagged, Target
from hpcplane.model.base import Json

DEPLOYMENT = "hpcplane:deployment"
CLUSTER = "hpcplane:cluster"
UID = "hpcplane:uid"
ADDRESS = "hpcplane:address"
INCARNATION = "hpcplane:incarnation"
ALLOW = "hpcplane:allow"
SENDERS = "hpcplane:senders"

Tags = dict[str, str]


def desired_tags(design: Design, address: str) -> Tags:
    """The `tags` property of a resource."""
    owner = design.owner
    return {
        **design.spec.labels,
        DEPLOYMENT: owner.deployment,
        CLUSTER: owner.cluster,
        UID: owner.uid,
        ADDRESS: address,
    }


def named_tags(design: Design, address: str) -> Tags:
    """`desired_tags` and the name that the console shows, unless a label gives one."""
    return {"Name": f"{design.owner.cluster} {address}", **desired_tags(design, address)}


def creation_tags(target: Target) -> Tags:
    """The tags for a create call. If its answer is lost, `find` searches for the incarnation."""
    return {**target.properties["tags"], INCARNATION: str(target.incarnation)}


def identity_tags(target: Target) -> Tags:
    return {UID: target.owner.uid, ADDRESS: target.address, INCARNATION: str(target.incarnation)}


def made_for(target: Target, actual: Mapping[str, str]) -> bool:
    return identity_tags(target).items() <= actual.items()


def with_tags(observed: Observed, target: Target, actual: Mapping[str, str]) -> Observed:
    """With its owner, and the `tags` property, from which other people's tags are left out."""
    keys = {key for given in (target.properties, *target.earlier) for key in given.get("tags", {})}
    managed = {key: value for key, value in actual.items() if key in keys}
    ours = {UID: target.owner.uid, DEPLOYMENT: target.owner.deployment}
    return replace(
        observed,
        properties={**observed.properties, "tags": managed},
        owner=Ownership.judge(actual, ours, ALLOW),
    )


def tag_changes(target: Target, observed: Json) -> tuple[Tags, list[str]]:
    """The tags to set and the keys to remove, given the observed properties."""
    wanted, actual = target.properties["tags"], observed["tags"]
    to_set = {key: value for key, value in wanted.items() if actual.get(key) != value}
    return to_set, sorted(actual.keys() - wanted.keys())


def tagged(id_: str, actual: Mapping[str, str], owners: Iterable[Owner]) -> Tagged | None:
    """The object as one of these owners', if its tags say so."""
    claimed = (actual.get(DEPLOYMENT), actual.get(UID))
    if ADDRESS in actual and any(claimed == (owner.deployment, owner.uid) for owner in owners):
        return Tagged(id_, actual[UID], actual[ADDRESS])
    return None


def owned_by(owners: Sequence[Owner], objects: Iterable[tuple[str, Tags]]) -> list[Tagged]:
    return [ours for id_, actual in objects if (ours := tagged(id_, actual, owners))]


def import_problem(arn: str, actual: Tags) -> str | None:
    if UID in actual:
        owner = actual.get(CLUSTER, actual[UID])
        return f"{arn} belongs to the cluster {owner} already. Change it there."
    if actual.get(ALLOW) != "true":
        return f"{arn} may not be imported. Tag it {ALLOW}=true to allow that."
    return None


def tag_list(tags: Mapping[str, str]) -> list[Json]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def tag_map(tags: Iterable[Json] | None) -> Tags:
    return {tag["Key"]: tag.get("Value", "") for tag in tags or ()}


def deciding(own: Tags, inherited: Tags) -> Tags:
    """The tags that say who may use an object: its own, unless they are silent on that."""
    return own if own.keys() & {ALLOW, SENDERS} else inherited
