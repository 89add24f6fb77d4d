"""The mounts that a job was promised. A mount is identified by its source and its path."""

from dataclasses import dataclass
from functools import cached_property

from hpcplane.control.clusters import blueprint_of, inventory_of
from hpcplane.control.services import Services
from hpcplane.engine.blueprint import UNKNOWN, Blueprint, resolve
from hpcplane.engine.inventory import Inventory
from hpcplane.engine.offers import mounts_given
from hpcplane.engine.plan import as_promised
from hpcplane.model.offers import Provision
from hpcplane.store.items import ClusterItem
from hpcplane.store.job_items import JobStage

Mounts = dict[str, Provision]


@dataclass
class Promises:
    """What a cluster's spec gives jobs, whether or not its nodes have that yet."""

    services: Services
    cluster: ClusterItem
    # A proposal's inventory and blueprint, to use in place of the stored ones.
    proposed: tuple[Inventory, Blueprint] | None = None

    @cached_property
    def _state(self) -> tuple[Inventory, Blueprint]:
        services, cluster = self.services, self.cluster.model_copy(update={"deleting": False})
        return self.proposed or (
            inventory_of(services, cluster),
            blueprint_of(services.deployment, cluster),
        )

    def of(self, queue: str | None) -> Mounts:
        """The queue's mounts. A file system that has no id yet is identified by its spec path."""
        found = {}
        for name, mount in mounts_given(self.cluster.spec, queue).items():
            source, folder = resolve(mount.value, as_promised(*self._state))
            if source is UNKNOWN:  # A renamed entry has its id before its records have moved.
                entry = self.cluster.spec.storage[mount.path.removeprefix("spec.storage.")]
                source = entry.existing_id or mount.path
            found[name] = Provision(path=mount.path, value=[source, folder], folder=mount.folder)
        return found

    def to(self, stage: JobStage) -> Mounts:
        """The stage's mounts, with the ids that were unknown when it was accepted."""
        if self.cluster.deleting:
            return stage.mounts or {}
        if stage.mounts is None:
            return self.of(stage.job.queue)
        unmade = {name: m.path for name, m in stage.mounts.items() if m.value[0] == m.path}
        now = self.of(stage.job.queue) if unmade else {}
        return stage.mounts | {name: m for name, m in now.items() if unmade.get(name) == m.path}


def first_lacking(needed: Mounts, given: Mounts) -> str | None:
    lacking = (n for n, m in needed.items() if n not in given or given[n].value != m.value)
    return next(lacking, None)
