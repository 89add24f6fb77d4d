"""The parts of a spec that say who uses a cluster and what its jobs may reach."""

from typing import Annotated, Literal

from pydantic import Field

from hpcplane.model.base import Choice, Identifier, Input, Line, NotBoolean


class User(Input):
    uid: Annotated[int, Field(ge=1001, le=2**31 - 1), NotBoolean] | None = None
    """Default: chosen once, and kept."""
    ssh_keys: list[Line] = Field(default=[], max_length=10)
    """Public keys."""
    share: Line | None = None
    """The fair-share name that their jobs are charged to."""


class Directory(Input):
    type: Choice[Literal["ldap", "active_directory"]] = "ldap"
    servers: list[Line] = Field(min_length=1, max_length=5)
    """ldaps:// addresses."""
    base_dn: Line
    bind_dn: Line | None = None
    password_secret: Identifier | None = None
    """The secret that holds the password of bind_dn."""
    access_filter: Line | None = None
    """An LDAP filter for those who may log in."""


class S3Access(Input):
    prefix: Line
    """Such as s3://bucket/folder/."""
    mode: Choice[Literal["read", "write"]] = "read"
    """`write` includes reading."""


class Iam(Input):
    instance_profile: Line | None = None
    """The ARN of an instance profile for the nodes, in place of one that we make."""
    policies: list[Line] = Field(default=[], max_length=10)
    """ARNs of managed policies to attach to the nodes' and the jobs' roles."""


class Access(Input):
    s3: list[S3Access] = Field(default=[], max_length=20)
    ecr: list[Identifier] = Field(default=[], max_length=20)
    """Repositories, by name or ARN."""
    submit_jobs: bool = False
    """Whether jobs may submit further jobs to this cluster, as Nextflow's head job does."""
