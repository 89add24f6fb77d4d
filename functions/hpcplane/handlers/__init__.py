"""Lambda entry points."""

import gc

# At Python's own 700, a tenth of a cold start goes on looking for garbage among imports.
gc.set_threshold(50_000)
