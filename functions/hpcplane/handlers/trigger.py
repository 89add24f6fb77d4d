"""CloudTrail and Batch events about resources that may be ours."""

from hpcplane.control.drift.cloud_events import note_change
from hpcplane.control.services import Services
from hpcplane.handlers.runtime import entry_point, logger
from hpcplane.model.base import Json
from hpcplane.providers.aws.cloud_events import read_change


def on_cloud_event(services: Services, event: Json) -> None:
    if change := read_change(event, services.deployment.settings["STEP_ROLE_ARN"]):
        for cluster in note_change(services, change.names, change.principal):
            logger.info("Changed by %s", change.principal or "AWS", extra={"cluster": cluster})


handler = entry_point(on_cloud_event)
