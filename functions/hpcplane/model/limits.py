"""The most that a request may hold. docs/reference/requests.md states each of these."""

REQUEST_BYTES = 256 * 1024
SPEC_BYTES = 256 * 1024
NESTING_DEPTH = 32
FILE_VALUES = 100_000  # Read within a second.
NAME_CHARACTERS = 256  # Of a key that holds an object or a list.
QUEUES = 50  # Batch's own limit for a Region.
STORAGE_ENTRIES = 20
MOUNTS_PER_STORAGE = 30
EDITORS = 100
LABELS = 40  # Resources take 50 tags, and some are ours.
USERS = 200
JOB_TEMPLATES = 200
PIPELINES = 20
PIPELINE_STAGES = 20
TRIGGERS = 20
VARIABLES = 100
COMMAND_CHARACTERS = 16 * 1024  # Batch takes 24 KiB for a whole job definition.
CONTEXT_ENTRIES = 20
REPORTED_ERRORS = 100
SOUGHT_ERRORS = 1000  # By one check, which bounds its time.
ERROR_BYTES = 64 * 1024  # Of an error's details, which must fit in an event.
