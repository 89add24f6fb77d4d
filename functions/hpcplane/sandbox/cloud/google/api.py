"""Google's REST conventions: routes, bearer tokens, errors, models, labels and pages."""

import json
import re
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from werkzeug import Request, Response
from werkzeug.exceptions import HTTPException
from werkzeug.routing import Map, Rule

from hpcplane.sandbox.cloud import registry
from hpcplane.sandbox.cloud.calls import ApiError, Call, Json
from hpcplane.sandbox.cloud.registry import Handler
from hpcplane.sandbox.cloud.vendors import stand_in
from hpcplane.sandbox.cloud.world import Region

if TYPE_CHECKING:
    from hpcplane.sandbox.cloud.cloud import StrictCloud

# Ids are full names, which hold the project and the place, so all state is in one Region.
ACCOUNT, REGION = "google", "global"
NAME = r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?"  # [api] RFC 1035.

# [docs] A service's endpoint in one location is LOCATION-SERVICE.googleapis.com.
_PATH = re.compile(r"/(?:([a-z0-9-]+)-)?([a-z]+)\.googleapis\.com/")
_ROUTES = Map(merge_slashes=False)
_HTTP_STATUS = {
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "ABORTED": 409,
    "RESOURCE_EXHAUSTED": 429,
    "INTERNAL": 500,
    "UNIMPLEMENTED": 501,
}
_REASONS = {"NOT_FOUND": "notFound", "ALREADY_EXISTS": "alreadyExists", "INTERNAL": "backendError"}


def route(service: str, operation: str, method: str, path: str) -> Callable[[Handler], Handler]:
    """Serve a method. Its handler's params are the path's variables, `query` and `body`."""

    def register(handler: Handler) -> Handler:
        rule = f"/{service}.googleapis.com/{path}"
        _ROUTES.add(Rule(rule, methods=[method], endpoint=operation))
        return registry.operation(f"google-{service}", operation)(handler)

    return register


def error(status: str, message: str, reason: str = "") -> ApiError:
    return ApiError(status, message, _HTTP_STATUS[status], reason=reason)


def require(condition: object, message: str) -> None:
    if not condition:
        raise error("INVALID_ARGUMENT", message)


def not_found(name: str) -> ApiError:
    return error("NOT_FOUND", f"The resource '{name}' was not found")


def state_of(cloud: "StrictCloud") -> Region:
    return cloud.world.region(ACCOUNT, REGION)


@stand_in
def answer(cloud: "StrictCloud", request: Request) -> Response | None:
    if not (host := _PATH.match(request.path)):
        return None
    location, service = host.groups()
    try:
        operation, params = _decode(request, f"/{request.path[host.start(2) :]}")
        params |= {"endpoint_location": location} if location else {}
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        # [sdk] google.rpc.Code.
        if service != "sts" and token not in state_of(cloud).notes.get("tokens", ()):
            raise error("UNAUTHENTICATED", "Request had invalid authentication credentials.")
        result = cloud.invoke(Call(f"google-{service}", operation, params, REGION, ACCOUNT))
    except ApiError as failure:
        return _failure(service, failure)
    return Response(json.dumps(result), mimetype="application/json")


def _decode(request: Request, path: str) -> tuple[str, Json]:
    try:
        operation, variables = _ROUTES.bind("").match(path, request.method)
    except HTTPException:
        message = f"The strict cloud does not emulate {request.method} {request.path}."
        raise error("UNIMPLEMENTED", message) from None  # [unconfirmed] Our own limit.
    try:
        body = request.form.to_dict() or json.loads(request.get_data() or "{}")
    except ValueError:
        raise error("INVALID_ARGUMENT", "Invalid JSON payload received.") from None  # [unconfirmed]
    require(isinstance(body, dict), "Invalid JSON payload received.")  # [unconfirmed]
    return operation, {**variables, "query": request.args.to_dict(), "body": body}


def _failure(service: str, failure: ApiError) -> Response:
    status, reason = failure.code, failure.fields.get("reason")
    if status == "ThrottlingException":
        status, reason = "RESOURCE_EXHAUSTED", "rateLimitExceeded"
    elif status not in _HTTP_STATUS:
        status = "INTERNAL"
    code = _HTTP_STATUS[status]
    body: Json = {"error": {"code": code, "message": failure.message, "status": status}}
    if service in ("compute", "storage"):  # [docs] The older format, with a reason and no status.
        code = 403 if service == "compute" and code == 429 else code  # [docs] Its rate limits.
        cause = {"reason": reason or _REASONS.get(status, "invalid"), "message": failure.message}
        body = {"error": {"code": code, "message": failure.message, "errors": [cause]}}
    elif service == "sts":  # [docs] OAuth 2.0's format.
        body = {"error": reason or "server_error", "error_description": failure.message}
    return Response(json.dumps(body), code, mimetype="application/json")


def checked(module: str, model: str, data: Json) -> Json:
    """[sdk] As the model reads and writes it: no unknown field, wrong type or empty value."""
    from google.protobuf import json_format

    message = getattr(import_module(f"google.cloud.{module}"), model).pb()()
    try:
        json_format.ParseDict(data, message)
    except json_format.ParseError as cause:
        raise error("INVALID_ARGUMENT", str(cause)) from None
    return dict(json_format.MessageToDict(message))


def check_labels(labels: Json) -> None:
    """[docs] "Requirements for labels"."""
    require(len(labels) <= 64, "A resource can have at most 64 labels.")
    for key, value in labels.items():
        valid = re.fullmatch(r"[a-z][-_a-z0-9]{0,62}=[-_a-z0-9]{0,63}", f"{key}={value}")
        require(valid, f"Invalid label {key}={value}.")


def paged(
    region: Region, items: list[Json], query: Json, key: str = "items", at_least: int = 1
) -> Json:
    """[api] An empty list is left out of the answer."""
    size = int(query.get("pageSize") or query.get("maxResults") or 0)
    names = ("size", "pageToken", "nextPageToken")
    page = region.page(items, {**query, "size": size}, key, names, at_least=at_least)
    return {name: value for name, value in page.items() if value}
