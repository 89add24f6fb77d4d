"""What a change does to a PCS cluster that its plan's changes do not say."""

from collections.abc import Iterator

from hpcplane.engine.design import Design
from hpcplane.model import old_defaults
from hpcplane.model.backends.aws import docker
from hpcplane.providers.aws.pcs.stored import PcsChoices


def side_effects(design: Design, before: Design | None) -> Iterator[str]:
    # Where a node surely has Docker, the request was refused.
    if peers := _in_dockers_range(design) - (_in_dockers_range(before) if before else set()):
        yield (
            f"Docker uses {docker.RANGE} by default. If your image has Docker, give it another "
            f"range there, or the nodes cannot reach {', '.join(sorted(peers))}."
        )
    if not before:
        return
    was, now = (each.chosen(PcsChoices).slurm_version for each in (before, design))
    if was != now:  # [PCS guide: working-with_clusters_version_update_procedure]
        yield (
            f"Nodes keep Slurm {was} until they are replaced. An image of your own needs Slurm "
            f"{now} and PCS's agent 1.5.1 or later. PCS does not support this upgrade with SPANK "
            "plugins, such as Pyxis."
        )
    was_on, on = (
        old_defaults.is_new(d.choices, old_defaults.SLURM_MEMORY) for d in (before, design)
    )
    if on and not was_on:
        yield (
            "Slurm will start a job only where its memory is free, so fewer jobs may share a node. "
            "It will no longer stop a job that uses more memory than it asked for."
        )


def _in_dockers_range(design: Design) -> set[str]:
    peers = {peer for _, peer, _ in docker.clashes(design.spec)}
    ranges = design.chosen(PcsChoices).network.ranges if design.spec.network.existing else {}
    return peers | {cidr for zone in ranges.values() for cidr in zone if docker.is_within(cidr)}
