"""Every task of the drift machine."""

from hpcplane.control.drift.tasks import run_task
from hpcplane.handlers.runtime import entry_point

handler = entry_point(run_task)
