"""What a blueprint is made from: a spec, and the choices that were made for it."""

from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from hpcplane.engine.kind import Owner
from hpcplane.model.base import Json, Stored
from hpcplane.model.spec import Spec

_Choices = TypeVar("_Choices", bound=Stored)


@dataclass(frozen=True)
class Design:
    """All that a blueprint is made from."""

    owner: Owner
    # Its region is always set.
    spec: Spec
    # What `Provider.choose` decided for the user.
    choices: Json
    # The queues to be finished or restored, which may lack part of what the design gives them.
    incomplete: frozenset[str] = frozenset()
    _read: dict[type, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    def chosen(self, model: type[_Choices]) -> _Choices:
        """The choices as the back end's model of them. The result is shared: do not change it."""
        if model not in self._read:
            self._read[model] = model.model_validate(self.choices)
        return cast("_Choices", self._read[model])


@dataclass(frozen=True)
class MachineGroup:
    """Nodes that a design allows, as the deployment's rules count them."""

    # Where the spec describes them, such as `spec.queues.cpu`.
    path: str
    # Includes default types. A whole family is written like `m6i.*`.
    types: tuple[str, ...]
    most_nodes: int
