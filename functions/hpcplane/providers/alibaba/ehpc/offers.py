"""What the jobs of an E-HPC cluster rely on. Mounts are the cluster's: every node has them."""

from hpcplane.engine.design import Design
from hpcplane.engine.offers import mounts_given
from hpcplane.model.backends.alibaba import ehpc as rules
from hpcplane.model.base import Json
from hpcplane.model.offers import NodeSize, Offer
from hpcplane.model.spec import Queue
from hpcplane.providers.alibaba.ehpc.blueprint import CLUSTER


def offers(design: Design) -> dict[str, Offer]:
    queues, settings = design.spec.queues, rules.settings_of(design.spec)
    found = {f"queues.{key}.queue": _of_queue(design, key) for key in queues}
    if not settings.existing_cluster_id:
        most = settings.max_nodes if settings.scale_out else sum(map(_standing, queues.values()))
        mounts = mounts_given(design.spec, None)
        found[CLUSTER] = Offer(provisions=mounts, nodes=most, vcpus=settings.max_vcpus)
    return found


def _of_queue(design: Design, key: str) -> Offer:
    queue, chosen = design.spec.queues[key], design.choices["queues"][key]
    sizes = []
    for each in rules.configurations_of(queue, chosen["default_types"]):
        # The first release stored no shapes.
        shape: Json = dict(design.choices.get("shapes", {}).get(each.instance_type, {}))
        if shape and not each.hyper_threading:
            shape["vcpus"] //= 2
        sizes.append(NodeSize(**shape))
    return Offer(sizes=sizes, nodes=chosen["max_nodes"] if queue.scale_out else _standing(queue))


def _standing(queue: Queue) -> int:
    """The nodes that it has without scaling out."""
    return max(queue.min_nodes, queue.initial_nodes or 0)
