"""What every function shares: its settings, clients, logs and metrics."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, wraps
from typing import Any

import boto3
from aws_lambda_powertools import Logger, Metrics
from aws_lambda_powertools.logging.utils import copy_config_to_registered_loggers
from aws_lambda_powertools.metrics import MetricUnit
from aws_lambda_powertools.utilities.typing import LambdaContext
from botocore.config import Config
from pydantic import BaseModel, ConfigDict

from hpcplane.control.services import Services
from hpcplane.engine.backoff import Backoff
from hpcplane.engine.provider import Deployment
from hpcplane.handlers.accounts import AccountKeys, Keys
from hpcplane.handlers.adapters import EventBridge, StepFunctions
from hpcplane.handlers.rules import EventRules
from hpcplane.model.base import Json
from hpcplane.providers import connections
from hpcplane.providers.aws.cloud import Aws
from hpcplane.store.dynamodb import DynamoTable
from hpcplane.store.store import Store

logger = Logger(service="hpcplane-functions")
metrics = Metrics(namespace="hpcplane", service="hpcplane")

# The SDK never retries a call to a provisioned cloud: that could make a duplicate, and the engine
# retries in its own way. The timeouts let a call that starts at half time end before the deadline.
_CLOUD_CALLS = Config(
    retries={"total_max_attempts": 1, "mode": "standard"},
    connect_timeout=5,
    read_timeout=20,
    max_pool_connections=16,
)
_CONTROL_CALLS = Config(
    retries={"total_max_attempts": 5, "mode": "standard"},
    connect_timeout=3,
    read_timeout=5,
    max_pool_connections=16,
)
_making_client = threading.Lock()


class Settings(BaseModel):
    model_config = ConfigDict(alias_generator=str.upper, frozen=True)

    deployment: str
    account_id: str
    aws_region: str
    partition: str
    table_name: str
    event_bus_name: str
    queue_url: str
    machine_arn_prefix: str
    cloud_endpoint: str = ""
    account_role_prefix: str = ""
    account_access: str = "read"
    aws_lambda_function_name: str = "hpcplane"
    claim_grace_seconds: float
    debounce_seconds: float


@cache
def settings() -> Settings:
    return Settings.model_validate(dict(os.environ))


# Bounded, since other accounts' clients are made again whenever their keys are.
@lru_cache(maxsize=128)
def _client(
    service: str, region: str, endpoint: str, config: Config, keys: Keys | None = None
) -> Any:
    return boto3.client(
        service,
        region_name=region,
        endpoint_url=endpoint or None,
        config=config,
        aws_access_key_id=keys and keys.access_key_id,
        aws_secret_access_key=keys and keys.secret_access_key,
        aws_session_token=keys and keys.session_token,
    )


def control_client(service: str) -> Any:
    with _making_client:
        return _client(service, settings().aws_region, "", _CONTROL_CALLS)


def _cloud_client(service: str, region: str, account: str) -> Any:
    keys = None if account == settings().account_id else _account_keys().of(account)
    with _making_client:
        client = _client(service, region, settings().cloud_endpoint, _CLOUD_CALLS, keys)
    connections.close_later(client.close)
    return client


@cache
def _account_keys() -> AccountKeys:
    given = settings()
    home = Aws(_deployment(), given.aws_region, given.account_id)
    role = f"{given.account_role_prefix}-{given.account_access}"
    return AccountKeys(home, role, given.aws_lambda_function_name[:64], time.time)


class _OnFirstUse:
    """A control-plane client that costs a cold start nothing unless it is used."""

    def __init__(self, service: str) -> None:
        self._service = service

    def __getattr__(self, name: str) -> Any:
        return getattr(control_client(self._service), name)


def _record_metric(name: str, value: float) -> None:
    unit = MetricUnit.Seconds if name.endswith("Seconds") else MetricUnit.Count
    metrics.add_dimension("deployment", settings().deployment)
    metrics.add_metric(name, unit, float(value))
    metrics.flush_metrics()


def _deployment() -> Deployment:
    given = settings()
    return Deployment(
        name=given.deployment,
        account=given.account_id,
        region=given.aws_region,
        partition=given.partition,
        home_client=_cloud_client,
        settings=os.environ,
    )


def _services(context: LambdaContext) -> Services:
    given, deployment = settings(), _deployment()
    deadline = time.time() + context.get_remaining_time_in_millis() / 1000
    return Services(
        store=Store(DynamoTable(_OnFirstUse("dynamodb"), given.table_name)),
        deployment=replace(deployment, backoff=Backoff(deadline)),
        executions=StepFunctions(_OnFirstUse("stepfunctions"), given.machine_arn_prefix),
        bus=EventBridge(_OnFirstUse("events"), given.event_bus_name),
        rules=EventRules(
            replace(deployment, home_client=lambda service, *_: control_client(service)),
            context.invoked_function_arn,
        ),
        clock=time.time,
        deadline=deadline,
        record_metric=_record_metric,
        grace_seconds=given.claim_grace_seconds,
        debounce_seconds=given.debounce_seconds,
    )


def entry_point(work: Callable[[Services, Json], Any]) -> Callable[[Json, LambdaContext], Any]:
    """A Lambda handler whose log lines carry the event's cluster and key."""
    copy_config_to_registered_loggers(logger, include={"hpcplane"})

    @wraps(work)
    def handler(event: Json, context: LambdaContext) -> Any:
        logger.clear_state()
        logger.append_keys(
            function=context.function_name,
            cluster=event.get("cluster"),
            idempotency_key=event.get("key") or None,
        )
        try:
            result = work(_services(context), event)
        except Exception:
            logger.exception("The function failed")
            raise
        finally:
            connections.close_all()
        if isinstance(result, dict) and "outcome" in result:
            logger.info("%s: %s", event.get("stage", work.__name__), result["outcome"])
        return result

    return handler
