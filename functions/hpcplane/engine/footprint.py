"""Working out a design's footprint. Each back end says what it bills, and sizes its machines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import ClassVar, Generic, NamedTuple

from hpcplane.engine.blueprint import Blueprint
from hpcplane.engine.design import Design, MachineGroup
from hpcplane.engine.faults import CloudError
from hpcplane.engine.kind import CloudT
from hpcplane.model.base import Json
from hpcplane.model.footprint import Charge, Footprint, Reach

# By kind: what is billed while no job runs, or how to tell from a resource's properties.
Charges = Mapping[str, str | Callable[[Json], str | None]]


class Size(NamedTuple):
    vcpus: int | None
    gpus: int | None


NO_SIZE = Size(None, None)


class FootprintEstimator(ABC, Generic[CloudT]):
    charges: ClassVar[Charges]

    @abstractmethod
    def sizes(self, cloud: CloudT, design: Design, types: Collection[str]) -> Mapping[str, Size]:
        """The size of one machine of each type that the cloud knows. Only reads."""

    def reach(self, design: Design, group: MachineGroup, sizes: Mapping[str, Size]) -> Size:
        """By default, every node may be of the largest type."""
        each = [times(group.most_nodes, sizes.get(type_, NO_SIZE)) for type_ in group.types]
        return combined(max, each)

    def qualify(self, design: Design, footprint: Footprint) -> None:
        """Adjust the footprint for what applies to the cluster as a whole."""
        return


def footprint_of(
    estimator: FootprintEstimator[CloudT],
    cloud: CloudT,
    design: Design,
    blueprint: Blueprint,
    groups: Sequence[MachineGroup],
) -> Footprint:
    footprint = Footprint(
        cluster=design.owner.cluster,
        billed_when_idle=[*_of_resources(estimator.charges, blueprint), *_of_queues(design)],
    )
    try:
        sizes = estimator.sizes(cloud, design, {type_ for group in groups for type_ in group.types})
    except CloudError as error:  # The changes matter more than these numbers.
        sizes = {}
        footprint.notes.append(f"Machine types could not be read: {error}")
    reached = {g.path.removeprefix("spec."): estimator.reach(design, g, sizes) for g in groups}
    footprint.machines = [
        Reach(name=name, max_vcpus=size.vcpus, max_gpus=size.gpus) for name, size in reached.items()
    ]
    footprint.max_vcpus, footprint.max_gpus = combined(sum, reached.values())
    estimator.qualify(design, footprint)
    return footprint


def _of_resources(charges: Charges, blueprint: Blueprint) -> Iterator[Charge]:
    """Skips existing resources: their owner pays for them with or without the cluster."""
    for address, resource in sorted(blueprint.resources.items()):
        if resource.existing_id is None and (rule := charges.get(resource.kind)):
            what = rule if isinstance(rule, str) else rule(resource.properties)
            if what:
                yield Charge(address=address, what=what)


def _of_queues(design: Design) -> Iterator[Charge]:
    for name, queue in design.spec.queues.items():
        if reservation := queue.capacity.reservation:
            yield Charge(address=f"queues.{name}", what=f"reservation {reservation}, used or not")


def queue_of(group: MachineGroup) -> str | None:
    before, _, name = group.path.partition("spec.queues.")
    return None if before else name


def times(count: int, size: Size) -> Size:
    if not count:
        return Size(0, 0)
    return Size(*(None if part is None else count * part for part in size))


def combined(how: Callable[[list[int]], int], sizes: Iterable[Size]) -> Size:
    """The sum or maximum of vCPUs and of GPUs. A result is unknown if any input is unknown."""

    def of(parts: tuple[int | None, ...]) -> int | None:
        return None if None in parts else how([part or 0 for part in parts])

    return Size(*map(of, zip(Size(0, 0), *sizes, strict=True)))


def nodes(count: int, role: str, types: Iterable[str]) -> str | None:
    """Words for a charge, such as `2 login nodes (c5.large)`."""
    named = ", ".join(dict.fromkeys(types))
    return f"{count} {role} node{'' if count == 1 else 's'} ({named})" if count else None
