"""Every state between Begin and Finish."""

from hpcplane.control.operations.steps import step
from hpcplane.handlers.runtime import entry_point

handler = entry_point(step)
