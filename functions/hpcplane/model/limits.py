"""The most that a request may hold. docs/requests.md states each of these."""

REQUEST_BYTES = 256 * 1024
SPEC_BYTES = 256 * 1024
NESTING_DEPTH = 32
QUEUES = 50  # Batch's own limit for a Region.
STORAGE_ENTRIES = 20
MOUNTS_PER_STORAGE = 30
LABELS = 40  # Resources take 50 tags, and some are ours.
CONTEXT_ENTRIES = 20
REPORTED_ERRORS = 100
