"""A fair-share scheduling policy."""

import math
from collections.abc import Iterator
from typing import Any

from hpcplane.engine.kind import Observed, Target
from hpcplane.model.base import Json
from hpcplane.providers.aws.batch.kind import BatchKind
from hpcplane.providers.aws.cloud import Aws

_DEFAULT_DECAY_SECONDS = 600  # What Batch takes 0 to mean.


def read_policy(found: Json) -> Json:
    policy = found.get("fairsharePolicy", {})
    return {
        "decay_seconds": policy.get("shareDecaySeconds", 0),
        "compute_reservation": policy.get("computeReservation", 0),
        "weights": {
            share["shareIdentifier"]: share.get("weightFactor", 1.0)
            for share in policy.get("shareDistribution", [])
        },
    }


class SchedulingPolicy(BatchKind):
    name = "aws.scheduling_policy"
    noun, arn_field = "scheduling_policy", "arn"

    def same(self, name: str, expected: Any, actual: Any) -> bool:
        if name == "decay_seconds":
            return bool(expected == actual or (expected, actual) == (0, _DEFAULT_DECAY_SECONDS))
        if name.startswith("weights.") and expected and actual:
            # Allows for single precision, and for rounding to Batch's four decimals.
            return math.isclose(expected, actual, rel_tol=1e-6) or round(expected, 4) == actual
        return super().same(name, expected, actual)

    def describe_some(self, cloud: Aws, arns: list[str]) -> Iterator[Json]:
        answer = cloud.call("batch", "describe_scheduling_policies", arns=arns)
        yield from answer.get("schedulingPolicies", [])

    def describe_all(self, cloud: Aws) -> Iterator[Json]:
        listed = cloud.pages("batch", "list_scheduling_policies", "schedulingPolicies")
        return iter(self.describe(cloud, [policy["arn"] for policy in listed]).values())

    def read_properties(self, target: Target, found: Json) -> Json:
        return read_policy(found)

    def create_parameters(self, name: str, properties: Json) -> Json:
        return {"name": name, "fairsharePolicy": _fair_share(properties)}

    def update(
        self, cloud: Aws, target: Target, observed: Observed, changed: frozenset[str]
    ) -> None:
        self.update_tags(cloud, target, observed)
        if changed - {"tags"}:
            wanted = _fair_share(target.properties)
            self.change(cloud, "update_scheduling_policy", arn=observed.id, fairsharePolicy=wanted)

    def delete(self, cloud: Aws, target: Target, observed: Observed) -> bool:
        # A queue that has just been deleted can still hold it.
        held = ("in use", "job queue", "JobQueue relationship")
        self.send_delete(cloud, observed.id, "arn", held)
        return True


def _fair_share(properties: Json) -> Json:
    return {
        "shareDecaySeconds": properties["decay_seconds"],
        "computeReservation": properties["compute_reservation"],
        "shareDistribution": [
            {"shareIdentifier": name, "weightFactor": weight}
            for name, weight in sorted(properties["weights"].items())
        ],
    }
