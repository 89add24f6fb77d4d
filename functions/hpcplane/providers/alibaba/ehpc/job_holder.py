"""The jobs that a cluster or one of its queues holds, whoever submitted them."""

import re
from collections.abc import Sequence
from itertools import islice

from hpcplane.engine.faults import CloudError
from hpcplane.engine.kind import JobHolder, Observed, Phase, Target
from hpcplane.model.base import Json
from hpcplane.model.offers import ActiveJob
from hpcplane.providers.alibaba.cloud import Alibaba
from hpcplane.providers.alibaba.ehpc import api

_JOBS_AT_ONCE = 50
# A function has time to read this many.
_MOST_JOBS = 5000


class EhpcJobHolder(JobHolder[Alibaba]):
    """Its id is `<cluster id>` or `<cluster id>:<queue name>`."""

    takes_submissions = True

    def active_jobs(self, cloud: Alibaba, target: Target, observed: Observed) -> int:
        return len(_unfinished(cloud, observed.id)) if observed.phase is Phase.READY else 0

    def blind_spot(self, cloud: Alibaba, target: Target, observed: Observed) -> str | None:
        """Jobs keep running while the manager node is down, and cannot be listed then."""
        cluster_id, _, queue = observed.id.partition(":")
        cluster = api.get_cluster(cloud, cluster_id) if queue else observed.raw
        if not cluster or cluster["ClusterStatus"] not in api.HALTED:
            return None
        which = {"ClusterId": cluster_id, "QueueNames": [queue] if queue else None}
        nodes = api.pages(cloud, "ListNodes", "Nodes", **which)
        if any(node.get("QueueName") and node["Status"] == "running" for node in nodes):
            return f"the manager node of {cluster_id} is stopped or broken"
        return None

    def is_draining(self, observed: Observed) -> bool:
        return True

    def drain(self, cloud: Alibaba, target: Target, observed: Observed) -> None:
        """E-HPC has no switch that stops submissions."""

    def end_jobs(self, cloud: Alibaba, target: Target, observed: Observed) -> None:
        self.cancel_jobs(cloud, target, _unfinished(cloud, observed.id))

    def list_jobs(self, cloud: Alibaba, target: Target) -> list[ActiveJob]:
        return _unfinished(cloud, str(target.id), _MOST_JOBS)

    def cancel_jobs(self, cloud: Alibaba, target: Target, jobs: Sequence[ActiveJob]) -> None:
        ids = [job.id for job in jobs[:_JOBS_AT_ONCE] if job.id]
        api.stop_jobs(cloud, str(target.id).partition(":")[0], ids)


def _unfinished(cloud: Alibaba, id_: str, most: int = _JOBS_AT_ONCE) -> list[ActiveJob]:
    """A halted scheduler lists none: see `blind_spot`."""
    cluster_id, _, queue = id_.partition(":")
    queues = [queue] if queue else None
    found = api.list_jobs(cloud, cluster_id, JobStatus="notfinish", Queues=queues)
    try:
        return [_needs(job["JobSpec"]) for job in islice(found, most)]
    except CloudError as error:
        if error.code == api.WRONG_STATUS and api.is_halted(cloud, cluster_id):
            return []
        raise


def _needs(job: Json) -> ActiveJob:
    asked = job.get("Resources") or {}
    return ActiveJob(
        id=job["Id"],
        waiting=job.get("State", "").lower() not in api.RUNNING,
        nodes=_amount(asked.get("Nodes")),
        vcpus=_amount(asked.get("Cores")),
        memory_mib=_amount(asked.get("Memory")),
        gpus=_amount(asked.get("Gpus")),
    )


def _amount(text: object) -> int | None:
    """Of `2`, or in MiB of `512MB` or `1gb`."""
    found = re.match(r"(\d+(?:\.\d+)?)([KMGT]?)", str(text).upper())
    return int(float(found[1]) * 1024 ** ("KMGT".index(found[2] or "M") - 1)) if found else None
