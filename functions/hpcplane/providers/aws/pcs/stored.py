"""The stored choices of a PCS cluster. `imported` has what the spec has no field for."""

from pydantic import Field

from hpcplane.model.base import Json
from hpcplane.providers.aws.stored import AwsChoices, Chosen, NodeChoices, Shape


class SlurmSettings(Chosen):
    settings: dict[str, str]


class Group(Chosen):
    key: str
    instance_types: list[str]
    zones: list[str] = Field(default_factory=list)
    min_nodes: int = 0
    max_nodes: int = 0
    # Properties of the node group, as they were read.
    imported: Json = Field(default_factory=dict)


class PcsQueue(NodeChoices):
    shapes: list[Shape]
    # The zones that offer each instance type.
    offers: dict[str, list[str]]
    partition: str = ""
    groups: list[Group] = Field(default_factory=list)
    max_nodes: int = 0
    # The size of its Capacity Block.
    block_nodes: int | None = None
    imported: SlurmSettings | None = None


class PcsLogin(NodeChoices):
    instance_type: str
    # The zones that offer it, and the chosen one.
    offers: list[str] = Field(default_factory=list)
    zone: str = ""
    # Properties of the node group, as they were read.
    imported: Json = Field(default_factory=dict)


class PcsChoices(AwsChoices):
    size: str = ""
    controller_zone: str
    slurm_version: str
    accounting: bool
    # Of every user that the cluster has had.
    uids: dict[str, int]
    login: PcsLogin
    queues: dict[str, PcsQueue]
    # Where sbatch sends a job that names no partition.
    default_queue: str | None
    # The ARN of the role in the spec's instance profile, if jobs get sessions of it.
    profile_role: str | None = None
    # For a cluster whose `endpoints` were chosen before its nodes needed STS.
    direct_sts: bool = False
    imported: SlurmSettings | None = None
