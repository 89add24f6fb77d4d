"""The job machine's one state, triggers' events, and Batch's news of our jobs."""

from hpcplane.control.jobs.tasks import run_job_task
from hpcplane.handlers.runtime import entry_point

handler = entry_point(run_job_task)
