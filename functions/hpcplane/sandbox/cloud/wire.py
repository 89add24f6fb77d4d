"""HTTP requests into calls and results into responses, by moto's protocol code."""

import json
import re
from functools import cache
from typing import Any
from urllib.parse import unquote
from xml.sax.saxutils import escape

from botocore.exceptions import UnknownServiceError
from botocore.validate import ParamValidator
from moto.core.parse import PROTOCOL_PARSERS
from moto.core.serialize import get_serializer_class
from moto.core.utils import get_service_model
from werkzeug import Request, Response

from hpcplane.sandbox.cloud.aws.sts import account_of
from hpcplane.sandbox.cloud.calls import ApiError, Call, Json
from hpcplane.sandbox.cloud.cloud import DEFAULT_ACCOUNT

_SCOPE = re.compile(r"Credential=([^/]*)/\d+/([\w-]+)/([\w-]+)/aws4_request")
_SIGNING_NAMES = {
    "elasticfilesystem": "efs",
    "servicequotas": "service-quotas",
    "states": "stepfunctions",
    "monitoring": "cloudwatch",
    "tagging": "resourcegroupstaggingapi",
}
_REST_VERBS = {"GET": "Get", "HEAD": "Head"}


@cache
def _routes(service: str) -> list[tuple[str, re.Pattern[str], str]]:
    model = get_service_model(service)
    routes = []
    for name in model.operation_names:
        http = model.operation_model(name).http
        path = http["requestUri"].partition("?")[0].rstrip("/")
        routes.append(
            (http["method"], re.compile(re.sub(r"{(\w+)\+?}", r"(?P<\1>[^/]+)", path)), name)
        )
    return routes


def _route(service: str, request: Request) -> tuple[str, Json]:
    """The operation, and the parameters in its path."""
    path = request.environ.get("RAW_URI", request.path).partition("?")[0].rstrip("/")
    for method, pattern, name in _routes(service):
        if method == request.method and (match := pattern.fullmatch(path)):
            return name, {key: unquote(value) for key, value in match.groupdict().items()}
    return "", {}


@cache
def _protocol(service: str) -> str:
    try:
        return str(get_service_model(service).protocol)
    except (UnknownServiceError, KeyError):
        return "json"


def address(request: Request) -> Call:
    """Who is called, from the request's signature. The parameters are left unread."""
    scope = _SCOPE.search(request.headers.get("Authorization", ""))
    key, region, service = scope.groups() if scope else ("", "us-east-1", "s3")  # as if presigned
    if account := account_of(key):
        request.environ["HTTP_X_MOTO_ACCOUNT_ID"] = account  # Where moto looks too.
    service = _SIGNING_NAMES.get(service, service)
    protocol = _protocol(service)
    if protocol in ("ec2", "query"):
        name = request.values.get("Action", "")
    elif protocol == "rest-json":
        name = _route(service, request)[0]
    elif protocol == "rest-xml":
        name = _REST_VERBS.get(request.method, request.method.capitalize())
    else:
        name = request.headers.get("X-Amz-Target", "").rpartition(".")[2]
    return Call(
        service, name, {}, region, request.headers.get("x-moto-account-id", DEFAULT_ACCOUNT)
    )


def _model(call: Call) -> Any:
    service = get_service_model(call.service)
    if call.operation not in service.operation_names:
        raise ApiError("InvalidAction", f"{call.service} has no operation '{call.operation}'.")
    return service.operation_model(call.operation)


def parameters(call: Call, request: Request) -> Json:
    model, protocol = _model(call), _protocol(call.service)
    parts = {
        "method": request.method,
        "values": request.values,
        "headers": request.headers,
        "body": request.get_data(),
        "url_path": request.path,
        "url_params": _route(call.service, request)[1] if protocol == "rest-json" else {},
    }
    parsers: Json = PROTOCOL_PARSERS
    try:
        params: Json = parsers[protocol](model).parse(parts)
    except (ValueError, TypeError, AttributeError) as error:
        raise ApiError("ValidationException", f"The request cannot be read: {error}") from error
    if model.input_shape is not None:
        report = ParamValidator().validate(params, model.input_shape)
        if report.has_errors():
            code = "MissingParameter" if protocol == "ec2" else "ValidationException"
            raise ApiError(code, report.generate_report())
    return params


def _member(context: Any) -> Any:
    return context.obj.get(context.key)


def result(call: Call, data: Json) -> Response:
    serializer = get_serializer_class(call.service, _protocol(call.service))
    answer = serializer(_model(call), value_picker=_member).serialize(data)
    return Response(answer["body"], answer["status_code"], dict(answer["headers"]))


def failure(call: Call, error: ApiError) -> Response:
    protocol = _protocol(call.service)
    if "json" in protocol:
        body = json.dumps({"__type": error.code, "message": error.message, **error.fields})
        return Response(body, error.status, {"X-Amzn-ErrorType": error.code}, "application/json")
    code, message = escape(error.code), escape(error.message)
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    if protocol == "ec2":
        body = f"<Response><Errors>{body}</Errors></Response>"
    elif call.service != "s3":
        body = f"<ErrorResponse>{body}</ErrorResponse>"
    return Response(body, error.status, mimetype="text/xml")
