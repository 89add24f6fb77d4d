"""Real boto3 clients whose calls reach the cloud without a socket."""

import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import boto3
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.exceptions import ClientError
from botocore.handlers import json_decode_policies
from botocore.validate import validate_parameters

from hpcplane.sandbox.cloud import registry
from hpcplane.sandbox.cloud.calls import ApiError, Call, Json, clone, omit

_SESSION_LOCK = threading.RLock()  # boto3 sessions are not thread-safe


@cache
def session() -> Any:
    return boto3.Session(aws_access_key_id="test", aws_secret_access_key="test")


def _new_client(service: str, region: str, config: Any = None) -> Any:
    settings = Config(ignore_configured_endpoint_urls=True, defaults_mode="legacy")
    with _SESSION_LOCK:
        return session().client(service, region, config=settings.merge(config or Config()))


_prototypes: dict[tuple[str, str, str], Any] = {}


def config_key(config: Any) -> str:
    return repr(sorted(config._user_provided_options.items())) if config else ""


def connect(
    service: str, region: str, account: str, config: Any, invoke: Callable[[Call], Json]
) -> Any:
    """A client that hands its validated calls to `invoke`, once each: there are no SDK retries.

    Building a client takes tens of milliseconds, so each is a shallow copy of a prototype.
    """
    key = (service, region, config_key(config))
    if key not in _prototypes:
        _prototypes[key] = _new_client(service, region, config)
    prototype = _prototypes[key]
    client = object.__new__(type(prototype))
    client.__dict__.update(prototype.__dict__)

    def make_api_call(name: str, arguments: Json) -> Json:
        model = client.meta.service_model.operation_model(name)
        params = dict(arguments)
        # A call for moto passes through a second client, which prepares and checks it there.
        if not registry.left_to_moto(service, name):
            event = f"before-parameter-build.{model.service_model.service_id.hyphenize()}.{name}"
            client.meta.events.emit(event, params=params, model=model, context={})
            if model.input_shape is not None:
                validate_parameters(params, model.input_shape)
        try:
            response = invoke(Call(service, name, clone(params), region, account))
        except ApiError as error:
            raise client.exceptions.from_code(error.code)(_error_response(error), name) from None
        if service == "iam":
            json_decode_policies(response, model)
        return {"ResponseMetadata": _metadata(200), **response}

    client._make_api_call = make_api_call
    return client


def _metadata(status: int) -> Json:
    return {"RequestId": "strict", "HTTPStatusCode": status, "HTTPHeaders": {}, "RetryAttempts": 0}


def _error_response(error: ApiError) -> Json:
    return {
        **error.fields,
        "Error": {"Code": error.code, "Message": error.message},
        "ResponseMetadata": _metadata(error.status),
    }


@cache
def _moto_client(service: str, region: str, account: str) -> Any:
    # Imported late: moto takes over a second to load, and most runs never need it.
    from moto.core.botocore_stubber import BotocoreStubber, MockRawResponse

    def answer(request: Any, **_: Any) -> Any:
        request.headers["x-moto-account-id"] = account
        response = BotocoreStubber().process_request(request)
        status, headers, body = response or (501, {}, "Not implemented by moto")
        return AWSResponse(request.url, status, headers, MockRawResponse(body))

    client = _new_client(service, region, Config(retries={"total_max_attempts": 1}))
    client.meta.events.register("before-send", answer)
    return client


def ask_moto(call: Call) -> Json:
    client = _moto_client(call.service, call.region, call.account)
    try:
        response: Json = client._make_api_call(call.operation, dict(call.params))
    except ClientError as error:
        details, metadata = error.response["Error"], error.response["ResponseMetadata"]
        raise ApiError(
            details.get("Code", "Unknown"),
            details.get("Message", ""),
            metadata["HTTPStatusCode"],
            **omit(error.response, "Error", "ResponseMetadata", "message", "code", "status"),
        ) from error
    return response


def reset_moto() -> None:
    if backends := sys.modules.get("moto.core.base_backend"):
        backends.BackendDict.reset()
