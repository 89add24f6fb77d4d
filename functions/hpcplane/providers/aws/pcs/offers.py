"""What the jobs of a PCS cluster rely on."""

from hpcplane.engine.design import Design
from hpcplane.model.backends.aws.pcs import shares
from hpcplane.model.base import Json
from hpcplane.model.offers import NodeSize, Offer, Provision
from hpcplane.providers.aws.nodes.provisions import folders, way_out


def offers(design: Design) -> dict[str, Offer]:
    spec, users = design.spec, sorted(design.spec.users)
    # A busy node stays where it is, and reaches storage through its own zone.
    shared = {
        f"the zone {zone}": Provision(path="spec.network.zones")
        for zone in design.choices["network"]["zones"]
    }
    if spec.directory:
        shared["the directory's users"] = Provision(path="spec.directory")
    queues = {
        f"queues.{name}.pcs_queue": Offer(
            provisions=folders(spec, name) | way_out(spec) | shared,
            users=users,
            sizes=_sizes(design.choices["queues"][name]),
        )
        for name in spec.queues
    }
    # Accounts serve every partition, also one that has left the spec and is draining.
    accounts = Offer(users=users, shares=list(shares.accounts(spec)))
    return queues | {"cluster.slurm_accounts": accounts}


def _sizes(chosen: Json) -> list[NodeSize]:
    """A hand-made group may have several types, of which Slurm counts on the least."""
    shapes = {shape["type"]: shape for shape in chosen["shapes"]}
    return [
        NodeSize(
            count=group["max_nodes"],
            **{
                field: min(shapes[name][field] for name in group["instance_types"])
                for field in ("vcpus", "memory_mib", "gpus")
            },
        )
        for group in chosen["groups"]
    ]
