"""What a cluster is billed for while no job runs, and how large it can grow."""

from pydantic import Field

from hpcplane.model.base import Stored


class Charge(Stored):
    # A resource's address, or a spec entry such as `queues.gpu`.
    address: str
    what: str


class Reach(Stored):
    """The most that one queue, or the login nodes, can run. None where it could not be found."""

    name: str
    max_vcpus: int | None
    max_gpus: int | None


class Footprint(Stored):
    cluster: str
    billed_when_idle: list[Charge] = Field(default_factory=list)
    # Of all its machines together, login nodes too. None if a part is not known.
    max_vcpus: int | None = 0
    max_gpus: int | None = 0
    machines: list[Reach] = Field(default_factory=list)
    # What qualifies the numbers.
    notes: list[str] = Field(default_factory=list)
