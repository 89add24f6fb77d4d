"""The control plane's process: ministack on a free loopback port, with the stack deployed on it.

Started by `hpcplane.sandbox.local`, in the sandbox's directory and with a clean environment.
Arguments are template parameters, as NAME=VALUE.
"""

import asyncio
import dataclasses
import importlib
import json
import os
import re
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import boto3
from hypercorn.asyncio import serve
from hypercorn.config import Config, Sockets

from hpcplane.deploy.bundle import own_code, target_of
from hpcplane.deploy.installer import Installer
from hpcplane.deploy.stacks import CloudFormationStack
from hpcplane.deploy.template import shipped_template
from hpcplane.sandbox.listener import PrivateListener
from hpcplane.sandbox.local import CLOUD, REGION, STACK, STATE_FILE, Sandbox
from hpcplane.sandbox.processes import POLL_SECONDS, Service

# The functions that the first request calls, in order. Three steps run in parallel.
WARM_WORKERS = ("Intake", "Begin", "Step", "Step", "Step", "Finish")


class _Config(Config):
    def __init__(self, listener: PrivateListener) -> None:
        listener.setblocking(False)
        self._listener = listener

    def create_sockets(self) -> Sockets:
        return Sockets([], [self._listener], [])


def cloud_endpoint() -> str:
    log = Service(Path.cwd(), CLOUD).log
    while not (found := re.search(r"^(http://127\.0\.0\.1:\d+)\n", log.read_text(), re.MULTILINE)):
        time.sleep(POLL_SECONDS)
    return found[1]


def deploy(endpoint: str, parameters: dict[str, str]) -> Sandbox:
    """Like `hpcplane deploy`, but the functions' libraries come from the host."""
    aws = cache(partial(boto3.client, endpoint_url=endpoint))
    installer = Installer(
        aws, CloudFormationStack(aws("cloudformation"), STACK), shipped_template()
    )
    code = own_code(target_of(installer.template))
    # Load these while the cloud is still starting, to save time later.
    importlib.import_module("samtranslator.translator.transform")
    for service in ("s3", "sts", "dynamodb", "events", "iam"):
        aws(service)
    parameters = parameters | {"CloudEndpoint": cloud_endpoint()}
    outputs = installer.deploy(parameters, lambda _: code).outputs
    return Sandbox(
        control_endpoint=endpoint,
        cloud_endpoint=parameters["CloudEndpoint"],
        region=REGION,
        queue_url=outputs["QueueUrl"],
        event_bus=outputs["EventBusName"],
        stack=STACK,
    )


def warm_functions() -> None:
    """Start workers ahead of the first request, as provisioned concurrency does on AWS."""
    from ministack.core import lambda_runtime
    from ministack.services import lambda_svc

    functions = list(lambda_svc._functions.values())
    workers = []
    for name in WARM_WORKERS:
        handler = f"hpcplane.handlers.{name.lower()}.handler"
        (function,) = (each for each in functions if each["config"]["Handler"] == handler)
        config = function["config"]
        lease = lambda_runtime.acquire_worker(config["FunctionName"], config, function["code_zip"])
        workers.append(lease[0])
    for worker in workers:
        lambda_runtime.release_worker(worker)
    # Start one for each core at a time, so that the first workers are ready sooner.
    pool = ThreadPoolExecutor(max_workers=max(2, os.cpu_count() or 2))
    pool.map(lambda_runtime.ensure_spawned, workers)
    pool.shutdown(wait=False)


def install(endpoint: str, parameters: dict[str, str]) -> None:
    try:
        sandbox = deploy(endpoint, parameters)
        warm_functions()
        draft = Path(f"{STATE_FILE}.new")
        draft.write_text(json.dumps(dataclasses.asdict(sandbox)))
        draft.replace(STATE_FILE)
    except Exception:
        traceback.print_exc()
        os._exit(1)  # sys.exit would end only this thread.


def main(arguments: list[str]) -> None:
    listener = PrivateListener()
    port = listener.getsockname()[1]
    os.environ["GATEWAY_PORT"] = str(port)  # ministack reads it as it is imported.
    from ministack.app import app

    from hpcplane.sandbox.control_plane import patches

    patches.apply()
    config = _Config(listener)
    config.keep_alive_timeout = 75
    config.loglevel = "WARNING"
    parameters = dict(argument.split("=", 1) for argument in arguments)
    endpoint = f"http://127.0.0.1:{port}"
    threading.Thread(target=install, args=(endpoint, parameters), daemon=True).start()
    asyncio.run(serve(app, config))


if __name__ == "__main__":
    main(sys.argv[1:])
