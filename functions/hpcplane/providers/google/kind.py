"""What Google's kinds share: a name made from the token, and writes that give an operation.

These attributes carry an incarnation's writes from one step to the next:

operation   the verb and name of the last write's operation, until it is seen to have ended
writes      how many were answered, so that only a repeat of a lost one has the same request id
released    a cluster's last partition, which cannot be deleted, counts as gone
"""

import json
import uuid
from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

from hpcplane.engine.faults import DeniedError
from hpcplane.engine.kind import Created, Kind, Observed, Ownership, Phase, Target
from hpcplane.model.base import Json
from hpcplane.model.errors import Reason
from hpcplane.providers.google import labels
from hpcplane.providers.google.cloud import ALREADY_EXISTS, Google, Operation

# What a write returns: the operation's name, or None if it was over at once.
Started = str | None


class GoogleKind(Kind[Google]):
    service: ClassVar[str]

    @abstractmethod
    def id_for(self, google: Google, target: Target) -> str:
        """The full name that `insert` gives the incarnation."""

    @abstractmethod
    def read(self, google: Google, id_: str) -> Json | None:
        """As the service describes it."""

    @abstractmethod
    def describe(self, target: Target, id_: str, found: Json) -> Observed:
        """`raw` is filled in afterwards."""

    @abstractmethod
    def insert(self, google: Google, target: Target, id_: str) -> Started: ...

    def patch(
        self, google: Google, target: Target, observed: Observed, changed: frozenset[str]
    ) -> Started:
        raise NotImplementedError(f"{self.name} cannot change {sorted(changed)} in place")

    @abstractmethod
    def remove(self, google: Google, target: Target, observed: Observed) -> Started: ...

    def made_for(self, target: Target, found: Json) -> bool:
        return bool(found.get("labels", {}).get(labels.UID) == target.owner.uid)

    def ownership(self, target: Target, found: Json) -> Ownership | None:
        return labels.ownership(target, found.get("labels", {}))

    def operation(self, google: Google, name: str) -> Operation:
        return google.operation(self.service, name)

    def observe(self, cloud: Google, target: Target) -> Observed | None:
        if target.attributes.get("released"):
            return None
        id_ = str(target.id)
        verb, name = target.attributes.get("operation") or (None, None)
        # Asked first: once it has ended, the read that follows shows what it did.
        operation = self.operation(cloud, name) if name else None
        if operation and not operation.done and verb != "update":
            return Observed(id_, Phase.DELETING if verb == "delete" else Phase.PENDING)
        found = self.read(cloud, id_)
        observed = self._observed(target, id_, found) if found else None
        if operation is None:
            return observed
        if not operation.done:
            return replace(observed or Observed(id_), phase=Phase.PENDING)
        if operation.error and verb == "create":
            return replace(observed or Observed(id_), phase=Phase.FAILED, message=operation.error)
        if observed is None:
            return None
        if not operation.error:
            return replace(observed, attributes={**observed.attributes, "operation": None})
        if verb == "delete":  # The engine or `delete` reports the error once.
            spent = {**observed.attributes, "operation": None}
            return replace(observed, message=operation.error, attributes=spent)
        return replace(observed, update_failed=True, message=operation.error)

    def find(self, cloud: Google, target: Target) -> list[str]:
        id_ = self.id_for(cloud, target)
        found = self.read(cloud, id_)
        return [id_] if found and self.made_for(target, found) else []

    def create(self, cloud: Google, target: Target) -> Created:
        id_ = self.id_for(cloud, target)
        try:
            started = self.insert(cloud, target, id_)
        except DeniedError as error:
            if error.code not in (ALREADY_EXISTS, "conflict"):
                raise
            if not self.find(cloud, target):
                message = f"{id_} exists and is not ours. Use another name."
                raise DeniedError(message, reason=Reason.NAME_TAKEN) from error
            started = None
        return Created(id_, {"operation": started and ["create", started]})

    def update(
        self, cloud: Google, target: Target, observed: Observed, changed: frozenset[str]
    ) -> Json | None:
        self._report_failure(cloud, target, "update")
        _note(target, "update", self.patch(cloud, target, observed, changed))
        return None

    def delete(self, cloud: Google, target: Target, observed: Observed) -> bool:
        if observed.raw is None and observed.phase is Phase.FAILED:
            target.attributes["operation"] = None  # The create that failed left nothing.
            return True
        if observed.raw is None:  # It is still being created, which may go on for hours.
            if not (found := self.read(cloud, observed.id)):
                return False
            observed = self._observed(target, observed.id, found)
        self._report_failure(cloud, target, "delete")
        _note(target, "delete", self.remove(cloud, target, observed))
        return True

    def _observed(self, target: Target, id_: str, found: Json) -> Observed:
        owner = self.ownership(target, found)
        return replace(self.describe(target, id_, found), raw=found, owner=owner)

    def _report_failure(self, google: Google, target: Target, verb: str) -> None:
        """Raise, once, if the last write of this sort failed. The next attempt sends it again."""
        last_verb, name = target.attributes.get("operation") or (None, None)
        if name and last_verb == verb and (error := self.operation(google, name).error):
            target.attributes["operation"] = None
            raise DeniedError(
                f"Google could not {verb} {target.id}: {error.rstrip('.')}. "
                "Remove the cause, then send the request again under a new key.",
                reason=Reason.RESOURCE_FAILED,
            )


def request_id(target: Target, *content: object) -> str:
    """The same for a write that is sent again because its answer was lost, and only then."""
    seed = json.dumps([target.token, target.attributes.get("writes", 0), content], sort_keys=True)
    return str(uuid.UUID(labels.digest(seed)[:32], version=4))


def _note(target: Target, verb: str, started: Started) -> None:
    target.attributes["operation"] = started and [verb, started]
    target.attributes["writes"] = target.attributes.get("writes", 0) + 1
