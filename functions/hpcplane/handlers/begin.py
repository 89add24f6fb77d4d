"""The Begin state."""

from hpcplane.control.operations.begin import begin
from hpcplane.handlers.runtime import entry_point

handler = entry_point(begin)
