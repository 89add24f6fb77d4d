"""Clients' questions, answered at once and stored nowhere."""

from hpcplane.control.queries.dispatch import answer
from hpcplane.handlers.runtime import entry_point

handler = entry_point(answer)
