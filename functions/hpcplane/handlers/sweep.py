"""The schedule's sweep, and the news that an execution ended without finishing."""

import json

from hpcplane.control.services import Services
from hpcplane.control.sweep.run import resume_operation, sweep
from hpcplane.handlers.runtime import entry_point
from hpcplane.model.base import Json


def on_event(services: Services, event: Json) -> None:
    if event.get("detail-type") != "Step Functions Execution Status Change":
        sweep(services)
    elif key := json.loads(event["detail"].get("input") or "{}").get("key"):
        resume_operation(services, key)


handler = entry_point(on_event)
