"""The labels and names that say whose a resource is."""

import hashlib
import re
from collections.abc import Mapping

from hpcplane.engine.design import Design
from hpcplane.engine.kind import Owner, Ownership, Target

DEPLOYMENT = "hpcplane-deployment"
CLUSTER = "hpcplane-cluster"
UID = "hpcplane-uid"
QUEUE = "hpcplane-queue"
ALLOW = "hpcplane-allow"

Labels = dict[str, str]


def deployment_label(owner: Owner) -> str:
    """A stack's name may be too long for a label, or differ from another's only in case."""
    if re.fullmatch(r"[a-z0-9_-]{1,63}", owner.deployment):
        return owner.deployment
    return f"{letters_and_digits(owner.deployment)[:50]}_{digest(owner.deployment)[:12]}"


def desired_labels(design: Design) -> Labels:
    owner = design.owner
    ours = {DEPLOYMENT: deployment_label(owner), CLUSTER: owner.cluster, UID: owner.uid}
    return {**design.spec.labels, **ours}


def ownership(target: Target, actual: Mapping[str, str]) -> Ownership:
    ours = {UID: target.owner.uid, DEPLOYMENT: deployment_label(target.owner)}
    return Ownership.judge(actual, ours, ALLOW)


def managed(target: Target, actual: Mapping[str, str]) -> Labels:
    """The observed `labels` property: other people's labels are left out."""
    given = (target.properties, *target.earlier)
    ours = {key for properties in given for key in properties.get("labels", {})}
    return {key: value for key, value in actual.items() if key in ours}


def merged(target: Target, actual: Mapping[str, str]) -> Labels:
    """What to send, since Google replaces labels whole: ours as wanted, the others as they are."""
    ours = managed(target, actual)
    others = {key: value for key, value in actual.items() if key not in ours}
    return {**others, **target.properties["labels"]}


def generated_name(target: Target, part: str) -> str:
    """Unique to the incarnation, so that a second create can only meet the first."""
    return f"{target.owner.cluster[:30].rstrip('-')}-{part[:20].rstrip('-')}-{target.token[:10]}"


def letters_and_digits(text: str) -> str:
    return re.sub(r"[^a-z0-9]", "", text.lower())


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
