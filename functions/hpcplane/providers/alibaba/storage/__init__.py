"""NAS file systems, new or existing, and the way into each from a cluster's VPC."""

from hpcplane.engine.kind import Kind
from hpcplane.providers.alibaba.cloud import Alibaba
from hpcplane.providers.alibaba.storage.access_group import AccessGroup
from hpcplane.providers.alibaba.storage.choices import choose_storage
from hpcplane.providers.alibaba.storage.file_system import FileSystem
from hpcplane.providers.alibaba.storage.mount_target import MountTarget
from hpcplane.providers.alibaba.storage.parts import Volume, add_volume

__all__ = ["KINDS", "Volume", "add_volume", "choose_storage"]

KINDS: list[Kind[Alibaba]] = [FileSystem(), AccessGroup(), MountTarget()]
