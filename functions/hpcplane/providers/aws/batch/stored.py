"""The stored choices of a Batch cluster."""

from pydantic import Field

from hpcplane.model.base import Json
from hpcplane.providers.aws.stored import AwsChoices, Chosen, NodeChoices, Shape


class ImportedJobQueue(Chosen):
    name: str
    priority: int
    time_limits: list[Json] | None = None


class ImportedQueue(Chosen):
    job_queue: ImportedJobQueue
    # Properties of the kind `ComputeEnvironment`, as they were read.
    environment: Json


class BatchQueue(NodeChoices):
    instance_types: list[str]
    image_types: list[str]
    smallest_vcpus: int
    largest_vcpus: int
    shapes: list[Shape] = Field(default_factory=list)
    zones: list[str] = Field(default_factory=list)
    min_vcpus: int = 0
    max_vcpus: int = 0
    imported: ImportedQueue | None = None


class BatchChoices(AwsChoices):
    queues: dict[str, BatchQueue]
