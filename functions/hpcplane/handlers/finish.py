"""The Finish state."""

from hpcplane.control.operations.finish import finish
from hpcplane.handlers.runtime import entry_point

handler = entry_point(finish)
