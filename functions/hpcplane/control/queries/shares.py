"""The query that reads how much of a queue each share holds."""

from hpcplane.control.clusters import design_of, not_found
from hpcplane.control.services import Services
from hpcplane.model.base import Json
from hpcplane.model.explain import validate
from hpcplane.model.queries import ShareUseQuery
from hpcplane.model.shares import fair_queue
from hpcplane.providers import load_provider


def share_use(services: Services, arguments: Json, notes: Json) -> Json:
    """`cpus` by share, or None where the back end cannot say."""
    query = validate(ShareUseQuery, arguments)
    if (cluster := services.store.cluster(query.cluster)) is None:
        raise not_found(query.cluster)
    queue, _ = fair_queue(cluster.spec.queues, query.queue)
    provider = load_provider(cluster.backend)
    if provider.jobs is None:
        return {"cpus": None}
    cloud = provider.connect(services.deployment, cluster.spec)
    design = design_of(services.deployment, cluster)
    return {"cpus": provider.jobs.share_use(cloud, design, cluster.outputs, queue)}
