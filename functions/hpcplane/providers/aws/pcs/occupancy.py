"""A queue's jobs, as Slurm reports them. A delete must also work when Slurm cannot be asked."""

from collections.abc import Sequence

from hpcplane.engine.faults import NotYetError
from hpcplane.engine.unseen import UnseenError
from hpcplane.model.base import Json
from hpcplane.model.offers import ActiveJob
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.pcs import api
from hpcplane.providers.aws.pcs.slurm import partitions
from hpcplane.providers.aws.pcs.slurm.commands import LoginNode, NoLoginNodeError, login_node


def count_jobs(aws: Aws, properties: Json) -> int | None:
    """None if no login node answers."""
    if not (group_id := properties.get("login_group")):
        return None
    try:
        return partitions.active_jobs(aws, group_id, properties["partition"])
    except NoLoginNodeError:
        return None


def silence(aws: Aws, properties: Json) -> str | None:
    """Why Slurm cannot be asked, now or soon."""
    if not (group_id := properties.get("login_group")):
        return "there is no login node through which to ask Slurm"
    try:
        login_node(aws, group_id)
    except NoLoginNodeError as error:
        return None if error.starting else str(error)
    return None


def end_jobs(aws: Aws, properties: Json) -> bool:
    """False if no login node answers."""
    if not (group_id := properties.get("login_group")):
        return False
    try:
        partitions.end_jobs(aws, group_id, properties["partition"])
    except NoLoginNodeError:
        return False
    return True


def list_jobs(aws: Aws, properties: Json, only: str | None = None) -> list[ActiveJob]:
    """Those of one partition or of all. Without Slurm, a running instance may hold any job."""
    cluster_id = properties["cluster"]
    names = [
        row["name"]
        for row in api.QUEUES.summaries(aws, cluster_id)
        if only in (None, row["name"]) and not row["status"].startswith(("CREAT", "DELETING"))
    ]
    if not names:
        return []
    if not (node := answering_node(aws, properties)):
        queues = filter(None, (api.QUEUES.get(aws, name, cluster_id) for name in names))
        busy = (q for q in queues if api.instances_of(aws, api.groups_of(q)))
        return [ActiveJob(id=queue["name"]) for queue in busy]
    jobs, unanswered = [], None
    for name in names:
        try:
            jobs += partitions.list_jobs(node, name)
        except NotYetError as error:
            unanswered = error  # The rest are asked meanwhile.
    if unanswered:
        raise unanswered
    return jobs


def cancel_jobs(aws: Aws, properties: Json, jobs: Sequence[ActiveJob]) -> None:
    if not (node := answering_node(aws, properties)):
        raise unanswered(properties)
    partitions.cancel_jobs(node, jobs)


def unanswered(properties: Json) -> UnseenError:
    """For what only Slurm can do, while no login node answers or is starting."""
    return UnseenError(str(NoLoginNodeError(properties["login_group"])))


def answering_node(aws: Aws, properties: Json) -> LoginNode | None:
    """Raises NotYetError while one is starting."""
    try:
        return login_node(aws, properties["login_group"])
    except NoLoginNodeError as error:
        if error.starting:
            raise
        return None
