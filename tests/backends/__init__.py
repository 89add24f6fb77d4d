"""What each back end brings to the crash matrix, the drift matrix and the permissions test.

A module here defines `SCENARIOS` and `DRIFT_INJECTIONS`. Tests fail if a registered back end has no
scenario, or if one of its kinds is in none of them or lacks an entry in `DRIFT_INJECTIONS`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pkgutil import walk_packages


@dataclass(frozen=True)
class Scenario:
    """A cluster's life: created from `spec`, changed to `updated`, given `job`, and deleted."""

    name: str
    backend: str
    # `(plane) -> spec`. It may first make what a user would have made by hand.
    spec: Callable
    # `(spec) -> spec`, given a copy: changes in place, replacements, an addition and a removal.
    updated: Callable
    # The fields of a submit_job request, such as {"job": {...}}. None where there are no jobs.
    job: dict | None = None
    # Added to the functions' environment.
    settings: dict = field(default_factory=dict)


@dataclass(frozen=True)
class DriftInjection:
    """How to tamper with one kind behind our back, through the cloud's plain SDK.

    Each function takes `(plane, incarnation)`: see `model.resources.Incarnation` for `.id`,
    `.applied` and `.attributes`. It may move `plane.now` on, and may remove dependants first.
    It returns False if it does not apply to this incarnation. In place of a function, text says
    why the cloud has no way to do it.
    """

    remove: Callable | str
    # By property. Each that is not write-only must be here, or in the kind's `replace_on`.
    change: dict[str, Callable | str] = field(default_factory=dict)
    # The reason with which a repair must refuse, by property or "remove". Others are repaired.
    refused: dict[str, str] = field(default_factory=dict)


@cache
def _modules():
    return [import_module(found.name) for found in walk_packages(__path__, f"{__name__}.")]


def scenarios():
    return [scenario for module in _modules() for scenario in getattr(module, "SCENARIOS", ())]


def drift_injections():
    """By the kind's name."""
    return {
        k: v for module in _modules() for k, v in getattr(module, "DRIFT_INJECTIONS", {}).items()
    }
