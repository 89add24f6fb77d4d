"""The checks of a Batch cluster that need the cloud, and the choices stored for it.

network, storage   their own packages' choices
node_boundary      the ARN of the roles' permissions boundary
kms_key, buckets   see `rights`
endpoints          the services that nodes reach without the proxy
queues.<name>      see `queue_choices`
"""

from collections.abc import Iterator
from contextlib import contextmanager

from hpcplane.engine.design import Design
from hpcplane.engine.kind import Owner
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Reason, RefusedError
from hpcplane.model.key_order import with_sorted_keys
from hpcplane.model.spec import Spec
from hpcplane.providers.aws import keys, nodes, tags
from hpcplane.providers.aws.batch import sizing
from hpcplane.providers.aws.batch.blueprint import AGENT, blueprint, job_queue_name, services
from hpcplane.providers.aws.batch.job_queue import JobQueue
from hpcplane.providers.aws.batch.queue_choices import QueueChoices
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.network import choose_endpoints, choose_network
from hpcplane.providers.aws.rights import choose_rights
from hpcplane.providers.aws.storage import choose_storage, lustre_zones


def cluster_choices(aws: Aws) -> Json:
    return {"node_boundary": nodes.choose_boundary(aws)}


def choose(aws: Aws, owner: Owner, spec: Spec, before: Design | None) -> Json:
    spec = with_sorted_keys(spec)
    earlier = before.choices if before else {}
    choices: Json = {**cluster_choices(aws), "queues": {}}
    errors: list[Error] = []
    with _noting(errors):
        choices |= choose_rights(aws, spec, before, launcher=keys.AUTO_SCALING)
    queues = {name: QueueChoices(aws, spec, before, name) for name in spec.queues}
    asked = {name: queue.types_to_look_up() for name, queue in queues.items()}
    entries = sizing.look_up_entries(aws, {k: v for k, v in asked.items() if v is not None})
    machines = {}
    for name, queue in queues.items():
        errors += nodes.check_user_data(queue.node, AGENT)
        with _noting(errors):
            machines[name] = queue.choose_machines(entries.get(name))
    with _noting(errors):
        named = [zone for queue in spec.queues.values() for zone in queue.zones]
        named += [
            each["hardware"]["zone"] for each in machines.values() if "zone" in each["hardware"]
        ]
        offers = [sizing.zones_of(types) for each in entries.values() for types in each.values()]
        network = choices["network"] = choose_network(
            aws,
            spec,
            earlier.get("network"),
            preferred_zones=nodes.rank_zones(offers),
            needed_zones=named,
        )
        with _noting(errors):
            choices["endpoints"] = choose_endpoints(aws, spec, network, before, services)
        # Traffic between zones is slower and is charged for, so rdma and Lustre keep together.
        close = lustre_zones(earlier.get("storage", {}))
        for name, chosen in machines.items():
            with _noting(errors):
                placed = queues[name].choose_place(chosen, entries.get(name), network, close)
                choices["queues"][name] = placed
                close += placed["zones"] if queues[name].node.rdma else []
        choices["storage"] = choose_storage(
            aws,
            owner,
            spec,
            network,
            earlier.get("storage"),
            preferred_zones=close,
            kms_key=choices.get("kms_key"),
        )
    new = [name for name in spec.queues if name not in earlier.get("queues", {})]
    errors += _check_names(aws, owner, new)
    if errors := errors or list(nodes.check_sizes(blueprint(Design(owner, spec, choices)))):
        raise RefusedError(*errors)
    return choices


@contextmanager
def _noting(errors: list[Error]) -> Iterator[None]:
    try:
        yield
    except RefusedError as refusal:
        errors.append(refusal.error)


def _check_names(aws: Aws, owner: Owner, queues: list[str]) -> Iterator[Error]:
    kind = JobQueue()
    by_arn = {kind.arn_of(aws, job_queue_name(owner, queue)): queue for queue in queues}
    for arn, found in kind.describe(aws, list(by_arn)).items():
        if found.get("tags", {}).get(tags.UID) != owner.uid and found["status"] != "DELETING":
            yield Error(
                reason=Reason.NAME_TAKEN,
                message=f"The job queue {found['jobQueueName']} exists, and is not this "
                "cluster's. Give the queue another name, or import or delete that one.",
                path=f"spec.queues.{by_arn[arn]}",
            )
