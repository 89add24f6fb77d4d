"""What the jobs of an E-HPC cluster rely on. Mounts are the cluster's: every node has them."""

from hpcplane.engine.blueprint import Blueprint
from hpcplane.engine.design import Design
from hpcplane.engine.offers import mounts_given
from hpcplane.model.backends.alibaba import ehpc as rules
from hpcplane.model.offers import NodeSize, Offer
from hpcplane.model.spec import Queue
from hpcplane.providers.alibaba.ehpc.blueprint import CLUSTER
from hpcplane.providers.alibaba.ehpc.stored import EhpcChoices


def offers(design: Design, blueprint: Blueprint) -> dict[str, Offer]:
    queues, settings = design.spec.queues, rules.settings_of(design.spec)
    found = {f"queues.{key}.queue": _of_queue(design, key) for key in queues}
    if not settings.existing_cluster_id:
        most = settings.max_nodes if settings.scale_out else sum(map(_standing, queues.values()))
        mounts = mounts_given(design.spec, None)
        found[CLUSTER] = Offer(provisions=mounts, nodes=most, vcpus=settings.max_vcpus)
    return found


def _of_queue(design: Design, key: str) -> Offer:
    choices = design.chosen(EhpcChoices)
    queue, chosen, sizes = design.spec.queues[key], choices.queues[key], []
    for each in rules.configurations_of(queue, chosen.default_types):
        size = choices.shapes.get(each.instance_type, NodeSize()).model_copy()
        if size.vcpus and not each.hyper_threading:
            size.vcpus //= 2
        sizes.append(size)
    return Offer(sizes=sizes, nodes=chosen.max_nodes if queue.scale_out else _standing(queue))


def _standing(queue: Queue) -> int:
    """The nodes that it has without scaling out."""
    return max(queue.min_nodes, queue.initial_nodes or 0)
