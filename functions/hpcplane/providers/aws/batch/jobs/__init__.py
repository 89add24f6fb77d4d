"""Running jobs on AWS Batch."""

from hpcplane.providers.aws.batch.jobs.runner import BatchRunner

RUNNER = BatchRunner()
