"""Everything that the job function is called for."""

from hpcplane.control.jobs.arrivals import prod
from hpcplane.control.jobs.rules import fire
from hpcplane.control.jobs.tending import tend
from hpcplane.control.jobs.upkeep import keep_up
from hpcplane.control.services import Services
from hpcplane.model.base import Json
from hpcplane.store.views import jobs_with_id


def run_job_task(services: Services, event: Json) -> Json | None:
    match event.get("task"):
        case "job":
            return tend(services, event)
        case "upkeep":
            return keep_up(services, event)
        case "fire":
            fire(services, event)
        case _:
            _heed_scheduler(services, event)
    return None


def _heed_scheduler(services: Services, event: Json) -> None:
    """Events repeat and overtake each other, so one only says that it is time to look."""
    for alias in jobs_with_id(services.store, event["detail"]["jobId"]):
        prod(services, alias.cluster, alias.idempotency_key, event["id"])
