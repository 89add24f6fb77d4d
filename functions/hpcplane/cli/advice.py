"""What to tell someone who guessed a command, or brought another tool's file."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    pass
