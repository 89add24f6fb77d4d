"""The stored choices that both AWS back ends have. Each adds its own in its `stored` module."""

from typing import Self

from pydantic import Field

from hpcplane.model.base import Json, Stored


class Chosen(Stored):
    """Only fields that were set are stored, so a default never adds a key."""

    def as_json(self) -> Json:
        return self.model_dump(mode="json", exclude_unset=True)

    def over(self, earlier: Self | None) -> Self:
        """With the fields of `earlier`, known or unknown, that this one does not set."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return earlier.model_copy(update=given) if earlier else self


class GatewaySubnet(Chosen):
    zone: str
    cidr: str


class NetworkChoices(Chosen):
    # The nodes' zones, sorted, and the subnets' ranges by zone.
    zones: list[str]
    ranges: dict[str, list[str]]
    # Our own VPC only: where the NAT gateway goes.
    gateway: GatewaySubnet | None = None
    # An existing VPC only. Its subnets are by zone.
    vpc_id: str | None = None
    subnet_ids: dict[str, list[str]] = Field(default_factory=dict)
    # A public subnet that gives no addresses. Login nodes bring their own, and queues avoid it.
    login_subnet: str | None = None
    # The ranges of retained Lustre that has left the spec, and still admits the nodes' group.
    former_servers: list[str] = Field(default_factory=list)


class StorageChoices(Chosen):
    type: str = "nfs"
    # Our own file system. `own_id` is set once the spec names it as `existing_id`.
    retain: bool | None = None
    kms_key: str | None = None
    own_id: str | None = None
    # Someone else's. For EFS: the zones that were checked, and its mount targets by zone.
    existing_id: str | None = None
    zones: list[str] = Field(default_factory=list)
    mount_targets: dict[str, str] = Field(default_factory=dict)
    server: str | None = None
    # For each zone whose first subnet was gone: the one to use, or None if none was left.
    subnets: dict[str, str | None] = Field(default_factory=dict)
    # Lustre: where its servers are and, for our own, what it was last given.
    zone: str = ""
    cidr: str = ""
    size_gib: int | None = None
    s3_link: str | None = None
    # It was made with its link, so what the first node finds in its root came from S3.
    born_linked: bool = False
    # It admits only the nodes' groups. Without this, `old_lustre` decides.
    by_group: bool = False


class Hardware(Chosen):
    # With hyper-threading off: the cores to start, with one thread each.
    cores: int | None = None
    # With rdma: the network cards that get an EFA interface.
    efa_cards: list[int] = Field(default_factory=list)
    # With a reservation's id: its zone, and its placement group if it has one.
    zone: str | None = None
    placement_group: str | None = None


class Image(Chosen):
    id: str
    # The id that the spec names, or the SSM parameter of the default image.
    source: str
    architecture: str
    root_device: str
    root_gib: int


class Shape(Chosen):
    """What one node of an instance type can give a job."""

    type: str
    vcpus: int
    memory_mib: int
    gpus: int
    efa_interfaces: int = 0


class NodeChoices(Chosen):
    architecture: str = ""
    hardware: Hardware = Field(default_factory=Hardware)
    image: Image | None = None


class Rights(Chosen):
    # The ARN of the customer's key.
    kms_key: str | None = None
    # Who owns each bucket, as an `iam.sources.Whose`.
    buckets: dict[str, str] = Field(default_factory=dict)


class AwsChoices(Rights):
    # The ARN of the roles' permissions boundary.
    node_boundary: str
    network: NetworkChoices
    storage: dict[str, StorageChoices]
    # The services that nodes reach without the proxy.
    endpoints: list[str] = Field(default_factory=list)

    @property
    def partition(self) -> str:
        return self.node_boundary.split(":")[1]

    @property
    def account(self) -> str:
        return self.node_boundary.split(":")[4]

    @property
    def lustre(self) -> list[StorageChoices]:
        return [each for each in self.storage.values() if each.type == "lustre"]
