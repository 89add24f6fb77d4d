"""Dispatches the job function's events."""

from hpcplane.control.jobs.automation import sync_automation
from hpcplane.control.jobs.reconcile import reconcile_job
from hpcplane.control.jobs.triggers import fire
from hpcplane.control.lanes.job_intake import wake_job
from hpcplane.control.services import Services
from hpcplane.model.base import Json
from hpcplane.store.views import jobs_with_id


def run_job_task(services: Services, event: Json) -> Json | None:
    match event.get("task"):
        case "job":
            return reconcile_job(services, event)
        case "upkeep":
            return sync_automation(services, event)
        case "fire":
            fire(services, event)
        case _:
            _on_scheduler_event(services, event)
    return None


def _on_scheduler_event(services: Services, event: Json) -> None:
    """Events can repeat or arrive out of order, so an event only triggers a poll."""
    for alias in jobs_with_id(services.store, event["detail"]["jobId"]):
        wake_job(services, alias.cluster, alias.idempotency_key, event["id"])
