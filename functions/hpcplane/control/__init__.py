"""What the functions do: intake, the lane, the steps of an operation, drift and the sweep."""

import logging

# The parent of every logger here. The handlers give it Powertools' format.
logging.getLogger("hpcplane")
