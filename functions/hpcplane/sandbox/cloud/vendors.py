"""Stand-ins for services outside AWS. Each is added by a module that uses `stand_in`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from werkzeug import Request, Response

if TYPE_CHECKING:
    from hpcplane.sandbox.cloud.cloud import StrictCloud

# Returns None for a request that is not its own. It decodes the rest into a Call, hands that to
# `cloud.invoke`, and encodes the result or the ApiError in its vendor's format.
StandIn = Callable[["StrictCloud", Request], Response | None]

_STAND_INS: list[StandIn] = []


def stand_in(function: StandIn) -> StandIn:
    _STAND_INS.append(function)
    return function


def answer(cloud: "StrictCloud", request: Request) -> Response | None:
    responses = (function(cloud, request) for function in _STAND_INS)
    return next((response for response in responses if response is not None), None)
