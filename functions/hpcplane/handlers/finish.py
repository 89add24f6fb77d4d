"""The Finish state."""

from hpcplane.control.finish import finish
from hpcplane.handlers.runtime import entry_point

handler = entry_point(finish)
