"""Shared file systems, for every AWS back end."""

from hpcplane.engine.kind import Kind
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.storage.choices import choose_storage
from hpcplane.providers.aws.storage.file_system import FileSystem
from hpcplane.providers.aws.storage.lustre import Lustre
from hpcplane.providers.aws.storage.mount_target import MountTarget
from hpcplane.providers.aws.storage.parts import StorageParts, storage_parts
from hpcplane.providers.aws.storage.s3_link import S3Link

__all__ = ["KINDS", "StorageParts", "choose_storage", "storage_parts"]

KINDS: list[Kind[Aws]] = [FileSystem(), MountTarget(), Lustre(), S3Link()]
